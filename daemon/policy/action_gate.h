#ifndef DAEMON_POLICY_ACTION_GATE_H_
#define DAEMON_POLICY_ACTION_GATE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/backend.h"
#include "daemon/core/caller.h"
#include "daemon/core/exec_values.h"
#include "daemon/core/rule_values.h"
#include "daemon/policy/allowance.h"
#include "daemon/policy/approver.h"
#include "daemon/policy/checkpoint.h"
#include "daemon/policy/policy_settings.h"

namespace sandboxd {

// Who acts in which sandbox. What it refers to must outlive the calls that take it.
struct Scene {
  std::string UserFor(const std::string& asked) const {
    return asked.empty() ? placement.user : asked;
  }

  const Caller& caller;
  const SandboxFacts& sandbox;
  const ActionPolicy& policy;
  const Placement& placement;
};

// The operator's and the sandbox's rules on commands and files, with the approvals and the records
// that they call for. Files pass it by way of GatedFiles. `approver` and `audit` must outlive it.
class ActionGate {
 public:
  ActionGate(const PolicySettings& settings, Approver& approver, AuditLog& audit);

  // For the actions that come from now on.
  void SetRules(const PolicySettings& settings) {
    exec_rules_ = settings.exec;
    write_rules_ = settings.write;
  }

  // Fails as Checkpoint::Pass does. Finish the result with DescribeEnd.
  Task<absl::StatusOr<AuditedAction>> AdmitExec(Scene scene, const Command& command);

  // The same for code that is to run in a context, which is judged as `command` and recorded as
  // `action`, a constant. The command's id is the cell's, or empty.
  Task<absl::StatusOr<AuditedAction>> AdmitCode(Scene scene, std::string_view action,
                                                std::string context_id, const Command& command);

  // No rule bears on these, so they fail only if they cannot be recorded. What only ends a command
  // or its input never does.
  absl::Status AdmitInput(const Scene& scene, const std::string& exec_id, const Input& input);
  absl::Status AdmitSignal(const Scene& scene, const std::string& exec_id, SignalOptions options);

 private:
  friend class GatedFiles;

  absl::Status Record(const Scene& scene, std::string_view action, Details details, bool required);

  OperatorRules<ScopedRule> exec_rules_;
  OperatorRules<ScopedRule> write_rules_;
  const uint64_t max_held_upload_;
  Allowance held_uploads_;
  Checkpoint checkpoint_;
};

// What the audit trail says of a command that has a result.
Details DescribeEnd(const ExecInfo& finished);

}  // namespace sandboxd

#endif  // DAEMON_POLICY_ACTION_GATE_H_
