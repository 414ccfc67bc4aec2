#ifndef DAEMON_SECRETS_CONFIG_SECRET_H_
#define DAEMON_SECRETS_CONFIG_SECRET_H_

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/core/secret.h"
#include "daemon/core/tenant.h"
#include "daemon/secrets/credential.h"
#include "daemon/secrets/secret_settings.h"

namespace sandboxd {

// A secret of the config, kept in step with its file.
class ConfigSecret {
 public:
  static absl::StatusOr<std::unique_ptr<ConfigSecret>> Load(const ConfiguredSecret& settings);

  explicit ConfigSecret(ConfiguredSecret settings) : settings_(std::move(settings)) {}

  const SecretBinding& binding() const { return settings_.binding; }
  bool IsUsableBy(const Tenant& tenant) const;

  // Reads the file again. That costs little more than asking for its times, and unlike them it
  // misses no change.
  std::shared_ptr<const Credential> Current();

  // For the secret of this name under the config before. Its values are still redacted.
  void Succeed(const ConfigSecret& before);

 private:
  absl::Status ReadFirstValue();
  absl::Status Adopt(const absl::StatusOr<Secret>& value);

  const ConfiguredSecret settings_;
  std::filesystem::path file_;  // Empty if the value came from a variable.
  Secret value_;                // The last valid one.
  std::shared_ptr<const Credential> credential_;
  std::shared_ptr<const Credential> replaced_;  // With the value before, or null.
  absl::Status logged_fault_;
};

}  // namespace sandboxd

#endif  // DAEMON_SECRETS_CONFIG_SECRET_H_
