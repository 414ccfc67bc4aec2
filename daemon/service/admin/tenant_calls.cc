#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/text.h"
#include "daemon/audit/audit_log.h"
#include "daemon/auth/callers.h"
#include "daemon/auth/tenant_rules.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/policy/approvals.h"
#include "daemon/secrets/secret_store.h"
#include "daemon/service/admin/admin_parts.h"
#include "daemon/service/messages.h"
#include "daemon/service/rpc.h"
#include "daemon/store/uncancelled.h"
#include "daemon/telemetry/log.h"
#include "sandboxd/v1/admin.pb.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxPageBytes = size_t{2} << 20U;

absl::Status CheckName(std::string_view name) {
  if (IsTenantName(name)) return absl::OkStatus();
  return InvalidField("name", Quoted(name), " ", kTenantNameRule);
}

absl::StatusOr<Tenant> ReadTenant(const v1::Tenant& message, const SecretStore& secrets) {
  Tenant tenant = {
      .name = message.name(),
      .quota = {.sandboxes = message.quota().sandboxes(),
                .cpus = message.quota().cpus(),
                .memory_bytes = message.quota().memory_bytes(),
                .disk_bytes = message.quota().disk_bytes()},
      .backends = {message.backends().begin(), message.backends().end()},
      .secrets = {message.secrets().begin(), message.secrets().end()},
      .allow_native = message.allow_native(),
  };
  ASSIGN_OR_RETURN(tenant.minimum_tier,
                   ReadEnum<IsolationTier>("tenant.minimum_tier", message.minimum_tier(),
                                           v1::IsolationTier_IsValid));
  if (tenant.minimum_tier == IsolationTier::kUnknown) {
    return InvalidField("tenant.minimum_tier", "must not be ISOLATION_TIER_UNKNOWN");
  }
  RETURN_IF_ERROR(CheckTenant(tenant, [](std::string_view field, std::string_view why) {
    return InvalidField(absl::StrCat("tenant.", field), why);
  }));
  for (const std::string& name : tenant.secrets) {
    if (secrets.IsInConfig(name)) continue;
    return InvalidField("tenant.secrets", "has ", Quoted(name),
                        ", but the daemon's config has no such secret; a tenant's own secrets "
                        "need not be listed");
  }
  return tenant;
}

void WriteQuota(const Quota& quota, v1::Quota& message) {
  message.set_sandboxes(quota.sandboxes);
  message.set_cpus(quota.cpus);
  message.set_memory_bytes(quota.memory_bytes);
  message.set_disk_bytes(quota.disk_bytes);
}

Details DetailsOf(const Tenant& tenant) {
  using Names = std::vector<std::string>;
  const auto bytes = [](uint64_t count) {
    return static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX));
  };
  return {{"sandboxes", int64_t{tenant.quota.sandboxes}},
          {"cpus", absl::StrCat(tenant.quota.cpus)},
          {"memory_bytes", bytes(tenant.quota.memory_bytes)},
          {"disk_bytes", bytes(tenant.quota.disk_bytes)},
          {"backends", Names(tenant.backends.begin(), tenant.backends.end())},
          {"secrets", Names(tenant.secrets.begin(), tenant.secrets.end())},
          {"minimum_tier", std::string(tenant.minimum_tier ? NameOf(*tenant.minimum_tier) : "any")},
          {"allow_native", tenant.allow_native}};
}

class TenantCalls {
 public:
  explicit TenantCalls(const AdminParts& parts) : parts_(parts), tenants_(parts.callers.tenants()) {
    for (const std::string& name : tenants_.Deleting()) changes_.Spawn(FinishDeleting(name));
  }

  Task<absl::StatusOr<v1::CreateTenantResponse>> Create(const Caller& caller,
                                                        v1::CreateTenantRequest request) {
    return Set<v1::CreateTenantResponse>(caller, std::move(request), /*is_new=*/true);
  }

  Task<absl::StatusOr<v1::UpdateTenantResponse>> Update(const Caller& caller,
                                                        v1::UpdateTenantRequest request) {
    return Set<v1::UpdateTenantResponse>(caller, std::move(request), /*is_new=*/false);
  }

  Task<absl::StatusOr<v1::GetTenantResponse>> Get(const Caller& /*caller*/,
                                                  v1::GetTenantRequest request) {
    CO_RETURN_IF_ERROR(CheckName(request.name()));
    CO_ASSIGN_OR_RETURN(const Tenant* const tenant, tenants_.Get(request.name()));
    v1::GetTenantResponse response;
    Write(*tenant, *response.mutable_tenant());
    co_return response;
  }

  Task<absl::StatusOr<v1::ListTenantsResponse>> List(const Caller& /*caller*/,
                                                     v1::ListTenantsRequest request) {
    CO_ASSIGN_OR_RETURN(Page page, Page::Read("tenants", request));
    std::vector<const Tenant*> found = tenants_.List(page.after, page.size + 1);
    v1::ListTenantsResponse response;
    size_t count = 0;
    for (size_t bytes = 0; count < std::min(found.size(), page.size) && bytes < kMaxPageBytes;) {
      v1::Tenant& message = *response.add_tenants();
      Write(*found[count++], message);
      bytes += message.ByteSizeLong();
    }
    page.size = count;
    response.set_next_page_token(page.Cut(found, &Tenant::name));
    co_return response;
  }

