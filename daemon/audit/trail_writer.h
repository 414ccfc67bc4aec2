#ifndef DAEMON_AUDIT_TRAIL_WRITER_H_
#define DAEMON_AUDIT_TRAIL_WRITER_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "daemon/audit/audit_settings.h"
#include "daemon/audit/chain.h"
#include "daemon/audit/chain_head.h"
#include "daemon/audit/chain_key.h"
#include "daemon/audit/recovery.h"
#include "daemon/audit/trail_files.h"

namespace sandboxd {

// Adds records to the files, and keeps the head in step. It never syncs, so it may run on the loop.
class TrailWriter {
 public:
  // The paths in `settings` are filled in.
  TrailWriter(AuditSettings settings, ChainKey key, const Resumption& resumption);

  // Writes all of the record or none, and returns its sequence number.
  absl::StatusOr<uint64_t> Append(std::string_view body);

  // Puts it on record if someone has changed the current file's length, or the head.
  absl::Status Inspect();

  // Changes to the head. Each writes it.
  absl::Status MarkSynced(const Link& synced);
  absl::Status MarkFirst(uint64_t first);
  absl::Status MarkStopped();
  absl::Status WriteHead();

  const ChainHead& head() const { return head_; }
  // False from when the head is found lost until a new one is written.
  bool has_head() const { return !head_text_.empty(); }
  // All before it is whole records.
  TrailPosition end() const { return end_; }
  const ChainKey& key() const { return key_; }

 private:
  absl::Status OpenFile(uint64_t file, int flags);
  void LeaveFile(Opening why);
  void InspectFile();
  absl::Status BeginFileIfDue();
  void SetRoomAside();
  absl::Status Write(std::string_view body);

  const AuditSettings settings_;
  const std::string boot_ = BootId();
  ChainKey key_;

  ChainHead head_;
  UniqueFd head_fd_;
  std::string head_text_;  // As it was last written.

  UniqueFd fd_;
  std::filesystem::path path_;
  ino_t inode_ = 0;
  TrailPosition end_;
  uint64_t set_aside_at_ = 0;  // The offset at which room is next set aside.
  std::optional<Opening> due_opening_;
};

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_TRAIL_WRITER_H_
