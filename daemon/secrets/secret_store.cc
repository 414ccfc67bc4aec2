#include "daemon/secrets/secret_store.h"

#include <ranges>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/secrets/config_secret.h"
#include "daemon/secrets/secret_files.h"
#include "daemon/secrets/secret_value.h"
#include "daemon/store/uncancelled.h"

namespace sandboxd {
namespace {

absl::Status AsStateError(const absl::Status& status) {
  if (status.ok()) return status;
  return Error(Reason::kStateUnavailable,
               "the daemon cannot change its stored secrets: ", status.message());
}

}  // namespace

absl::StatusOr<SecretStore::Configured> SecretStore::ReadConfigured(
    const SecretSettings& settings) {
  Configured secrets;
  for (const ConfiguredSecret& secret : settings.secrets) {
    ASSIGN_OR_RETURN(secrets[secret.binding.name], ConfigSecret::Load(secret));
  }
  return secrets;
}

absl::StatusOr<std::unique_ptr<SecretStore>> SecretStore::Open(
    const SecretSettings& settings, const std::filesystem::path& state_dir,
    const TenantDirectory& tenants) {
  std::unique_ptr<SecretStore> store(new SecretStore(state_dir / "secrets", tenants));
  ASSIGN_OR_RETURN(store->configured_, ReadConfigured(settings));
  ASSIGN_OR_RETURN(const std::vector<StoredSecret> stored, LoadSecretFiles(store->folder_));
  for (const auto& [tenant, credential] : stored) {
    store->own_[tenant][credential->binding().name] = credential;
  }
  return store;
}

SecretStore::SecretStore(std::filesystem::path folder, const TenantDirectory& tenants)
    : folder_(std::move(folder)), tenants_(tenants) {}

SecretStore::~SecretStore() = default;

void SecretStore::Reconfigure(Configured secrets) {
  for (const auto& [name, secret] : secrets) {
    const auto before = configured_.find(name);
    if (before != configured_.end()) secret->Succeed(*before->second);
  }
  configured_ = std::move(secrets);
}

absl::StatusOr<std::shared_ptr<const Credential>> SecretStore::Find(std::string_view tenant,
                                                                    std::string_view name) {
  if (const Tenant* const user = tenants_.Find(tenant)) {
    if (std::shared_ptr<const Credential> own = FindOwn(tenant, name)) return own;
    const auto found = configured_.find(name);
    if (found != configured_.end() && found->second->IsUsableBy(*user)) {
      return found->second->Current();
    }
  }
  return Error(Reason::kSecretNotFound, "the tenant ", Quoted(tenant), " may use no secret named ",
               Quoted(name), "; an operator defines one under [secrets] or with PutSecret");
}

std::vector<SecretBinding> SecretStore::List(std::string_view tenant) const {
  const Tenant* const user = tenants_.Find(tenant);
  if (user == nullptr) return {};
  ByName<SecretBinding> usable;
  for (const auto& [name, secret] : configured_) {
    if (secret->IsUsableBy(*user)) usable[name] = secret->binding();
  }
  if (const auto own = own_.find(tenant); own != own_.end()) {
    for (const auto& [name, credential] : own->second) usable[name] = credential->binding();
  }
  const auto bindings = std::views::values(usable);
  return {bindings.begin(), bindings.end()};
}

bool SecretStore::IsInConfig(std::string_view name) const { return configured_.contains(name); }

std::shared_ptr<const Credential> SecretStore::FindOwn(std::string_view tenant,
                                                       std::string_view name) const {
  const auto own = own_.find(tenant);
  if (own == own_.end()) return nullptr;
  const auto found = own->second.find(name);
  return found == own->second.end() ? nullptr : found->second;
}

template <typename T>
Task<T> SecretStore::InTurn(Task<T> change) {
  while (changing_) co_await changed_.Wait();
  constexpr auto kRun = [](SecretStore* store, Task<T> work) -> Task<T> {
    store->changing_ = true;
    T result = co_await work;
    store->changing_ = false;
    store->changed_.NotifyAll();
    co_return result;
  };
  co_return co_await Uncancelled(changes_, kRun(this, std::move(change)));
}

Task<absl::StatusOr<SecretBinding>> SecretStore::Put(std::string tenant, SecretBinding binding,
                                                     Secret value) {
  return InTurn(PutNow(std::move(tenant), std::move(binding), std::move(value)));
}

Task<absl::StatusOr<bool>> SecretStore::Delete(std::string tenant, std::string name) {
  return InTurn(DeleteNow(std::move(tenant), std::move(name)));
}

Task<absl::Status> SecretStore::DeleteTenant(std::string tenant) {
  return InTurn(DeleteTenantNow(std::move(tenant)));
}

Task<absl::StatusOr<SecretBinding>> SecretStore::PutNow(std::string tenant, SecretBinding binding,
                                                        Secret value) {
  if (tenants_.Find(tenant) == nullptr) {
    co_return Error(Reason::kTenantNotFound, "there is no tenant ", Quoted(tenant));
  }
  binding.defined_in_config = false;
  const std::shared_ptr<const Credential> replaced = FindOwn(tenant, binding.name);
  CO_ASSIGN_OR_RETURN(value, CleanValue(value));
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<const Credential> credential,
                      Credential::Make(std::move(binding), value, replaced.get()));
  if (replaced == nullptr && own_[tenant].size() >= kMaxSecretsPerTenant) {
    co_return Error(Reason::kLimitReached, "the tenant ", Quoted(tenant), " already has ",
                    kMaxSecretsPerTenant, " secrets; delete one");
  }
  auto write = [folder = folder_, tenant, credential, value] {
    return AsStateError(WriteSecretFile(folder, tenant, credential->binding(), value));
  };
  CO_RETURN_IF_ERROR(co_await disk_.Run(std::move(write)));
  own_[tenant][credential->binding().name] = credential;
  co_return credential->binding();
}

Task<absl::StatusOr<bool>> SecretStore::DeleteNow(std::string tenant, std::string name) {
  if (FindOwn(tenant, name) == nullptr) {
    if (!Find(tenant, name).ok()) co_return false;
    co_return Error(Reason::kDefinedInConfig, "the secret ", Quoted(name),
                    " is defined in the daemon's config; remove it there");
  }
  auto remove = [folder = folder_, tenant, name] {
    return AsStateError(RemoveSecretFile(folder, tenant, name));
  };
  CO_RETURN_IF_ERROR(co_await disk_.Run(std::move(remove)));
  own_[tenant].erase(name);
  co_return true;
}

Task<absl::Status> SecretStore::DeleteTenantNow(std::string tenant) {
  own_.erase(tenant);
  auto remove = [folder = folder_, tenant] {
    return AsStateError(RemoveSecretFiles(folder, tenant));
  };
  co_return co_await disk_.Run(std::move(remove));
}

}  // namespace sandboxd
