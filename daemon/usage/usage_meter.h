#ifndef DAEMON_USAGE_USAGE_METER_H_
#define DAEMON_USAGE_USAGE_METER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/async/condition.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_record.h"
#include "daemon/core/tenant.h"
#include "daemon/lifecycle/sandbox_index.h"
#include "daemon/store/store.h"
#include "daemon/usage/usage_records.h"
#include "daemon/usage/usage_values.h"

namespace sandboxd {

struct UsageQuery {
  std::optional<std::string> tenant;  // Empty for all.
  bool with_earlier_tenants = false;  // Of that name.
  Day first_day = Day::min();
  Day last_day = Day::max();
  bool by_day = false;
  std::optional<AccountDay> after;  // The last row of the page before.
  size_t max_rows = 0;
};

// Adds up each tenant's usage by day, and costs a call no write.
//
// Sandboxes and their time come from the stored events. The totals are stored every few seconds,
// with the number of the last event in them, so after a crash each event counts exactly once.
// Commands and bytes come from audit records, and a crash loses those of the last few seconds.
class UsageMeter {
 public:
  // `sandboxes` must have recovered. All must outlive it.
  UsageMeter(UsageBook book, std::chrono::nanoseconds keep, Store& store,
             const TenantDirectory& tenants, const SandboxIndex& sandboxes);

  // For each record that goes to the audit trail.
  void Count(const AuditRecord& record);

  // In the rows' keys the generation is zero, and so is the day unless it is `by_day`.
  UsageTotals Report(const UsageQuery& query);

  // Stores what has changed.
  Task<> Save();

 private:
  Task<> FollowEvents();
  Task<> SaveWhenChanged();
  void CatchUp();
  void Apply(const Event& event);
  void Reconcile(const SandboxIndex& sandboxes);
  void Close(const std::string& sandbox_id, Time end);
  void Add(const AccountDay& key, const UsageAmounts& amounts);
  int64_t GenerationOf(std::string_view tenant, Time time) const;
  Day OldestKeptDay() const { return DayOf(Now() - keep_); }

  UsageBook book_;
  const std::chrono::nanoseconds keep_;
  Store& store_;
  const TenantDirectory& tenants_;
  std::set<AccountDay> changed_totals_;
  std::set<std::string> changed_stretches_;
  bool unsaved_ = false;
  bool saving_ = false;
  Condition changed_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_USAGE_USAGE_METER_H_
