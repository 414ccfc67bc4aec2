#ifndef DAEMON_EGRESS_GRANTED_SECRETS_H_
#define DAEMON_EGRESS_GRANTED_SECRETS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/core/exec_values.h"
#include "daemon/egress/rules/host.h"
#include "daemon/egress/rules/host_pattern.h"
#include "daemon/secrets/credential.h"
#include "daemon/secrets/secret_store.h"

namespace sandboxd {

// The secrets that one sandbox was granted. It holds only their names and asks the store at each
// call, so a rotation or a revocation acts at once.
class GrantedSecrets {
 public:
  GrantedSecrets(SecretStore& store, std::string tenant, std::vector<std::string> names);

  // kSecretNotFound, or kInvalidArgument if two want the same variable, or the same header on the
  // same host.
  absl::StatusOr<Environment> Placeholders() const;

  bool AnyIsFor(const Destination& destination) const { return !BoundTo(destination).empty(); }

  // The hosts of all of them.
  std::vector<HostPattern> Hosts() const;

  // Those that a request to `destination` gets. Fails if one has no value now, or if two have come
  // to want the same header. The message may be shown to the sandbox.
  absl::StatusOr<std::vector<std::shared_ptr<const Credential>>> For(
      const Destination& destination) const;

 private:
  std::vector<std::shared_ptr<const Credential>> BoundTo(const Destination& destination) const;

  SecretStore& store_;
  std::string tenant_;
  std::vector<std::string> names_;
};

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_GRANTED_SECRETS_H_
