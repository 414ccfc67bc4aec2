// What the lifecycle knows of egress and secrets.

#ifndef DAEMON_EGRESS_EGRESS_H_
#define DAEMON_EGRESS_EGRESS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/backend.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

struct EgressSettings;

// One sandbox's way out. Destroying it closes every connection at once.
class Gateway {
 public:
  virtual ~Gateway() = default;

  // Puts `policy` in force and closes the connections that it would not allow, all before its first
  // wait. Then it opens the sandbox's network, or closes it for kNone. If that fails, or the call
  // is cancelled, the policy still holds, and the gateway keeps trying to tell the sandbox. A
  // stored policy that the config no longer admits fails closed. Calls never overlap.
  virtual Task<absl::Status> Apply(NetworkPolicy policy) = 0;
};

class Egress {
 public:
  // Called for each refusal, but at a bounded rate, with the cause for people.
  using RefusalHandler = std::function<void(EgressRefusal refusal, std::string message)>;

  virtual ~Egress() = default;

  // kInvalidArgument for a rule that is malformed, and kPolicyDenied for one that allows a host
  // which the operator's rules deny outright.
  virtual absl::Status Check(const NetworkPolicy& policy, const SandboxFacts& sandbox) const = 0;

  // The variables that hold the placeholders of these secrets, or kSecretNotFound.
  virtual absl::StatusOr<Environment> Placeholders(
      const std::string& tenant, const std::vector<std::string>& secrets) const = 0;

  // It does nothing until Apply. The gateway must not outlive this object.
  virtual std::unique_ptr<Gateway> MakeGateway(std::shared_ptr<Sandbox> sandbox, SandboxFacts facts,
                                               std::vector<std::string> secrets,
                                               RefusalHandler on_refusal) = 0;

  // Puts new settings in force for every gateway, as Gateway::Apply does with a policy. Their
  // extra roots must be the same as before.
  virtual void Reconfigure(const EgressSettings& settings) = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_EGRESS_H_
