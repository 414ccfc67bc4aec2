#include "daemon/auth/authenticator.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/auth/token_text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr std::string_view kTokenKind = "token:";

Caller Named(std::string name, std::string tenant, std::set<Role> roles) {
  return {.name = name,
          .accountable = std::move(name),
          .tenant = std::move(tenant),
          .roles = std::move(roles)};
}

// The id of the stored token that the caller came with, or nothing.
std::string_view StoredTokenOf(const Caller& caller) {
  std::string_view id = caller.name;
  return absl::ConsumePrefix(&id, kTokenKind) && id.starts_with(kTokenIdPrefix) ? id : "";
}

absl::Status BadToken() {
  return Error(Reason::kUnauthenticated,
               "the token is unknown, has expired or was revoked; ask an admin for a new one");
}

}  // namespace

absl::StatusOr<Authenticator> Authenticator::Make(std::vector<CallerEntry> entries, uid_t own_uid,
                                                  const TenantDirectory& tenants,
                                                  const Tokens& tokens) {
  Authenticator made(tenants, tokens);
  made.users_[own_uid] = {.tenant = std::string(kDefaultTenant),
                          .roles = {Role::kUser, Role::kApprover, Role::kAdmin}};
  for (CallerEntry& entry : entries) {
    if (!entry.token_file.empty()) {
      ASSIGN_OR_RETURN(entry.token_sha256, DigestOfFile(entry.token_file));
    }
    if (entry.uid) {
      made.users_[*entry.uid] = entry;
    } else if (entry.gid) {
      made.groups_.push_back(entry);
    } else if (!entry.certificate.empty()) {
      made.certificates_.push_back(entry);
    } else if (const auto [first, is_new] =
                   made.configured_tokens_.emplace(entry.token_sha256, entry);
               !is_new) {
      return absl::InvalidArgumentError(
          absl::StrCat("callers: the tokens ", Quoted(first->second.token_name), " and ",
                       Quoted(entry.token_name), " have the same text; give each its own"));
    }
  }
  return made;
}

absl::StatusOr<Caller> Authenticator::Authenticate(const Credentials& credentials) const {
  absl::StatusOr<Caller> caller =
      !credentials.authorization.empty() ? ByToken(credentials.authorization)
      : credentials.local                ? ByUser(*credentials.local)
                                         : ByCertificate(credentials.certificate_names);
  if (caller.ok()) RETURN_IF_ERROR(CheckTenant(*caller));
  return caller;
}

absl::StatusOr<Caller> Authenticator::ByToken(const std::vector<std::string>& authorization) const {
  if (authorization.size() > 1) {
    return Error(Reason::kUnauthenticated,
                 "the call has the metadata `authorization` more than once; send one token");
  }
  ASSIGN_OR_RETURN(const std::string digest, DigestOfBearer(authorization.front()));
  if (const TokenRecord* const token = tokens_.FindByDigest(digest)) {
    Caller caller = Named(absl::StrCat(kTokenKind, token->id), token->tenant, token->roles);
    if (!token->accountable.empty()) caller.accountable = token->accountable;
    caller.sandbox_id = token->sandbox_id;
    return caller;
  }
  const auto found = configured_tokens_.find(digest);
  if (found == configured_tokens_.end()) return BadToken();
  const CallerEntry& entry = found->second;
  return Named(absl::StrCat(kTokenKind, entry.token_name), entry.tenant, entry.roles);
}

// The first entry that matches decides the tenant, and the others for that tenant add their roles.
absl::StatusOr<Caller> Authenticator::ByUser(const LocalPeer& peer) const {
  Caller caller = Named(absl::StrCat("uid:", peer.uid), "", {});
  if (const auto user = users_.find(peer.uid); user != users_.end()) {
    caller.tenant = user->second.tenant;
    caller.roles = user->second.roles;
  }
  for (const CallerEntry& entry : groups_) {
    if (std::ranges::count(peer.groups, *entry.gid) == 0) continue;
    if (caller.tenant.empty()) caller.tenant = entry.tenant;
    if (caller.tenant == entry.tenant) caller.roles.insert(entry.roles.begin(), entry.roles.end());
  }
  if (!caller.tenant.empty()) return caller;
  return Error(Reason::kUnauthenticated, "the daemon does not know the user with uid ", peer.uid,
               "; send a token, or have [[callers]] in its config name that user or its group");
}

absl::StatusOr<Caller> Authenticator::ByCertificate(const std::vector<std::string>& names) const {
  if (names.empty()) {
    return Error(Reason::kUnauthenticated,
                 "the call has no credentials; send the metadata `authorization: Bearer TOKEN` "
                 "(SANDBOXD_TOKEN for sandboxctl), or connect with a client certificate");
  }
  Caller caller;
  for (const CallerEntry& entry : certificates_) {
    if (std::ranges::count(names, entry.certificate) == 0) continue;
    if (caller.name.empty()) caller = Named("cert:" + entry.certificate, entry.tenant, {});
    if (caller.tenant == entry.tenant) caller.roles.insert(entry.roles.begin(), entry.roles.end());
  }
  if (!caller.name.empty()) return caller;
  return Error(Reason::kUnauthenticated,
               "the daemon knows none of the client certificate's names, ",
               Quoted(absl::StrJoin(names, ", ")),
               "; send a token, or have [[callers]] in its config name one of them");
}

absl::Status Authenticator::CheckTenant(const Caller& caller) const {
  if (tenants_.Find(caller.tenant) != nullptr) return absl::OkStatus();
  return Error(Reason::kUnauthenticated, "the caller's tenant ", Quoted(caller.tenant),
               " was deleted, or removed from the daemon's config");
}

absl::Status Authenticator::Recheck(const Caller& caller, const Credentials& credentials) const {
  ASSIGN_OR_RETURN(const Caller now, Authenticate(credentials));
  if (now.tenant == caller.tenant && std::ranges::includes(now.roles, caller.roles)) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kUnauthenticated,
      "the daemon's config now gives the caller another tenant, or fewer roles; call again");
}

absl::StatusOr<std::string> Authenticator::TokenDigestOf(const Caller& caller) const {
  if (!caller.name.starts_with(kTokenKind)) return "";
  if (const TokenRecord* const token = tokens_.Find(StoredTokenOf(caller))) return token->digest;
  for (const auto& [digest, entry] : configured_tokens_) {
    if (caller.name == absl::StrCat(kTokenKind, entry.token_name)) return digest;
  }
  return BadToken();
}

Tokens::Parents Authenticator::ConfiguredParents() const {
  Tokens::Parents parents;
  for (const auto& [digest, entry] : configured_tokens_) {
    if (entry.roles.contains(Role::kUser)) parents.emplace(digest, entry.tenant);
  }
  return parents;
}

Standing Authenticator::Classify(LocalPeer& peer) const {
  std::vector<gid_t> named;
  for (const CallerEntry& entry : groups_) {
    if (std::ranges::count(peer.groups, *entry.gid) > 0) named.push_back(*entry.gid);
  }
  peer.groups = std::move(named);
  if (users_.contains(peer.uid)) return Standing::kByName;
  return peer.groups.empty() ? Standing::kStranger : Standing::kByGroup;
}

}  // namespace sandboxd
