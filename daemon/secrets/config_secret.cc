#include "daemon/secrets/config_secret.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/secret_value.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {

absl::StatusOr<std::unique_ptr<ConfigSecret>> ConfigSecret::Load(const ConfiguredSecret& settings) {
  auto secret = std::make_unique<ConfigSecret>(settings);
  const absl::Status status = secret->ReadFirstValue();
  if (status.ok()) return secret;
  return absl::Status(status.code(),
                      absl::StrCat("secrets.", settings.binding.name, ": ", status.message()));
}

bool ConfigSecret::IsUsableBy(const Tenant& tenant) const {
  return settings_.tenants.contains(kEveryTenant) || settings_.tenants.contains(tenant.name) ||
         tenant.secrets.contains(binding().name);
}

std::shared_ptr<const Credential> ConfigSecret::Current() {
  if (file_.empty()) return credential_;
  const Credential* const before = credential_.get();
  const absl::Status fault = Adopt(ReadValueFile(file_));
  if (!fault.ok() && fault != logged_fault_) {
    Log(LogLevel::kError, "a secret has no value, so requests that need it are refused",
        {{"secret", binding().name}, {"error", fault.message()}});
  } else if (fault.ok() && (credential_.get() != before || !logged_fault_.ok())) {
    Log(LogLevel::kInfo, "a secret was read anew", {{"secret", binding().name}});
  }
  logged_fault_ = fault;
  if (fault.ok()) return credential_;
  // The sandbox is told this, so it has no path.
  return credential_->WithoutValue(
      Error(Reason::kStateUnavailable, "the secret ", Quoted(binding().name),
            " has no valid value at the moment; the daemon's log says why"));
}

void ConfigSecret::Succeed(const ConfigSecret& before) {
  const bool same = SecretAccess::Reveal(value_) == SecretAccess::Reveal(before.value_);
  replaced_ = same ? before.replaced_ : before.credential_;
  credential_ = Credential::Make(binding(), value_, replaced_.get()).value_or(credential_);
}

absl::Status ConfigSecret::ReadFirstValue() {
  if (settings_.source == SecretSource::kEnvironment) {
    const char* const value = std::getenv(settings_.location.c_str());
    if (value != nullptr) return Adopt(CleanValue(Secret(value)));
    return absl::FailedPreconditionError(
        "the variable that `env` names is not set in the daemon's environment");
  }
  file_ = settings_.location;
  if (settings_.source == SecretSource::kSystemdCredential) {
    const char* const folder = std::getenv("CREDENTIALS_DIRECTORY");
    if (folder == nullptr || *folder != '/') {
      return absl::FailedPreconditionError(
          "$CREDENTIALS_DIRECTORY is not set; add LoadCredential= to the daemon's systemd unit, or "
          "use `file`");
    }
    file_ = folder / file_;
  }
  return Adopt(ReadValueFile(file_));
}

absl::Status ConfigSecret::Adopt(const absl::StatusOr<Secret>& value) {
  RETURN_IF_ERROR(value);
  if (SecretAccess::Reveal(*value) == SecretAccess::Reveal(value_)) return absl::OkStatus();
  ASSIGN_OR_RETURN(auto made, Credential::Make(binding(), *value, credential_.get()));
  replaced_ = std::exchange(credential_, std::move(made));
  value_ = *value;
  return absl::OkStatus();
}

}  // namespace sandboxd
