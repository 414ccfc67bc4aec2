#ifndef DAEMON_POLICY_APPROVALS_H_
#define DAEMON_POLICY_APPROVALS_H_

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/caller.h"
#include "daemon/policy/allowance.h"
#include "daemon/policy/approval.h"
#include "daemon/policy/approval_board.h"
#include "daemon/policy/approver.h"
#include "daemon/policy/policy_settings.h"
#include "daemon/telemetry/metrics.h"

namespace sandboxd {

inline constexpr Metric kApprovalsMetric = {
    "sandboxd_approvals_total", "Approvals that were settled.", {"state"}};

struct ApprovalLimits {
  Allowance::Limits pending = {.per_sandbox = 64, .per_tenant = 512, .in_all = 4096};
  Allowance::Limits pending_bytes = {
      .per_sandbox = 16U << 20U, .per_tenant = 64U << 20U, .in_all = 256U << 20U};
  size_t bytes_of_one = size_t{7} << 19U;  // 3.5 MiB, which fits gRPC's default limit.
  Allowance::Limits remembered = {.per_sandbox = 1024, .per_tenant = 4096, .in_all = 16384};
  ApprovalBoard::Limits board;
};

// An approver's answer, which has been validated.
struct Answer {
  std::string approval_id;
  bool approve = false;
  std::string comment;
  std::chrono::nanoseconds remember{0};
};

// Holds questions until an approver answers them, with the meaning and errors that approval.proto
// gives them. It must outlive the calls on it, and `audit` must outlive it.
class Approvals : public Approver {
 public:
  Approvals(const PolicySettings& settings, AuditLog& audit, const ApprovalLimits& limits = {});
  ~Approvals() override;

  Task<absl::Status> Ask(Question question) override;

  absl::StatusOr<Approval> Decide(const Caller& caller, const Answer& answer);

  // For a tenant that is deleted, so that a new one of its name inherits nothing. Withdraws what is
  // pending.
  void ForgetTenant(std::string_view tenant);

  // For the questions that come from now on. Forgets the answers that were to be remembered, as
  // they were given under other rules.
  void Reconfigure(const PolicySettings& settings);

  size_t pending() const { return pending_.size(); }

  // For listing and watching.
  ApprovalBoard& board() { return board_; }

 private:
  struct Pending;
  struct Remembered;

  absl::StatusOr<std::shared_ptr<Pending>> Open(const Question& question, std::string identity);
  absl::Status Approve(const Caller& caller, Pending& pending, const Answer& answer);
  void Refuse(Pending& pending, ApprovalState state);
  void Settle(Pending& pending, ApprovalState state);
  const Remembered* Recall(const std::string& identity) const;

  std::chrono::nanoseconds timeout_;
  const size_t bytes_of_one_;
  AuditLog& audit_;
  Allowance places_;
  Allowance bytes_;
  Allowance memories_;
  // Those who wait own these.
  absl::flat_hash_map<std::string, Pending*> pending_;                        // By id.
  absl::flat_hash_map<std::string, Pending*> shared_;                         // By identity.
  absl::flat_hash_map<std::string, std::unique_ptr<Remembered>> remembered_;  // By identity.
  ApprovalBoard board_;
};

}  // namespace sandboxd

#endif  // DAEMON_POLICY_APPROVALS_H_
