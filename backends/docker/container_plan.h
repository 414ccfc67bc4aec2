#ifndef BACKENDS_DOCKER_CONTAINER_PLAN_H_
#define BACKENDS_DOCKER_CONTAINER_PLAN_H_

#include <chrono>

#include "backends/docker/stored.h"
#include "backends/docker/survey.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/json/json.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::docker {

// The body of /containers/create. It holds none of the sandbox's variables, since whoever can list
// containers can read it.
Json PlanContainer(const SandboxSpec& spec, const Stored& image, Json mounts, const Survey& survey);

// The body of the /containers/ID/update that must come between the guest's start and the first
// command, or null if none is needed.
Json PlanTightening(const Resources& limits, const Survey& survey);

GuestConfig PlanGuest(const SandboxSpec& spec, const ImageDefaults& image,
                      std::chrono::nanoseconds backstop);

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_CONTAINER_PLAN_H_
