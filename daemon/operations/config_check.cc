#include "daemon/operations/config_check.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/audit/trail_copy.h"
#include "daemon/auth/token_text.h"
#include "daemon/egress/proxy.h"
#include "daemon/lifecycle/admission.h"
#include "daemon/secrets/secret_store.h"
#include "daemon/service/transport/tls_files.h"
#include "daemon/storage/permissions.h"
#include "daemon/tracing/span_exporter.h"

namespace sandboxd {
namespace {

bool IsUnset(const std::string& variable) { return std::getenv(variable.c_str()) == nullptr; }

absl::Status CheckSecretValues(SecretSettings settings, std::vector<std::string>& unchecked) {
  std::erase_if(settings.secrets, [&](const ConfiguredSecret& secret) {
    const bool in_variable = secret.source == SecretSource::kEnvironment;
    if (secret.source == SecretSource::kFile ||
        !IsUnset(in_variable ? secret.location : "CREDENTIALS_DIRECTORY")) {
      return false;
    }
    unchecked.push_back(
        absl::StrCat("secrets.", secret.binding.name, in_variable ? ".env" : ".credential"));
    return true;
  });
  return SecretStore::ReadConfigured(settings).status();
}

absl::Status CheckRegistryPasswords(ImageSettings settings, std::vector<std::string>& unchecked) {
  std::erase_if(settings.registries, [&](const auto& registry) {
    const std::string& variable = registry.second.password_variable;
    if (variable.empty() || !IsUnset(variable)) return false;
    unchecked.push_back(absl::StrCat("registries.", Quoted(registry.first), ".password_env"));
    return true;
  });
  return CheckPasswords(settings);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckNamedFiles(const Config& config) {
  const BoundarySettings& boundary = config.boundary;
  if (boundary.auth.tls && !boundary.auth.tcp.empty()) {
    RETURN_IF_ERROR(ReadTlsFiles(*boundary.auth.tls));
  }
  for (const CallerEntry& caller : boundary.auth.callers) {
    if (!caller.token_file.empty()) RETURN_IF_ERROR(DigestOfFile(caller.token_file));
  }
  RETURN_IF_ERROR(CheckNamedAuditKey(boundary.audit));
  RETURN_IF_ERROR(CheckExtraRoots(boundary.egress));
  RETURN_IF_ERROR(SpanExporter::Check(config.telemetry.tracing));
  std::vector<std::string> unchecked;
  RETURN_IF_ERROR(CheckSecretValues(boundary.secrets, unchecked));
  RETURN_IF_ERROR(CheckRegistryPasswords(config.storage.images, unchecked));
  return unchecked;
}

absl::Status CheckProfile(const Config& config, const Registry& registry) {
  if (config.profile != Profile::kProduction) return absl::OkStatus();
  const absl::StatusOr<const RegisteredBackend*> backend =
      registry.FindAvailable(config.policy.default_backend);
  absl::Status status =
      backend.ok() ? CheckDefaultsEnforced(config.policy, (*backend)->offer) : backend.status();
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("the production profile refuses to start: ", status.message()));
}

}  // namespace sandboxd
