// The checks of a config that go beyond its own text.

#ifndef DAEMON_OPERATIONS_CONFIG_CHECK_H_
#define DAEMON_OPERATIONS_CONFIG_CHECK_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/config/config.h"
#include "daemon/registry/registry.h"

namespace sandboxd {

// Reads the secrets, tokens, passwords, keys and certificates that the config names, as a start
// would, but nothing of the state folder. Only the daemon may have its variables and credentials,
// so one that is not set here is passed over, and named in the result.
absl::StatusOr<std::vector<std::string>> CheckNamedFiles(const Config& config);

// Under the production profile, fails unless the default backend enforces every default limit.
absl::Status CheckProfile(const Config& config, const Registry& registry);

}  // namespace sandboxd

#endif  // DAEMON_OPERATIONS_CONFIG_CHECK_H_
