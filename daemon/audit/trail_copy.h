// The trail in a backup, and what else is done to its files from outside. Every call blocks.

#ifndef DAEMON_AUDIT_TRAIL_COPY_H_
#define DAEMON_AUDIT_TRAIL_COPY_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "daemon/audit/audit_settings.h"

namespace sandboxd {

// Fails if the config names a key that the daemon would refuse.
absl::Status CheckNamedAuditKey(const AuditSettings& settings);

struct TrailCopy {
  struct File {
    std::string name;  // As it would be in a state folder.
    UniqueFd fd;
    uint64_t size = 0;  // What is added beyond this is no part of the copy.
  };

  std::vector<File> files;
  std::string head;  // Empty if it is lost, or there is no trail.
};

// The trail as it is now, which pruning cannot take away. Call it on the event loop, so that no
// record comes between the head and the files.
absl::StatusOr<TrailCopy> CopyTrail(const AuditSettings& settings,
                                    const std::filesystem::path& state_dir);

enum class TrailAdoption : uint8_t {
  kAdopted,
  kNoKey,       // Neither the copy nor the config has one that fits.
  kPlaceTaken,  // The config's folder or head is outside the state folder, and has survived.
  kSwitchedOff,
};

// Makes the trail in `copy`, which is laid out as a state folder, the daemon's own. Otherwise that
// folder keeps it.
absl::StatusOr<TrailAdoption> AdoptTrail(const std::filesystem::path& copy,
                                         const AuditSettings& settings,
                                         const std::filesystem::path& state_dir);

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_TRAIL_COPY_H_
