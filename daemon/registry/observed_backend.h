#ifndef DAEMON_REGISTRY_OBSERVED_BACKEND_H_
#define DAEMON_REGISTRY_OBSERVED_BACKEND_H_

#include <memory>
#include <string>

#include "daemon/core/backend.h"

namespace sandboxd {

// The same backend, with spans and metrics for what it does to sandboxes.
std::unique_ptr<Backend> WithObservation(std::string name, std::unique_ptr<Backend> backend);

}  // namespace sandboxd

#endif  // DAEMON_REGISTRY_OBSERVED_BACKEND_H_
