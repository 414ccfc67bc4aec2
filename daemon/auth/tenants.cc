#include "daemon/auth/tenants.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/caller.h"
#include "daemon/core/error.h"
#include "daemon/store/store.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr const char* kTenantDocument = "tenant";

TenantRecord NewRecord(Tenant tenant) {
  // `default` also owns what was there before tenants were stored.
  if (tenant.name != kDefaultTenant) tenant.create_time = std::chrono::system_clock::now();
  return {.tenant = std::move(tenant)};
}

Document ToDocument(const TenantRecord& record) {
  return {.kind = kTenantDocument, .key = record.tenant.name, .record = ToJson(record)};
}

std::string WhyLockedOut(const TenantRecord& record) {
  return absl::StrCat("the tenant ", Quoted(record.tenant.name),
                      record.deleting
                          ? " is being deleted; if that has failed, delete it again"
                          : " was removed from the config; put it back there, or delete it with "
                            "all that it still owns");
}

absl::Status DefinedInConfig(std::string_view name) {
  return Error(Reason::kDefinedInConfig, "the daemon's config defines the tenant ", Quoted(name),
               "; change it there, and reload the daemon");
}

}  // namespace

class Tenants::Turn {
 public:
  Turn(Tenants& tenants, std::string name) : tenants_(&tenants), name_(std::move(name)) {}
  Turn(Turn&& other) noexcept
      : tenants_(std::exchange(other.tenants_, nullptr)), name_(std::move(other.name_)) {}
  ~Turn() {
    if (tenants_ == nullptr) return;
    tenants_->changing_.erase(name_);
    tenants_->turn_ended_.NotifyAll();
  }

 private:
  Tenants* tenants_;
  std::string name_;
};

absl::Status Tenants::Load(const std::vector<Tenant>& configured) {
  for (const Document& document : store_.TakeDocuments(kTenantDocument)) {
    ASSIGN_OR_RETURN(records_[document.key], TenantFromJson(document.record));
  }
  return Configure(configured);
}

absl::Status Tenants::Configure(const std::vector<Tenant>& configured) {
  for (const Tenant& tenant : configured) {
    const auto found = records_.find(tenant.name);
    if (found == records_.end() || found->second.deleting) continue;
    if (!found->second.tenant.defined_in_config) {
      return absl::FailedPreconditionError(absl::StrCat(
          "[tenants.", tenant.name,
          "] has the name of a tenant that was made through the API; choose another name, or start "
          "without that table and delete the tenant first"));
    }
  }
  for (const std::string& name : changing_) {
    if (configured_.contains(name) || std::ranges::count(configured, name, &Tenant::name) > 0) {
      return absl::FailedPreconditionError(
          absl::StrCat("a call is changing the tenant ", Quoted(name), "; try again"));
    }
  }
  configured_.clear();
  Change change;
  for (const Tenant& tenant : configured) {
    configured_.emplace(tenant.name, tenant);
    const auto [found, is_new] = records_.try_emplace(tenant.name, NewRecord(tenant));
    TenantRecord& record = found->second;
    if (is_new) change.put_documents.push_back(ToDocument(record));
    if (is_new || record.deleting) continue;
    const auto create_time = record.tenant.create_time;
    record.tenant = tenant;
    record.tenant.create_time = create_time;
  }
  for (const auto& [name, record] : records_) {
    if (!record.deleting && IsLockedOut(record)) {
      Log(LogLevel::kWarning, "a tenant is locked out", {{"cause", WhyLockedOut(record)}});
    }
  }
  if (!change.put_documents.empty()) writes_.Spawn(store_.CommitEventually(std::move(change)));
  return absl::OkStatus();
}

bool Tenants::IsLockedOut(const TenantRecord& record) const {
  return record.deleting ||
         (record.tenant.defined_in_config && !configured_.contains(record.tenant.name));
}

const Tenant* Tenants::Find(std::string_view name) const {
  const auto found = records_.find(name);
  return found == records_.end() || IsLockedOut(found->second) ? nullptr : &found->second.tenant;
}

