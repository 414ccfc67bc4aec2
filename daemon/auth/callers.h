#ifndef DAEMON_AUTH_CALLERS_H_
#define DAEMON_AUTH_CALLERS_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "daemon/audit/audit_log.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/authenticator.h"
#include "daemon/auth/refusal_log.h"
#include "daemon/auth/tenants.h"
#include "daemon/auth/tokens.h"

namespace sandboxd {

class Store;

// All that the daemon knows of who may call it.
class Callers {
 public:
  // Call it on the event loop. `store` and `audit` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Callers>> Open(const AuthSettings& settings, Store& store,
                                                       AuditLog& audit);

  // Puts the callers and tenants of `settings` in force, or fails and changes nothing.
  absl::Status Reconfigure(const AuthSettings& settings);

  Tenants& tenants() { return tenants_; }
  Tokens& tokens() { return tokens_; }
  const Authenticator& authenticator() const { return *authenticator_; }
  RefusalLog& refusals() { return refusals_; }

  // Notified when Authenticator::Recheck may refuse a caller that it has accepted.
  Condition& withdrawn() { return withdrawn_; }

 private:
  Callers(Store& store, AuditLog& audit)
      : tenants_(store, withdrawn_), tokens_(store, withdrawn_), refusals_(audit) {}

  Condition withdrawn_;
  Tenants tenants_;
  Tokens tokens_;
  std::optional<Authenticator> authenticator_;
  RefusalLog refusals_;
};

}  // namespace sandboxd

#endif  // DAEMON_AUTH_CALLERS_H_
