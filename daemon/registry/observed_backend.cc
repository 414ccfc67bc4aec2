#include "daemon/registry/observed_backend.h"

#include <utility>
#include <vector>

#include "daemon/telemetry/backend_operation.h"

namespace sandboxd {
namespace {

class ObservedBackend final : public Backend {
 public:
  ObservedBackend(std::string name, std::unique_ptr<Backend> inner)
      : name_(std::move(name)), inner_(std::move(inner)) {}

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    return ObserveBackend(name_, "create",
                          inner_->Create(std::move(id), std::move(spec), backstop));
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec spec,
                                                        Placement placement) override {
    return ObserveBackend(name_, "attach",
                          inner_->Attach(std::move(id), std::move(spec), std::move(placement)));
  }

  Task<absl::Status> Destroy(std::string id) override {
    return ObserveBackend(name_, "destroy", inner_->Destroy(std::move(id)));
  }

  Task<absl::Status> SetPaused(std::string id, bool paused) override {
    return ObserveBackend(name_, paused ? "pause" : "resume",
                          inner_->SetPaused(std::move(id), paused));
  }

  Task<BackendOffer> Probe() override { return inner_->Probe(); }
  Storage* storage() override { return inner_->storage(); }
  Task<absl::StatusOr<std::vector<std::string>>> List() override { return inner_->List(); }

 private:
  const std::string name_;
  const std::unique_ptr<Backend> inner_;
};

}  // namespace

std::unique_ptr<Backend> WithObservation(std::string name, std::unique_ptr<Backend> backend) {
  return std::make_unique<ObservedBackend>(std::move(name), std::move(backend));
}

}  // namespace sandboxd
