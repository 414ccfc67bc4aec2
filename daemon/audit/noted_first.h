#ifndef DAEMON_AUDIT_NOTED_FIRST_H_
#define DAEMON_AUDIT_NOTED_FIRST_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/async/task.h"
#include "daemon/audit/audit_log.h"

namespace sandboxd {

// Notes `records` and then awaits `commit`, so that no crash leaves a change without its record: a
// retry would find nothing left to do. If it fails, each is noted again as failed.
inline Task<absl::Status> NotedFirst(AuditLog& log, std::vector<AuditRecord> records,
                                     Task<absl::Status> commit) {
  for (const AuditRecord& record : records) log.Note(record);
  const absl::Status status = co_await commit;
  if (status.ok()) co_return status;
  for (AuditRecord& record : records) {
    record.outcome = kFailed;
    record.details.emplace_back("error", std::string(status.message()));
    log.Note(record);
  }
  co_return status;
}

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_NOTED_FIRST_H_
