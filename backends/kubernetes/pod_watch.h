#ifndef BACKENDS_KUBERNETES_POD_WATCH_H_
#define BACKENDS_KUBERNETES_POD_WATCH_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/kubernetes/api_server.h"
#include "backends/kubernetes/pod_state.h"
#include "base/async/condition.h"
#include "base/async/task_group.h"

namespace sandboxd::kubernetes {

struct WatchedPod {
  PodState state;
  // Set by whoever learns so, also from outside the watch. A list that lacks it then means that it
  // is gone.
  bool has_existed = false;
  // Its create was sent, and the API server may still be at work on it.
  bool may_land = false;
  Condition changed;
};

// One list and one watch for all pods that a label selector finds.
class PodWatch {
 public:
  PodWatch(ApiServer& api, std::string path, std::string selector)
      : api_(api), path_(std::move(path)), selector_(std::move(selector)) {}

  // Lists them, and from then on follows them through every failure. Call it until it succeeds.
  Task<absl::Status> Start();

  // The pod of this name, which may be yet to come. Its state has the first ending that was seen.
  std::shared_ptr<WatchedPod> Follow(const std::string& name);

  // For a pod that is known not to exist.
  void Forget(const std::string& name);

 private:
  Task<absl::Status> Relist();
  Task<> Maintain();
  // Until the server ends the watch. Clears `version_` if that is too old to go on from.
  Task<absl::Status> WatchOnce();
  void Update(const Json& pod);

  ApiServer& api_;
  const std::string path_;
  const std::string selector_;
  std::string version_;
  std::map<std::string, std::shared_ptr<WatchedPod>> pods_;
  TaskGroup tasks_;
};

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_POD_WATCH_H_
