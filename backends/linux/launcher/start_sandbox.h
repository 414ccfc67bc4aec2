#ifndef BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_
#define BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// Does what needs power on the host, and clones the sandbox's first process. Prints its pid.
Result<> StartSandbox(IdMode mode, const SandboxPlan& plan);

// Gives the new user namespace of `process` ("self" or a pid) one user and group: `inside`.
Result<> MapSingleId(const std::string& process, uint32_t inside, uid_t uid, gid_t gid);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_
