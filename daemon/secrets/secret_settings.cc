#include "daemon/secrets/secret_settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/caller.h"

namespace sandboxd {
namespace {

// No message quotes what was written, which may be a value in the wrong place.
absl::Status ReadSource(ConfigTable& table, ConfiguredSecret& secret) {
  if (table.Has("value")) {
    return table.Invalid(
        "value", "a secret's value cannot stand in the config; use file, env or credential");
  }
  if (std::ranges::count(std::array{table.Has("file"), table.Has("env"), table.Has("credential")},
                         true) != 1) {
    return table.Invalid("", "needs exactly one of file, env and credential");
  }
  if (table.Has("file")) {
    ASSIGN_OR_RETURN(const std::filesystem::path file,
                     table.GetPath("file", "", std::filesystem::path()));
    secret.location = file.native();
    return absl::OkStatus();
  }
  if (table.Has("env")) {
    secret.source = SecretSource::kEnvironment;
    ASSIGN_OR_RETURN(secret.location, table.GetString("env", ""));
    if (IsMadeOf(secret.location, "_")) {
      return absl::OkStatus();
    }
    return table.Invalid("env", "must be a variable's name alone, such as \"GITHUB_TOKEN\"");
  }
  secret.source = SecretSource::kSystemdCredential;
  ASSIGN_OR_RETURN(secret.location, table.GetString("credential", ""));
  if (secret.location.empty() || absl::StrContains(secret.location, '/')) {
    return table.Invalid("credential",
                         "must be the name in the unit's LoadCredential=; for a path, use file");
  }
  return absl::OkStatus();
}

absl::StatusOr<SecretBinding> ReadBinding(ConfigTable& table, const std::string& name) {
  SecretBinding binding = {.name = name, .defined_in_config = true};
  ASSIGN_OR_RETURN(binding.hosts, table.GetStrings("hosts", {}));
  ASSIGN_OR_RETURN(const size_t scheme, table.GetChoice("scheme", 0, kSecretSchemeNames));
  binding.scheme = static_cast<SecretScheme>(scheme);
  ASSIGN_OR_RETURN(binding.username, table.GetString("username", ""));
  ASSIGN_OR_RETURN(binding.header, table.GetString("header", ""));
  ASSIGN_OR_RETURN(binding.variable, table.GetString("variable", ""));
  ASSIGN_OR_RETURN(binding.placeholder, table.GetString("placeholder", ""));
  return CompleteBinding(std::move(binding), [&](std::string_view field, std::string_view why) {
    return table.Invalid(field == "name" ? "" : field, why);
  });
}

}  // namespace

absl::StatusOr<SecretSettings> ReadSecretSettings(ConfigTable& top) {
  SecretSettings settings;
  ConfigTable& tables = top.Table("secrets");
  for (const std::string& name : tables.Keys()) {
    ConfigTable& table = tables.Table(name);
    ConfiguredSecret& secret = settings.secrets.emplace_back();
    RETURN_IF_ERROR(ReadSource(table, secret));
    ASSIGN_OR_RETURN(secret.binding, ReadBinding(table, name));
    ASSIGN_OR_RETURN(const std::vector<std::string> tenants,
                     table.GetStrings("tenants", {std::string(kDefaultTenant)}));
    for (const std::string& tenant : tenants) {
      if (tenant != kEveryTenant && absl::StrContains(tenant, '*')) {
        return table.Invalid("tenants", "must be whole names, or \"*\" for every tenant");
      }
      secret.tenants.insert(tenant);
    }
  }
  return settings;
}

}  // namespace sandboxd
