#ifndef BACKENDS_LINUX_LAUNCHER_CONFINE_H_
#define BACKENDS_LINUX_LAUNCHER_CONFINE_H_

#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// The life of a sandbox's first process, from its new namespaces to the exec of the guest. Its
// network comes over the socket `launcher`. It returns only a failure.
Result<> ConfineAndBecomeGuest(IdMode mode, const SandboxPlan& plan, int launcher);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_CONFINE_H_
