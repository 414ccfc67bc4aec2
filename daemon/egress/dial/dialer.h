#ifndef DAEMON_EGRESS_DIAL_DIALER_H_
#define DAEMON_EGRESS_DIAL_DIALER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/byte_stream.h"
#include "daemon/egress/rules/egress_settings.h"
#include "daemon/egress/rules/host.h"
#include "daemon/egress/rules/route.h"
#include "daemon/egress/rules/rule_set.h"

namespace sandboxd {

class Resolver;

struct Dialed {
  std::unique_ptr<ByteStream> stream;
  // With only the endpoint that answered, unless the upstream proxy was given the name.
  Route route;
};

// Makes the connections of all sandboxes; rule_set.h has the order of the steps. Each call takes at
// most the settings' connect_timeout, and must end before the dialer does.
//
// Errors are kNotFound for a name that does not exist, kDeadlineExceeded and kUnavailable. Their
// messages name the destination and the cause, and may be shown to the sandbox.
class Dialer {
 public:
  explicit Dialer(std::shared_ptr<const EgressSettings> settings);
  // For tests.
  Dialer(std::shared_ptr<const EgressSettings> settings, std::unique_ptr<Resolver> resolver);
  ~Dialer();

  // For the steps that begin from now on.
  void Reconfigure(std::shared_ptr<const EgressSettings> settings) {
    settings_ = std::move(settings);
  }

  // Also for a destination that is an address. Each sandbox gets a bounded share of the lookups.
  Task<absl::StatusOr<Route>> Resolve(std::string sandbox_id, Destination destination);

  // Fails with kPolicyDenied if the verdict is kDeny. On kAsk the caller has got the approval.
  Task<absl::StatusOr<Dialed>> Connect(CheckedRoute checked);

 private:
  Task<absl::StatusOr<Dialed>> Follow(Route route);
  Task<absl::StatusOr<std::unique_ptr<ByteStream>>> Tunnel(Destination target);

  std::shared_ptr<const EgressSettings> settings_;  // Copy it to use it across a wait.
  const std::unique_ptr<Resolver> resolver_;
};

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_DIAL_DIALER_H_
