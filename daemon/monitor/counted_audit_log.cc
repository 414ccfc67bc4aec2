#include "daemon/monitor/counted_audit_log.h"

#include "daemon/telemetry/metrics.h"
#include "daemon/usage/usage_meter.h"

namespace sandboxd {
namespace {

constexpr Metric kActionsMetric = {"sandboxd_actions_total",
                                   "Actions that were not refused, as the audit trail names them.",
                                   {"action", "outcome"}};
constexpr Metric kRefusalsMetric = {
    "sandboxd_refusals_total", "Actions that were refused, by a rule or a bound.", {"action"}};
constexpr Metric kAuditFailuresMetric = {"sandboxd_audit_failures_total",
                                         "Actions whose audit record could not be written."};

}  // namespace

CountedAuditLog::CountedAuditLog(AuditLog& trail, bool trail_is_on)
    : trail_(trail), trail_is_on_(trail_is_on) {
  // So that alerts see the first.
  AddToCounter(kAuditFailuresMetric, {}, 0);
  AddToCounter(kActionsMetric, {"config.reload", kFailed}, 0);
  AddToCounter(kActionsMetric, {"backup.create.result", kFailed}, 0);
}

absl::StatusOr<uint64_t> CountedAuditLog::Require(const AuditRecord& record) {
  absl::StatusOr<uint64_t> sequence = trail_.Require(record);
  if (trail_is_on_ && sequence.value_or(0) == 0) AddToCounter(kAuditFailuresMetric);
  if (sequence.ok()) Count(record);
  return sequence;
}

void CountedAuditLog::Note(const AuditRecord& record) {
  trail_.Note(record);
  Count(record);
}

void CountedAuditLog::Count(const AuditRecord& record) {
  if (meter_ != nullptr) meter_->Count(record);
  if (record.outcome == kDenied) {
    AddToCounter(kRefusalsMetric, {record.action});
  } else {
    AddToCounter(kActionsMetric, {record.action, record.outcome});
  }
}

}  // namespace sandboxd
