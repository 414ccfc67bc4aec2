#ifndef DAEMON_SECRETS_SECRET_STORE_H_
#define DAEMON_SECRETS_SECRET_STORE_H_

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "base/async/worker_pool.h"
#include "daemon/core/secret.h"
#include "daemon/core/tenant.h"
#include "daemon/secrets/credential.h"
#include "daemon/secrets/secret_binding.h"
#include "daemon/secrets/secret_settings.h"

namespace sandboxd {

inline constexpr size_t kMaxSecretsPerTenant = 1000;

class ConfigSecret;

// The config's secrets and the tenants' own, and who may use which. It writes no audit records.
// Changes take turns, are on the disk when they return, and go on if their caller is cancelled.
class SecretStore {
 public:
  using Configured = std::map<std::string, std::shared_ptr<ConfigSecret>, std::less<>>;

  // Blocks. Fails if one has no valid value.
  static absl::StatusOr<Configured> ReadConfigured(const SecretSettings& settings);

  // Blocks. Fails if a secret of the config has no valid value. `tenants` must outlive the result.
  static absl::StatusOr<std::unique_ptr<SecretStore>> Open(const SecretSettings& settings,
                                                           const std::filesystem::path& state_dir,
                                                           const TenantDirectory& tenants);
  ~SecretStore();

  // Takes the place of the config's secrets.
  void Reconfigure(Configured secrets);

  // The secret as it is now. Call it for each request: it takes microseconds. Fails only with
  // kSecretNotFound, if the tenant may use none of that name.
  absl::StatusOr<std::shared_ptr<const Credential>> Find(std::string_view tenant,
                                                         std::string_view name);

  // Those that the tenant may use, by name.
  std::vector<SecretBinding> List(std::string_view tenant) const;

  // Whether Tenant::secrets can name it.
  bool IsInConfig(std::string_view name) const;

  // Yields the completed binding. Errors: kInvalidArgument, kTenantNotFound, kLimitReached,
  // kStateUnavailable.
  Task<absl::StatusOr<SecretBinding>> Put(std::string tenant, SecretBinding binding, Secret value);

  // Yields whether it existed. Errors: kDefinedInConfig, kStateUnavailable.
  Task<absl::StatusOr<bool>> Delete(std::string tenant, std::string name);

  // Deletes all of the tenant's own secrets, whether or not the directory still has the tenant.
  Task<absl::Status> DeleteTenant(std::string tenant);

 private:
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;

  SecretStore(std::filesystem::path folder, const TenantDirectory& tenants);

  std::shared_ptr<const Credential> FindOwn(std::string_view tenant, std::string_view name) const;

  template <typename T>
  Task<T> InTurn(Task<T> change);
  Task<absl::StatusOr<SecretBinding>> PutNow(std::string tenant, SecretBinding binding,
                                             Secret value);
  Task<absl::StatusOr<bool>> DeleteNow(std::string tenant, std::string name);
  Task<absl::Status> DeleteTenantNow(std::string tenant);

  const std::filesystem::path folder_;
  const TenantDirectory& tenants_;
  Configured configured_;
  ByName<ByName<std::shared_ptr<const Credential>>> own_;  // By tenant.
  bool changing_ = false;
  Condition changed_;
  WorkerPool disk_{1};
  TaskGroup changes_;
};

}  // namespace sandboxd

#endif  // DAEMON_SECRETS_SECRET_STORE_H_
