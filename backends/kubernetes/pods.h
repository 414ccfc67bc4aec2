#ifndef BACKENDS_KUBERNETES_PODS_H_
#define BACKENDS_KUBERNETES_PODS_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/kubernetes/api_server.h"
#include "backends/kubernetes/pod_watch.h"
#include "base/async/task_group.h"
#include "daemon/core/channel.h"

namespace sandboxd::kubernetes {

// The pods of one backend of one daemon. It labels those that it makes, and touches no other.
class Pods {
 public:
  Pods(ApiServer& api, const std::string& name_space, const std::string& instance,
       const std::string& backend);

  // Must succeed before any of the calls that take or return a WatchedPod.
  Task<absl::Status> StartWatching() { return watch_.Start(); }

  // `manifest` with this name, and the labels that make it ours.
  Json Claim(const std::string& name, Json manifest) const;

  // Asks whether the cluster would take this pod.
  Task<absl::Status> Rehearse(Json manifest);

  Task<absl::StatusOr<std::shared_ptr<WatchedPod>>> Create(std::string name, Json manifest);

  // One that an earlier daemon made. It has an ending if it is gone.
  std::shared_ptr<WatchedPod> Find(const std::string& name);

  // Runs `argv` in its sandbox container.
  Task<absl::StatusOr<std::unique_ptr<Channel>>> Exec(std::string name,
                                                      std::vector<std::string> argv,
                                                      bool with_stdin);

  // Returns once its containers have stopped. If its create had no clear answer, it is also deleted
  // should it appear in the next minutes.
  Task<absl::Status> Delete(std::string name);

  Task<absl::StatusOr<std::vector<std::string>>> List();

 private:
  bool IsOurs(const Json& pod) const;
  Task<> DeleteIfItLands(std::string name, std::shared_ptr<WatchedPod> pod);

  ApiServer& api_;
  const std::string path_;
  const std::string owner_;
  PodWatch watch_;
  size_t awaited_landings_ = 0;
  TaskGroup tasks_;
};

// Waits until its sandbox container has started. It may be unschedulable for `schedule_timeout`.
Task<absl::Status> AwaitStart(WatchedPod& pod, std::chrono::nanoseconds schedule_timeout,
                              std::chrono::nanoseconds start_timeout);

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_PODS_H_
