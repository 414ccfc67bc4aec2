#ifndef BACKENDS_MODAL_CONTROL_PLANE_H_
#define BACKENDS_MODAL_CONTROL_PLANE_H_

#include <chrono>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/modal/service.h"
#include "base/async/task.h"
#include "daemon/core/secret.h"

namespace sandboxd::modal {

// Modal's API server, as one account sees it.
class ControlPlane {
 public:
  ControlPlane(hosted::Config config, Secret token_id, Secret token_secret);
  ControlPlane(const ControlPlane&) = delete;
  ControlPlane& operator=(const ControlPlane&) = delete;

  const hosted::Config& config() const { return config_; }

  // With the account's token, and the short-lived one that Modal gives for it.
  Task<absl::StatusOr<Service>> Authenticated();
  void ForgetSession() { renew_at_ = {}; }

  // As Service::Call.
  Task<absl::Status> Call(std::string_view method, const Message& request, Message& response);

 private:
  const hosted::Config config_;
  absl::StatusOr<RpcServer> server_;  // Made at the first call, since that starts threads.
  RpcHead head_;
  Secret session_;
  std::chrono::system_clock::time_point renew_at_;
};

// Modal has two kinds of sandbox, and the id tells which. Only the older, V1, can have GPUs.
bool IsV1(std::string_view sandbox_id);

// The name of `method` for that kind.
std::string MethodFor(std::string_view sandbox_id, std::string_view method);

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_CONTROL_PLANE_H_
