// A sandbox's network namespace takes as long to make as all its mounts, so the launcher makes it
// meanwhile and hands it over a socket.

#ifndef BACKENDS_LINUX_LAUNCHER_NETWORK_H_
#define BACKENDS_LINUX_LAUNCHER_NETWORK_H_

#include <sys/types.h>

#include "backends/system/result.h"

namespace sandboxd {

// Enters the user namespace of `first_process`, and there makes a network with only a loopback.
Result<> MakeNetwork(pid_t first_process, int socket);

Result<> JoinNetwork(int socket);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_NETWORK_H_
