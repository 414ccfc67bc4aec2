#ifndef BACKENDS_DOCKER_DOCKER_SANDBOX_H_
#define BACKENDS_DOCKER_DOCKER_SANDBOX_H_

#include <chrono>
#include <memory>

#include "backends/docker/container_box.h"
#include "backends/docker/engine.h"
#include "daemon/core/backend.h"

namespace sandboxd::docker {

// A guest whose container the engine can pause, which freezes the guest too.
class PausableGuest {
 public:
  PausableGuest(Engine& engine, std::unique_ptr<Sandbox> guest, std::shared_ptr<Frost> frost);

  Sandbox& guest() const { return *guest_; }
  bool frozen() const { return frost_->frozen; }

  // As Backend::SetPaused. The guest has no backstop from a pause until it is given one afterwards.
  Task<absl::Status> SetPaused(bool paused);

  void SetBackstop(std::chrono::nanoseconds remaining);

 private:
  Task<> Freeze(bool guest_runs);

  Engine& engine_;
  const std::shared_ptr<Frost> frost_;
  const std::unique_ptr<Sandbox> guest_;
  bool backstop_is_lifted_ = false;
};

// It alone owns `guest`, apart from calls that are under way.
std::unique_ptr<Sandbox> MakeDockerSandbox(std::shared_ptr<PausableGuest> guest);

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_DOCKER_SANDBOX_H_
