#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "daemon/audit/audit_log.h"
#include "daemon/secrets/secret_store.h"
#include "daemon/service/admin/admin_parts.h"
#include "daemon/service/messages.h"
#include "daemon/service/rpc.h"
#include "sandboxd/v1/admin.pb.h"

namespace sandboxd {
namespace {

static_assert(Same(SecretScheme::kBearer, v1::SECRET_SCHEME_BEARER) &&
              Same(SecretScheme::kBasic, v1::SECRET_SCHEME_BASIC) &&
              Same(SecretScheme::kHeader, v1::SECRET_SCHEME_HEADER));

absl::StatusOr<SecretBinding> ReadBinding(const v1::Secret& message) {
  ASSIGN_OR_RETURN(const auto scheme, ReadEnum<SecretScheme>("secret.scheme", message.scheme(),
                                                             v1::SecretScheme_IsValid));
  return CompleteBinding({.name = message.name(),
                          .hosts = {message.hosts().begin(), message.hosts().end()},
                          .scheme = scheme.value_or(SecretScheme::kUnspecified),
                          .username = message.username(),
                          .header = message.header(),
                          .variable = message.variable(),
                          .placeholder = message.placeholder()});
}

void WriteBinding(const SecretBinding& binding, v1::Secret& message) {
  message.set_name(binding.name);
  message.mutable_hosts()->Add(binding.hosts.begin(), binding.hosts.end());
  message.set_scheme(static_cast<v1::SecretScheme>(binding.scheme));
  message.set_username(binding.username);
  message.set_header(binding.header);
  message.set_variable(binding.variable);
  message.set_placeholder(binding.placeholder);
  message.set_defined_in_config(binding.defined_in_config);
}

class SecretCalls {
 public:
  explicit SecretCalls(const AdminParts& parts) : parts_(parts) {}

  Task<absl::StatusOr<v1::PutSecretResponse>> Put(const Caller& caller,
                                                  v1::PutSecretRequest request) {
    CO_ASSIGN_OR_RETURN(const std::string tenant,
                        parts_.TenantFor(caller, "PutSecret", request.tenant()));
    CO_ASSIGN_OR_RETURN(const SecretBinding binding, ReadBinding(request.secret()));
    const Secret value(request.value());
    const std::string scheme(kSecretSchemeNames.at(static_cast<size_t>(binding.scheme)));
    const AuditRecord record = {
        .action = "secret.put",
        .caller = caller.name,
        .tenant = tenant,
        .details = {{"secret", binding.name}, {"hosts", binding.hosts}, {"scheme", scheme}}};
    CO_ASSIGN_OR_RETURN(AuditedAction action, AuditedAction::Begin(parts_.audit, record));
    const absl::StatusOr<SecretBinding> put = co_await parts_.secrets.Put(tenant, binding, value);
    action.Finish(put.status());
    CO_RETURN_IF_ERROR(put.status());
    v1::PutSecretResponse response;
    WriteBinding(*put, *response.mutable_secret());
    co_return response;
  }

  Task<absl::StatusOr<v1::ListSecretsResponse>> List(const Caller& caller,
                                                     v1::ListSecretsRequest request) {
    CO_ASSIGN_OR_RETURN(const std::string tenant,
                        parts_.TenantFor(caller, "ListSecrets", request.tenant()));
    CO_ASSIGN_OR_RETURN(const Page page, Page::Read("secrets", request));
    const std::vector<SecretBinding> all = parts_.secrets.List(tenant);
    std::vector<const SecretBinding*> found;
    for (const SecretBinding& binding : all) {
      if (binding.name > page.after) found.push_back(&binding);
    }
    v1::ListSecretsResponse response;
    response.set_next_page_token(page.Cut(found, &SecretBinding::name));
    for (const SecretBinding* const binding : found)
      WriteBinding(*binding, *response.add_secrets());
    co_return response;
  }

  Task<absl::StatusOr<v1::DeleteSecretResponse>> Delete(const Caller& caller,
                                                        v1::DeleteSecretRequest request) {
    if (request.name().empty()) co_return InvalidField("name", "is missing");
    CO_ASSIGN_OR_RETURN(const std::string tenant,
                        parts_.TenantFor(caller, "DeleteSecret", request.tenant()));
    // Recorded first, since the deletion goes on if this call is cancelled.
    if (std::ranges::any_of(parts_.secrets.List(tenant), [&](const SecretBinding& binding) {
          return binding.name == request.name() && !binding.defined_in_config;
        })) {
      parts_.audit.Note({.action = "secret.delete",
                         .caller = caller.name,
                         .tenant = tenant,
                         .details = {{"secret", request.name()}}});
    }
    CO_ASSIGN_OR_RETURN(const bool existed, co_await parts_.secrets.Delete(tenant, request.name()));
    v1::DeleteSecretResponse response;
    response.set_existed(existed);
    co_return response;
  }

 private:
  const AdminParts parts_;
};

}  // namespace

void AddSecretCalls(Routes& routes, const AdminParts& parts) {
  auto& service = routes.Own<SecretCalls>(parts);
  routes.Add(service, &SecretCalls::Put, Access::kAdmin);
  routes.Add(service, &SecretCalls::List, Access::kUserOrAdmin);
  routes.Add(service, &SecretCalls::Delete, Access::kAdmin);
}

}  // namespace sandboxd
