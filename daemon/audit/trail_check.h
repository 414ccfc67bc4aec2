#ifndef DAEMON_AUDIT_TRAIL_CHECK_H_
#define DAEMON_AUDIT_TRAIL_CHECK_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/audit/audit_values.h"
#include "daemon/audit/chain.h"
#include "daemon/audit/chain_head.h"
#include "daemon/audit/chain_key.h"
#include "daemon/audit/trail_cursor.h"
#include "daemon/audit/trail_files.h"

namespace sandboxd {

// The trail at one moment. What is added later is no part of it.
struct TrailSnapshot {
  std::filesystem::path dir;
  // Listed before `end` was taken, so any beyond it are a stranger's. A listing can miss a file
  // that is made meanwhile and yet have a later one, so this is no guide for reading.
  std::vector<uint64_t> files;
  TrailPosition end;
  ChainHead head;
  bool head_on_disk = true;
};

// Checks a trail from end to end, in steps that block.
class TrailCheck {
 public:
  TrailCheck(TrailSnapshot trail, ChainKey key);

  // Empty until the last step.
  absl::StatusOr<std::optional<AuditReport>> Step();

 private:
  struct Place {
    uint64_t file = 0;
    uint64_t line = 0;
  };
  // For missing records, it stands only if they do not all turn up further on.
  struct Finding {
    AuditFault fault;
    uint64_t from = 0;
    uint64_t to = 0;
    std::optional<uint64_t> still_missing;
  };

  void Take(const TrailLine& line);
  void TakeUnproven(const TrailLine& line);
  void TakeLate(uint64_t sequence, Place place);
  void ExpectUpTo(uint64_t sequence, AuditFaultKind kind, Place place);
  AuditReport Finish();
  Finding* Add(AuditFaultKind kind, Place place, std::string message);

  const TrailSnapshot trail_;
  ChainKey key_;
  TrailCursor cursor_;
  std::vector<Finding> findings_;
  std::optional<AuditFault> first_dropped_;
  uint64_t records_ = 0;
  Link newest_;            // Its MAC is empty before the first record.
  uint64_t unproven_ = 0;  // Lines since `newest_`, each of which may have been a record.
  uint64_t last_late_ = 0;
  Place after_last_line_;
  bool after_torn_line_ = false;
};

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_TRAIL_CHECK_H_
