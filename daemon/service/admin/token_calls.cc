#include <chrono>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/units.h"
#include "daemon/audit/audit_log.h"
#include "daemon/auth/callers.h"
#include "daemon/auth/roles.h"
#include "daemon/auth/token_text.h"
#include "daemon/core/random_id.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/service/admin/admin_parts.h"
#include "daemon/service/messages.h"
#include "daemon/service/rpc.h"
#include "sandboxd/v1/admin.pb.h"

namespace sandboxd {
namespace {

constexpr std::chrono::days kUsualTtl{30};
constexpr size_t kMaxDescriptionBytes = 256;

static_assert(Same(Role::kUser, v1::ROLE_USER) && Same(Role::kApprover, v1::ROLE_APPROVER) &&
              Same(Role::kAdmin, v1::ROLE_ADMIN));

absl::StatusOr<std::set<Role>> ReadRoles(const v1::CreateTokenRequest& request) {
  std::set<Role> roles;
  for (const int number : request.roles()) {
    ASSIGN_OR_RETURN(const auto role, ReadEnum<Role>("roles", number, v1::Role_IsValid));
    if (!role) return InvalidField("roles", "must not have ROLE_UNSPECIFIED");
    roles.insert(*role);
  }
  if (roles.empty()) roles.insert(Role::kUser);
  return roles;
}

// Leaves the sandbox's id as it was asked for, which may be a name.
absl::StatusOr<TokenRecord> ReadRequest(const v1::CreateTokenRequest& request, std::string tenant) {
  TokenRecord token = {.id = RandomId(kTokenIdPrefix),
                       .description = request.description(),
                       .tenant = std::move(tenant),
                       .sandbox_id = request.sandbox_id(),
                       .create_time = std::chrono::system_clock::now()};
  if (token.description.size() > kMaxDescriptionBytes) {
    return InvalidField("description", "is longer than ", kMaxDescriptionBytes, " bytes");
  }
  ASSIGN_OR_RETURN(token.roles, ReadRoles(request));
  if (token.roles.contains(Role::kAdmin) && token.tenant != kDefaultTenant) {
    return InvalidField("roles", "has ADMIN, which manages all tenants and so exists only in the ",
                        "tenant `default`");
  }
  if (!token.sandbox_id.empty()) {
    RETURN_IF_ERROR(CheckSandboxId(token.sandbox_id));
    if (token.roles != std::set{Role::kUser}) {
      return InvalidField("roles", "can only be USER in a token that is limited to a sandbox");
    }
  }
  std::chrono::nanoseconds ttl = kUsualTtl;
  if (request.has_ttl()) {
    ASSIGN_OR_RETURN(ttl, ReadDuration("ttl", request.ttl()));
    if (ttl < std::chrono::seconds(1)) return InvalidField("ttl", "must be at least a second");
  }
  token.expire_time = token.create_time + ttl;
  return token;
}

void WriteRoles(const std::set<Role>& roles, auto& message) {
  for (const Role role : roles) message.add_roles(static_cast<v1::Role>(role));
}

void WriteToken(const TokenRecord& token, v1::Token& message) {
  message.set_id(token.id);
  message.set_description(token.description);
  message.set_tenant(token.tenant);
  WriteRoles(token.roles, message);
  message.set_sandbox_id(token.sandbox_id);
  message.set_creator(token.creator);
  WriteTime(token.create_time, *message.mutable_create_time());
  WriteTime(token.expire_time, *message.mutable_expire_time());
}

bool Manages(const Caller& caller, const TokenRecord& token) {
  return caller.Has(Role::kAdmin) || (token.tenant == caller.tenant &&
                                      token.creator == caller.name && !token.accountable.empty());
}

class TokenCalls {
 public:
  explicit TokenCalls(const AdminParts& parts) : parts_(parts), tokens_(parts.callers.tokens()) {}

  Task<absl::StatusOr<v1::GetCallerResponse>> GetCaller(const Caller& caller,
                                                        v1::GetCallerRequest /*request*/) {
    v1::GetCallerResponse response;
    response.set_name(caller.name);
    response.set_tenant(caller.tenant);
    WriteRoles(caller.roles, response);
    response.set_sandbox_id(caller.sandbox_id);
    co_return response;
  }

  Task<absl::StatusOr<v1::CreateTokenResponse>> Create(const Caller& caller,
                                                       v1::CreateTokenRequest request) {
    CO_ASSIGN_OR_RETURN(TokenRecord token, Draft(caller, request));
    SandboxView sandbox;
    if (!token.sandbox_id.empty()) {
      const Caller owner = {.tenant = token.tenant};
      if (!tokens_.CheckRoom(token).ok()) CO_RETURN_IF_ERROR(co_await RevokeUseless(owner));
      CO_ASSIGN_OR_RETURN(sandbox, co_await parts_.sandboxes.Get(owner, token.sandbox_id));
      token.sandbox_id = sandbox->record.id;
      CO_RETURN_IF_ERROR(parts_.callers.tenants().Get(token.tenant));
    }
    CO_RETURN_IF_ERROR(tokens_.CheckRoom(token));
    CO_ASSIGN_OR_RETURN(AuditedAction action, Audit(token, sandbox));
    const auto made = co_await tokens_.Create(token);
    action.Finish(made.status());
    CO_RETURN_IF_ERROR(made.status());
    v1::CreateTokenResponse response;
    WriteToken(made->first, *response.mutable_token());
    response.set_text(made->second);
    co_return response;
  }

