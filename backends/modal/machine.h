#ifndef BACKENDS_MODAL_MACHINE_H_
#define BACKENDS_MODAL_MACHINE_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/hosted/provider.h"
#include "backends/modal/command.h"
#include "backends/modal/control_plane.h"
#include "wire.pb.h"

namespace sandboxd::modal {

class ModalMachine final : public hosted::Machine {
 public:
  ModalMachine(ControlPlane& control, std::string id);

  // Takes what the reply to a create has, which saves asking for it.
  absl::Status Adopt(const wire::SandboxCreateV2Response& made);

  std::string native_id() const override { return id_; }
  bool started() const override { return router_.has_value(); }
  Task<absl::StatusOr<hosted::Inspection>> Inspect() override;
  Task<absl::Status> Upload(std::string path, std::string_view bytes) override;
  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override;
  Task<absl::StatusOr<std::string>> Download(std::string path) override;
  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override;
  Task<absl::StatusOr<std::string>> Snapshot(std::string name) override;

  // Its result, for which Modal waits up to `patience`. The status is unspecified while it runs.
  Task<absl::StatusOr<wire::GenericResult>> Wait(std::chrono::seconds patience);

  // Has its volumes show what other sandboxes have committed. Fails while files in them are open.
  Task<absl::Status> ReloadVolumes();

 private:
  // Leaves `task_id_` empty if it has not been scheduled yet.
  Task<absl::Status> FindTask();
  Task<absl::StatusOr<Router>> Reach();
  absl::Status Remember(const wire::CommandRouterAccess& access);
  Task<absl::Status> UploadOnce(const std::string& path, std::string_view bytes);

  ControlPlane& control_;
  const std::string id_;
  std::string task_id_;
  std::optional<Router> router_;
  std::chrono::steady_clock::time_point router_stale_at_;
};

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_MACHINE_H_
