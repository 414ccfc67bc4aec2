#include "daemon/auth/callers.h"

#include <unistd.h>

#include <utility>

#include "base/status_macros.h"

namespace sandboxd {

absl::StatusOr<std::unique_ptr<Callers>> Callers::Open(const AuthSettings& settings, Store& store,
                                                       AuditLog& audit) {
  std::unique_ptr<Callers> callers(new Callers(store, audit));
  ASSIGN_OR_RETURN(
      Authenticator authenticator,
      Authenticator::Make(settings.callers, geteuid(), callers->tenants_, callers->tokens_));
  RETURN_IF_ERROR(callers->tenants_.Load(settings.tenants));
  RETURN_IF_ERROR(callers->tokens_.Load(authenticator.ConfiguredParents()));
  callers->authenticator_.emplace(std::move(authenticator));
  return callers;
}

absl::Status Callers::Reconfigure(const AuthSettings& settings) {
  ASSIGN_OR_RETURN(Authenticator authenticator,
                   Authenticator::Make(settings.callers, geteuid(), tenants_, tokens_));
  RETURN_IF_ERROR(tenants_.Configure(settings.tenants));
  tokens_.Configure(authenticator.ConfiguredParents());
  authenticator_.emplace(std::move(authenticator));
  withdrawn_.NotifyAll();
  return absl::OkStatus();
}

}  // namespace sandboxd
