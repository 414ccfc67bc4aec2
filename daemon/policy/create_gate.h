#ifndef DAEMON_POLICY_CREATE_GATE_H_
#define DAEMON_POLICY_CREATE_GATE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/caller.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/policy/approver.h"
#include "daemon/policy/policy_settings.h"

namespace sandboxd {

// The steps of a manifest, for people.
struct StepsOutline {
  std::vector<std::string> steps;
  Details confidential;  // What they write and set, which only an approver sees.
};

// A sandbox as it would be made, or as it would be with a wider network.
struct Proposal {
  std::string_view action;  // "sandbox.create" or "sandbox.network".
  SandboxFacts sandbox;
  std::string name;
  SandboxSpec spec;  // Its environment is the caller's, without placeholders.
  std::vector<std::string> secrets;
  // These only for a create.
  std::string lease;  // Such as "idle 15m".
  ActionPolicy policy;
  StepsOutline manifest;
};

// The operator's rules on creates, with the approvals and the records that they call for.
class CreateGate {
 public:
  virtual ~CreateGate() = default;

  // Fails with kPolicyDenied, or as Approver::Ask and AuditLog::Require do. Records a refusal too.
  virtual Task<absl::StatusOr<AuditedAction>> Admit(const Caller& caller,
                                                    const Proposal& proposal) = 0;

  // For the proposals that come from now on.
  virtual void SetRules(OperatorRules<CreateRule> rules) = 0;
};

// `approver` and `audit` must outlive the gate.
std::unique_ptr<CreateGate> MakeCreateGate(const PolicySettings& settings, Approver& approver,
                                           AuditLog& audit);

// What the audit trail says of a network policy.
Details DescribeNetwork(const NetworkPolicy& network);

}  // namespace sandboxd

#endif  // DAEMON_POLICY_CREATE_GATE_H_
