#ifndef DAEMON_BACKUP_RESTORE_H_
#define DAEMON_BACKUP_RESTORE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/config.h"

namespace sandboxd {

struct RestoreOptions {
  std::string file;  // "-" for stdin.
  // The daemon keeps the identity of the one that made the backup, and so owns all that that one
  // has on engines and at providers.
  bool take_over = false;
};

// Fills the config's state folder, which must be missing or empty, from a backup. A failure leaves
// it empty. Returns what the operator should know, a line each. It runs the event loop.
absl::StatusOr<std::vector<std::string>> Restore(const Config& config,
                                                 const RestoreOptions& options);

}  // namespace sandboxd

#endif  // DAEMON_BACKUP_RESTORE_H_
