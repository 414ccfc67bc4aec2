#ifndef BACKENDS_DOCKER_SURVEY_H_
#define BACKENDS_DOCKER_SURVEY_H_

#include <string>

#include "backends/docker/options.h"
#include "backends/json/json.h"
#include "daemon/core/backend.h"

namespace sandboxd::docker {

// What an engine can do, by its own account.
struct Survey {
  // From its /version and /info.
  static Survey Of(const Json& version, const Json& info, const Options& options);

  BackendOffer offer;
  std::string runtime;  // The name to ask for.
  bool is_podman = false;
  bool limits_swap = false;
};

// By the program that stands behind the name, which anyone may choose.
IsolationTier TierOf(const Json& info, const std::string& runtime);

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_SURVEY_H_
