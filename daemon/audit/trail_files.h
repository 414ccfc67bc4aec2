// The folder of the trail. A file is known by its number, which is the sequence number of its first
// record. Every call blocks.

#ifndef DAEMON_AUDIT_TRAIL_FILES_H_
#define DAEMON_AUDIT_TRAIL_FILES_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/audit/audit_settings.h"
#include "daemon/audit/chain_key.h"

namespace sandboxd {

struct TrailPosition {
  uint64_t file = 0;
  uint64_t offset = 0;

  bool operator==(const TrailPosition&) const = default;
};

// Fills in the paths that `settings` leaves to the state folder.
AuditSettings WithUsualPaths(AuditSettings settings, const std::filesystem::path& state_dir);

std::string TrailFileName(uint64_t file);

// Oldest first. A missing folder has none, and files with other names are not the trail's.
absl::StatusOr<std::vector<uint64_t>> ListTrailFiles(const std::filesystem::path& dir);

// The one of `files` in which the record belongs, or zero if it is older than all.
uint64_t FileWith(const std::vector<uint64_t>& files, uint64_t sequence);

// Puts the records after `synced` on the disk.
absl::Status SyncTrailFiles(const std::filesystem::path& dir, uint64_t synced);

// The oldest of the newest `max_files` up to `newest`, if there are that many. A file counts only
// if it proves that it followed a full one, so nobody can push records out by adding files.
absl::StatusOr<std::optional<uint64_t>> OldestFileToKeep(const std::filesystem::path& dir,
                                                         ChainKey& key, uint64_t newest,
                                                         uint32_t max_files);

absl::Status RemoveTrailFilesBefore(const std::filesystem::path& dir, uint64_t first);

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_TRAIL_FILES_H_