absl::StatusOr<const Tenant*> Tenants::Get(std::string_view name) const {
  if (const Tenant* const tenant = Find(name)) return tenant;
  const auto found = records_.find(name);
  if (found != records_.end()) return Error(Reason::kTenantNotFound, WhyLockedOut(found->second));
  return Error(Reason::kTenantNotFound, "there is no tenant ", Quoted(name));
}

std::vector<const Tenant*> Tenants::List(std::string_view after, size_t count) const {
  std::vector<const Tenant*> page;
  for (auto it = records_.upper_bound(after); it != records_.end() && page.size() < count; ++it) {
    if (!IsLockedOut(it->second)) page.push_back(&it->second.tenant);
  }
  return page;
}

std::vector<std::string> Tenants::Deleting() const {
  std::vector<std::string> names;
  for (const auto& [name, record] : records_) {
    if (record.deleting) names.push_back(name);
  }
  return names;
}

Task<Tenants::Turn> Tenants::TakeTurn(const std::string& name) {
  while (!changing_.insert(name).second) co_await turn_ended_.Wait();
  co_return Turn(*this, name);
}

Task<absl::Status> Tenants::Put(TenantRecord record) {
  Change change;
  change.put_documents.push_back(ToDocument(record));
  CO_RETURN_IF_ERROR(co_await store_.Commit(std::move(change)));
  records_[record.tenant.name] = record;
  co_return absl::OkStatus();
}

Task<absl::Status> Tenants::Create(Tenant tenant, Permit permit, Purge purge) {
  const Turn turn = co_await TakeTurn(tenant.name);
  if (const auto found = records_.find(tenant.name); found != records_.end()) {
    co_return IsLockedOut(found->second)
        ? Error(Reason::kTenantExists, WhyLockedOut(found->second))
        : Error(Reason::kTenantExists, "there is already a tenant ", Quoted(tenant.name));
  }
  if (records_.size() + changing_.size() > kMaxTenants) {
    co_return Error(Reason::kLimitReached, "there are already ", kMaxTenants,
                    " tenants; delete one first");
  }
  CO_RETURN_IF_ERROR(permit());
  // Files can outlive a database that was lost or put back from a backup.
  CO_RETURN_IF_ERROR(co_await purge(tenant.name));
  co_return co_await Put(NewRecord(std::move(tenant)));
}

Task<absl::Status> Tenants::Update(Tenant tenant, Permit permit) {
  const Turn turn = co_await TakeTurn(tenant.name);
  CO_ASSIGN_OR_RETURN(const Tenant* const current, Get(tenant.name));
  if (current->defined_in_config) co_return DefinedInConfig(tenant.name);
  CO_RETURN_IF_ERROR(permit());
  tenant.create_time = current->create_time;
  TenantRecord record = {.tenant = std::move(tenant)};
  co_return co_await Put(std::move(record));
}

Task<absl::StatusOr<bool>> Tenants::Delete(std::string name, Permit permit, Purge purge) {
  const Turn turn = co_await TakeTurn(name);
  const auto found = records_.find(name);
  if (found == records_.end()) co_return false;
  const auto configured = configured_.find(name);
  if (configured != configured_.end() && !found->second.deleting) co_return DefinedInConfig(name);
  CO_RETURN_IF_ERROR(permit());
  found->second.deleting = true;
  withdrawn_.NotifyAll();
  CO_RETURN_IF_ERROR(co_await Put(found->second));
  CO_RETURN_IF_ERROR(co_await purge(name));
  if (configured != configured_.end()) {
    // The config took up the name while the deletion was unfinished.
    CO_RETURN_IF_ERROR(co_await Put(NewRecord(configured->second)));
    co_return true;
  }
  Change change;
  change.erase_documents.push_back({.kind = kTenantDocument, .key = name});
  CO_RETURN_IF_ERROR(co_await store_.Commit(std::move(change)));
  records_.erase(found);
  co_return true;
}

}  // namespace sandboxd
