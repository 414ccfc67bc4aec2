// The variables that tell programs how to leave the sandbox.

#ifndef BACKENDS_GUEST_PROGRAM_NETWORK_VARIABLES_H_
#define BACKENDS_GUEST_PROGRAM_NETWORK_VARIABLES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/system/result.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

// Above the ports that the kernel gives to clients.
inline constexpr uint16_t kProxyPort = 61080;

Environment ProxyVariables(const std::string& own_name,
                           const std::vector<std::string>& direct_hosts);

// Writes the system's roots and `extra_roots` to `directory`, which commands know as `path`, and
// returns the variables that name those files.
Result<Environment> InstallTrust(int directory, const std::string& path,
                                 std::string_view extra_roots);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_NETWORK_VARIABLES_H_
