#include "backends/docker/docker_sandbox.h"

#include <chrono>
#include <utility>

#include "backends/docker/containers.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"

namespace sandboxd::docker {
namespace {

constexpr std::chrono::years kNoBackstop{10};
constexpr std::chrono::seconds kGuestPatience{30};

class DockerSandbox : public Sandbox {
 public:
  explicit DockerSandbox(std::shared_ptr<PausableGuest> pausable)
      : pausable_(std::move(pausable)), guest_(pausable_->guest()) {}

  const Placement& placement() const override { return guest_.placement(); }
  Processes& processes() override { return guest_.processes(); }
  FileSystem& files() override { return guest_.files(); }
  Network& network() override { return guest_.network(); }
  Ports* ports() override { return guest_.ports(); }
  Task<absl::StatusOr<Usage>> MeasureUsage() override { return guest_.MeasureUsage(); }
  Task<absl::Status> AddEnvironment(Environment added) override {
    return guest_.AddEnvironment(std::move(added));
  }
  void SetBackstop(std::chrono::nanoseconds remaining) override {
    pausable_->SetBackstop(remaining);
  }
  Task<Ending> AwaitEnding() override { return guest_.AwaitEnding(); }

 private:
  const std::shared_ptr<PausableGuest> pausable_;
  Sandbox& guest_;
};

}  // namespace

PausableGuest::PausableGuest(Engine& engine, std::unique_ptr<Sandbox> guest,
                             std::shared_ptr<Frost> frost)
    : engine_(engine), frost_(std::move(frost)), guest_(std::move(guest)) {}

Task<absl::Status> PausableGuest::SetPaused(bool paused) {
  const std::string container = ContainerPath(guest_->placement().native_id, "");
  const absl::StatusOr<Json> found = co_await engine_.Call("GET", container + "/json");
  if (RefusalOf(found.status()) == kNotFound && !paused) co_return absl::OkStatus();
  CO_RETURN_IF_ERROR(found);
  const bool was_paused = At<bool>(*found, "/State/Paused");
  if (paused) co_await Freeze(/*guest_runs=*/!was_paused);
  absl::Status status;
  if (paused != was_paused) {
    const std::string action = container + (paused ? "/pause" : "/unpause");
    status = (co_await engine_.Call("POST", action)).status();
  }
  const bool is_paused = status.ok() ? paused : was_paused;
  backstop_is_lifted_ = is_paused;
  if (!is_paused && std::exchange(frost_->frozen, false)) frost_->thawed.NotifyAll();
  co_return status;
}

void PausableGuest::SetBackstop(std::chrono::nanoseconds remaining) {
  if (!backstop_is_lifted_) guest_->SetBackstop(remaining);
}

// The guest's clock runs on, so it would wake past its backstop, and exit.
Task<> PausableGuest::Freeze(bool guest_runs) {
  backstop_is_lifted_ = true;
  if (guest_runs) {
    guest_->SetBackstop(kNoBackstop);
    // Its answer says that it has heard. One that gives none is paused all the same.
    co_await WithTimeout(kGuestPatience, guest_->MeasureUsage());
  }
  frost_->frozen = true;
}

std::unique_ptr<Sandbox> MakeDockerSandbox(std::shared_ptr<PausableGuest> guest) {
  return std::make_unique<DockerSandbox>(std::move(guest));
}

}  // namespace sandboxd::docker
