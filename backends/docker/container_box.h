#ifndef BACKENDS_DOCKER_CONTAINER_BOX_H_
#define BACKENDS_DOCKER_CONTAINER_BOX_H_

#include <memory>
#include <string>

#include "backends/docker/engine.h"
#include "backends/guest/client/box.h"
#include "base/async/condition.h"

namespace sandboxd::docker {

// Whether this daemon has paused a container.
struct Frost {
  bool frozen = false;
  Condition thawed;
};

// The first dial is `attached`, the container's own hijacked streams, if that is set. Each other
// runs the guest's relay by the engine's exec.
std::unique_ptr<Box> MakeContainerBox(Engine& engine, std::string native_id,
                                      std::unique_ptr<Channel> attached,
                                      std::shared_ptr<Frost> frost, bool measures_disk);

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_CONTAINER_BOX_H_
