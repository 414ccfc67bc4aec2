#ifndef BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_
#define BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_

#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// Does what needs power on the host, and clones the sandbox's first process. Prints its pid.
Result<> StartSandbox(IdMode mode, const SandboxPlan& plan);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_START_SANDBOX_H_
