#ifndef DAEMON_DAEMON_H_
#define DAEMON_DAEMON_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "daemon/backends.h"
#include "daemon/config/config.h"
#include "daemon/operations/service_notifier.h"

namespace sandboxd {

struct DaemonOptions {
  // The state folder is new, and goes with all sandboxes when the daemon stops.
  bool ephemeral = false;
  // Gets "ready\n", and is closed, once the daemon serves.
  UniqueFd ready_fd;
  ServiceNotifier notifier;
  // Reads the config as it is now, for a reload.
  std::function<absl::StatusOr<Config>()> load_config;
};

// Puts the parts together, and serves until it is asked to stop.
absl::Status RunDaemon(const Config& config, const LinkedBackends& backends, DaemonOptions options);

}  // namespace sandboxd

#endif  // DAEMON_DAEMON_H_
