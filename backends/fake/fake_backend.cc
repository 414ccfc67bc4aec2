#include "backends/fake/fake_backend.h"

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "backends/fake/fake_sandbox.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr uint64_t kDefaultMaxMemory = uint64_t{2} << 30U;

class FakeBackend final : public Backend {
 public:
  explicit FakeBackend(std::shared_ptr<fake::Control> control) : control_(std::move(control)) {}

  Task<BackendOffer> Probe() override {
    BackendOffer offer;
    offer.tier = IsolationTier::kNone;
    offer.capabilities = {Capability::kDiskLimit, Capability::kDiskUsage,
                          Capability::kNetworkIsolation};
    offer.checks.push_back(
        {.name = "mode", .detail = "runs nothing: files are in memory, and commands are scripted"});
    co_return offer;
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds /*backstop*/) override {
    CO_RETURN_IF_ERROR(co_await control_->Admit(id, "CreateSandbox", ""));
    co_return fake::MakeSandbox(*control_, id, spec);
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string /*id*/, SandboxSpec /*spec*/,
                                                        Placement /*placement*/) override {
    co_return Error(Reason::kSandboxEnded, "a fake sandbox does not outlive its daemon");
  }

  Task<absl::Status> Destroy(std::string id) override {
    const fake::Lifetime* const lifetime = control_->FindSandbox(id);
    // Clearing up after a failed create or a lost sandbox is no call of the user's.
    if (lifetime != nullptr && !lifetime->ending()) {
      CO_RETURN_IF_ERROR(co_await control_->Admit(id, "DeleteSandbox", ""));
    }
    control_->RemoveSandbox(id);
    co_return absl::OkStatus();
  }

  Task<absl::StatusOr<std::vector<std::string>>> List() override {
    co_return control_->ListSandboxes();
  }

 private:
  std::shared_ptr<fake::Control> control_;
};

absl::StatusOr<BackendMaker> Configure(const std::shared_ptr<fake::Control>& control,
                                       Settings& settings) {
  ASSIGN_OR_RETURN(const uint64_t max_memory, settings.GetSize("max_memory", kDefaultMaxMemory));
  if (max_memory == 0) return settings.Invalid("max_memory", "must be more than zero");
  return [control, max_memory](const BackendContext& /*context*/) {
    control->Enable(max_memory);
    return std::make_unique<FakeBackend>(control);
  };
}

}  // namespace

BackendFactory FakeBackendFactory(std::shared_ptr<fake::Control> control) {
  return {.name = "fake",
          .enablement = Enablement::kByDefaultInDevelopment,
          .configure = std::bind_front(&Configure, std::move(control))};
}

}  // namespace sandboxd
