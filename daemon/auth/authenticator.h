#ifndef DAEMON_AUTH_AUTHENTICATOR_H_
#define DAEMON_AUTH_AUTHENTICATOR_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/credentials.h"
#include "daemon/auth/tokens.h"
#include "daemon/core/caller.h"
#include "daemon/core/tenant.h"

namespace sandboxd {

// How the config knows a local user.
enum class Standing : uint8_t { kStranger, kByGroup, kByName };

// Establishes who makes a call. Every refusal is kUnauthenticated, and quotes no token.
class Authenticator {
 public:
  // Reads the token files. `own_uid` has every role unless an entry names it.
  static absl::StatusOr<Authenticator> Make(std::vector<CallerEntry> entries, uid_t own_uid,
                                            const TenantDirectory& tenants, const Tokens& tokens);

  // A token decides alone, whether it is good or bad.
  absl::StatusOr<Caller> Authenticate(const Credentials& credentials) const;

  // Whether the credentials that `caller` came with still give it its tenant and roles.
  absl::Status Recheck(const Caller& caller, const Credentials& credentials) const;

  // The digest of the token that the caller came with, or an empty string.
  absl::StatusOr<std::string> TokenDigestOf(const Caller& caller) const;

  Tokens::Parents ConfiguredParents() const;

  // Also leaves only the groups that the config names, in its order.
  Standing Classify(LocalPeer& peer) const;

 private:
  Authenticator(const TenantDirectory& tenants, const Tokens& tokens)
      : tenants_(tenants), tokens_(tokens) {}

  absl::StatusOr<Caller> ByToken(const std::vector<std::string>& authorization) const;
  absl::StatusOr<Caller> ByUser(const LocalPeer& peer) const;
  absl::StatusOr<Caller> ByCertificate(const std::vector<std::string>& names) const;
  absl::Status CheckTenant(const Caller& caller) const;

  const TenantDirectory& tenants_;
  const Tokens& tokens_;
  std::map<uid_t, CallerEntry> users_;
  std::vector<CallerEntry> groups_;
  std::vector<CallerEntry> certificates_;
  std::map<std::string, CallerEntry> configured_tokens_;  // By digest.
};

}  // namespace sandboxd

#endif  // DAEMON_AUTH_AUTHENTICATOR_H_