  Task<absl::StatusOr<v1::DeleteTenantResponse>> Delete(const Caller& caller,
                                                        v1::DeleteTenantRequest request) {
    CO_RETURN_IF_ERROR(CheckName(request.name()));
    CO_ASSIGN_OR_RETURN(const bool existed,
                        co_await Uncancelled(changes_, Remove(caller.name, request.name())));
    v1::DeleteTenantResponse response;
    response.set_existed(existed);
    co_return response;
  }

 private:
  template <typename Response, typename Request>
  Task<absl::StatusOr<Response>> Set(const Caller& caller, Request request, bool is_new) {
    CO_ASSIGN_OR_RETURN(const Tenant tenant, ReadTenant(request.tenant(), parts_.secrets));
    CO_RETURN_IF_ERROR(co_await Uncancelled(changes_, Save(caller.name, tenant, is_new)));
    Response response;
    Write(tenant, *response.mutable_tenant());
    co_return response;
  }

  Task<absl::Status> Save(std::string caller, Tenant tenant, bool is_new) {
    std::optional<AuditedAction> action;
    const Tenants::Permit permit = [&]() -> absl::Status {
      const AuditRecord record = {.action = is_new ? "tenant.create" : "tenant.update",
                                  .caller = caller,
                                  .tenant = tenant.name,
                                  .details = DetailsOf(tenant)};
      ASSIGN_OR_RETURN(AuditedAction begun, AuditedAction::Begin(parts_.audit, record));
      action.emplace(std::move(begun));
      return absl::OkStatus();
    };
    Task<absl::Status> change =
        is_new ? tenants_.Create(tenant, permit, purge_) : tenants_.Update(tenant, permit);
    const absl::Status status = co_await change;
    if (action) action->Finish(status);
    co_return status;
  }

  // It only takes power away, so it goes ahead also while the trail cannot be written.
  Task<absl::StatusOr<bool>> Remove(std::string caller, std::string name) {
    AuditRecord record = {.action = "tenant.delete", .caller = caller, .tenant = name};
    bool begun = false;
    const Tenants::Permit permit = [&] {
      parts_.audit.Note(record);
      begun = true;
      return absl::OkStatus();
    };
    const absl::StatusOr<bool> existed = co_await tenants_.Delete(name, permit, purge_);
    if (!begun) co_return existed;
    record.action = "tenant.delete.result";
    record.outcome = existed.ok() ? kSucceeded : kFailed;
    if (!existed.ok())
      record.details.emplace_back("error", std::string(existed.status().message()));
    parts_.audit.Note(record);
    co_return existed;
  }

  Task<> FinishDeleting(std::string name) {
    const std::string caller = "daemon";
    const absl::StatusOr<bool> existed = co_await Remove(caller, name);
    if (existed.ok()) co_return;
    Log(LogLevel::kError, "a tenant could not be deleted, and stays locked out",
        {{"tenant", name}, {"error", existed.status().message()}});
  }

  Task<absl::Status> Purge(std::string tenant) {
    Tokens& tokens = parts_.callers.tokens();
    std::vector<std::string> ids =
        tokens.IdsOf([&](const TokenRecord& token) { return token.tenant == tenant; });
    absl::Status status = co_await tokens.Revoke(std::move(ids));
    status.Update(co_await parts_.sandboxes.DeleteTenant(tenant));
    status.Update(co_await parts_.secrets.DeleteTenant(tenant));
    parts_.approvals.ForgetTenant(tenant);
    co_return status;
  }

  void Write(const Tenant& tenant, v1::Tenant& message) const {
    message.set_name(tenant.name);
    WriteQuota(tenant.quota, *message.mutable_quota());
    message.mutable_backends()->Add(tenant.backends.begin(), tenant.backends.end());
    message.mutable_secrets()->Add(tenant.secrets.begin(), tenant.secrets.end());
    if (tenant.minimum_tier) {
      message.set_minimum_tier(static_cast<v1::IsolationTier>(*tenant.minimum_tier));
    }
    message.set_allow_native(tenant.allow_native);
    WriteQuota(parts_.sandboxes.UsedBy(tenant.name), *message.mutable_used());
    message.set_defined_in_config(tenant.defined_in_config);
  }

  const AdminParts parts_;
  Tenants& tenants_;
  const Tenants::Purge purge_ = std::bind_front(&TenantCalls::Purge, this);
  TaskGroup changes_;
};

}  // namespace

void AddTenantCalls(Routes& routes, const AdminParts& parts) {
  auto& service = routes.Own<TenantCalls>(parts);
  routes.Add(service, &TenantCalls::Create, Access::kAdmin);
  routes.Add(service, &TenantCalls::Get, Access::kAdmin);
  routes.Add(service, &TenantCalls::List, Access::kAdmin);
  routes.Add(service, &TenantCalls::Update, Access::kAdmin);
  routes.Add(service, &TenantCalls::Delete, Access::kAdmin);
}

}  // namespace sandboxd
