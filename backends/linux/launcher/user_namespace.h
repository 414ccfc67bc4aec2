#ifndef BACKENDS_LINUX_LAUNCHER_USER_NAMESPACE_H_
#define BACKENDS_LINUX_LAUNCHER_USER_NAMESPACE_H_

#include <sys/types.h>

#include <string>

#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// Gives the new user namespace of `process` ("self" or a pid) one user and group, kSandboxUserId.
Result<> MapSingleId(const std::string& process, uid_t uid, gid_t gid);

// Gains capabilities over all ids that sandboxes have, and so over their files.
Result<> TakeChargeOfFiles(IdMode mode);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_USER_NAMESPACE_H_
