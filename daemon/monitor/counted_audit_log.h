#ifndef DAEMON_MONITOR_COUNTED_AUDIT_LOG_H_
#define DAEMON_MONITOR_COUNTED_AUDIT_LOG_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "daemon/audit/audit_log.h"

namespace sandboxd {

class UsageMeter;

// Counts the records on their way to the trail, also those that it does not keep.
class CountedAuditLog final : public AuditLog {
 public:
  CountedAuditLog(AuditLog& trail, bool trail_is_on);

  // May be null.
  void set_meter(UsageMeter* meter) { meter_ = meter; }

  absl::StatusOr<uint64_t> Require(const AuditRecord& record) override;
  void Note(const AuditRecord& record) override;

 private:
  void Count(const AuditRecord& record);

  AuditLog& trail_;
  const bool trail_is_on_;
  UsageMeter* meter_ = nullptr;
};

}  // namespace sandboxd

#endif  // DAEMON_MONITOR_COUNTED_AUDIT_LOG_H_