  Task<absl::StatusOr<v1::ListTokensResponse>> List(const Caller& caller,
                                                    v1::ListTokensRequest request) {
    CO_RETURN_IF_ERROR(parts_.TenantFor(caller, "ListTokens", request.tenant()));
    CO_ASSIGN_OR_RETURN(const Page page, Page::Read("tokens", request));
    std::vector<const TokenRecord*> found =
        tokens_.List(page.after, page.size + 1, [&](const TokenRecord& token) {
          return Manages(caller, token) &&
                 (request.tenant().empty() || token.tenant == request.tenant()) &&
                 parts_.callers.tenants().Find(token.tenant) != nullptr;
        });
    v1::ListTokensResponse response;
    response.set_next_page_token(page.Cut(found, &TokenRecord::id));
    for (const TokenRecord* const token : found) WriteToken(*token, *response.add_tokens());
    co_return response;
  }

  Task<absl::StatusOr<v1::RevokeTokenResponse>> Revoke(const Caller& caller,
                                                       v1::RevokeTokenRequest request) {
    // It is not quoted: it may be the token's text.
    if (!request.token_id().starts_with(kTokenIdPrefix)) {
      co_return InvalidField("token_id", "must be a token's id, which starts with ", kTokenIdPrefix,
                             "; a token of the config is revoked by removing it there");
    }
    v1::RevokeTokenResponse response;
    const TokenRecord* const token = tokens_.FindStored(request.token_id());
    if (token == nullptr || !Manages(caller, *token)) co_return response;
    NoteRevocation(caller.name, *token);
    std::vector<std::string> ids = {token->id};
    CO_RETURN_IF_ERROR(co_await tokens_.Revoke(std::move(ids)));
    response.set_existed(true);
    co_return response;
  }

 private:
  absl::StatusOr<TokenRecord> Draft(const Caller& caller, const v1::CreateTokenRequest& request) {
    ASSIGN_OR_RETURN(std::string tenant, parts_.TenantFor(caller, "CreateToken", request.tenant()));
    const bool by_user = !caller.Has(Role::kAdmin);
    if (by_user && request.sandbox_id().empty()) {
      return parts_.RefuseUser(caller, "CreateToken", "a token that is not limited to a sandbox");
    }
    ASSIGN_OR_RETURN(TokenRecord token, ReadRequest(request, std::move(tenant)));
    token.creator = caller.name;
    if (by_user) {
      token.accountable = caller.accountable;
      ASSIGN_OR_RETURN(token.parent, parts_.callers.authenticator().TokenDigestOf(caller));
    }
    return token;
  }

  absl::StatusOr<AuditedAction> Audit(const TokenRecord& token, const SandboxView& sandbox) {
    return AuditedAction::Begin(
        parts_.audit, {.action = "token.create",
                       .caller = token.creator,
                       .tenant = token.tenant,
                       .sandbox = sandbox ? &sandbox->facts : nullptr,
                       .details = {{"token", token.id},
                                   {"roles", NamesOf(token.roles)},
                                   {"ttl", FormatDuration(token.expire_time - token.create_time)},
                                   {"description", token.description}}});
  }

  void NoteRevocation(std::string_view caller, const TokenRecord& token) {
    parts_.audit.Note({.action = "token.revoke",
                       .caller = caller,
                       .tenant = token.tenant,
                       .details = {{"token", token.id}}});
  }

  // Tokens for sandboxes that are gone give access to nothing, but would take up room for weeks.
  Task<absl::Status> RevokeUseless(const Caller& owner) {
    absl::flat_hash_set<std::string> sandboxes;
    SandboxQuery query = {.include_ended = true};
    do {
      query.after = parts_.sandboxes.List(owner, query, [&](const SandboxEntry& entry) {
        sandboxes.insert(entry.record.id);
        return true;
      });
    } while (query.after != 0);
    return tokens_.Revoke(tokens_.IdsOf([&](const TokenRecord& token) {
      return token.tenant == owner.tenant && !token.sandbox_id.empty() &&
             !sandboxes.contains(token.sandbox_id);
    }));
  }

  const AdminParts parts_;
  Tokens& tokens_;
};

}  // namespace

void AddTokenCalls(Routes& routes, const AdminParts& parts) {
  auto& service = routes.Own<TokenCalls>(parts);
  routes.Add(service, &TokenCalls::GetCaller, Access::kAnyCaller);
  routes.Add(service, &TokenCalls::Create, Access::kUserOrAdmin);
  routes.Add(service, &TokenCalls::List, Access::kUserOrAdmin);
  routes.Add(service, &TokenCalls::Revoke, Access::kUserOrAdmin);
}

}  // namespace sandboxd
