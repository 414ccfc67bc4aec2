#ifndef DAEMON_DAEMON_H_
#define DAEMON_DAEMON_H_

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "daemon/backends.h"
#include "daemon/config/config.h"

namespace sandboxd {

struct DaemonOptions {
  // The state folder is new, and goes with all sandboxes when the daemon stops.
  bool ephemeral = false;
  // Gets "ready\n", and is closed, once the daemon serves.
  UniqueFd ready_fd;
};

// Puts the parts together, and serves until it is asked to stop.
absl::Status RunDaemon(const Config& config, const LinkedBackends& backends, DaemonOptions options);

}  // namespace sandboxd

#endif  // DAEMON_DAEMON_H_
