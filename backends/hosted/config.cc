#include "backends/hosted/config.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backends/http/client.h"
#include "backends/http/origin.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/secret_value.h"

namespace sandboxd::hosted {
namespace {

bool IsBeneath(const std::string& host, const std::vector<std::string>& domains) {
  return std::ranges::any_of(domains, [&](const std::string& domain) {
    return host == domain || host.ends_with("." + domain);
  });
}

bool IsLoopback(const std::string& host) {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

// Null if none is set to anything.
const std::string* FirstSet(const std::vector<std::string>& variables) {
  const auto found = std::ranges::find_if(variables, [](const std::string& name) {
    const char* const value = std::getenv(name.c_str());
    return value != nullptr && *value != '\0';
  });
  return found == variables.end() ? nullptr : &*found;
}

BackendCheck MissingValue(std::string_view name, std::string_view key,
                          const std::vector<std::string>& variables) {
  std::string remedy = absl::StrCat("set `", key, "` in its table of the config");
  if (!variables.empty()) {
    absl::StrAppend(&remedy, ", or ", absl::StrJoin(variables, " or "),
                    " in the daemon's environment");
  }
  return {std::string(name), CheckStatus::kFailed, absl::StrCat("it has no ", name),
          remedy + ", and restart the daemon"};
}

absl::Status ReadServer(Settings& table, Config& config) {
  Traits& traits = config.traits;
  const std::string usual_host = http::OriginOf(traits.url).host;
  ASSIGN_OR_RETURN(traits.url,
                   Config::OptionalText(table, "url", traits.url_variables, traits.url));
  const http::Origin origin = http::OriginOf(traits.url);
  // A provider's API need not lie in the domains of its sandboxes.
  if (origin.host != usual_host && !IsBeneath(origin.host, traits.domains)) traits.domains.clear();
  ASSIGN_OR_RETURN(traits.domains, table.GetStrings("domains", traits.domains));
  for (std::string& domain : traits.domains) {
    absl::AsciiStrToLower(&domain);
    if (!IsMadeOf(domain, "-.") || domain.starts_with('.') || !absl::StrContains(domain, '.')) {
      return table.Invalid("domains", "must be names such as \"example.com\", with no `*`");
    }
  }
  config.endpoint.url = traits.url;
  ASSIGN_OR_RETURN(config.endpoint.proxy, table.GetString("proxy", ""));
  ASSIGN_OR_RETURN(const auto ca_file, table.GetPath("ca_file", "", std::filesystem::path()));
  if (!ca_file.empty()) {
    const absl::StatusOr<std::string> roots = ReadPemFile(ca_file, "the file", "CERTIFICATE");
    if (!roots.ok()) return table.Invalid("ca_file", roots.status().message());
    config.endpoint.roots = *roots;
  }
  if (traits.url.empty()) {
    config.missing.push_back(MissingValue("url", "url", traits.url_variables));
    return absl::OkStatus();
  }
  const std::string* const variable = table.Has("url") ? nullptr : FirstSet(traits.url_variables);
  const std::string source = variable == nullptr ? "" : absl::StrCat("(from ", *variable, ") ");
  if (const absl::Status usable = http::Client::For(config.endpoint).status(); !usable.ok()) {
    return table.Invalid("url", absl::StrCat(source, "cannot be used: ", usable.message()));
  }
  if (origin.uses_tls || IsLoopback(origin.host)) return absl::OkStatus();
  return table.Invalid("url",
                       source + "must be https:// unless it is on loopback: it gets the key");
}

absl::Status ReadSpan(Settings& table, std::string_view key, std::chrono::hours most,
                      std::chrono::nanoseconds& span) {
  ASSIGN_OR_RETURN(span, table.GetDuration(key, span));
  if (span >= std::chrono::seconds(1) && span <= most) return absl::OkStatus();
  return table.Invalid(key, absl::StrCat("must be from 1s to ", most.count(), "h"));
}

// No message quotes what was written, which may be a key in the wrong place.
absl::StatusOr<Secret> FindKey(Settings& table, const std::string& name,
                               std::vector<std::string> variables) {
  const std::string file_key = name + "_file";
  const std::string env_key = name + "_env";
  const std::string credential_key = name + "_credential";
  const std::string sources = absl::StrCat(file_key, ", ", env_key, " and ", credential_key);
  if (table.Has(name)) {
    return table.Invalid(name, "a key cannot stand in the config; use one of " + sources);
  }
  const std::vector<bool> given = {table.Has(file_key), table.Has(env_key),
                                   table.Has(credential_key)};
  if (std::ranges::count(given, true) > 1) return table.Invalid("", "takes only one of " + sources);
  ASSIGN_OR_RETURN(auto file, table.GetPath(file_key, "", std::filesystem::path()));
  if (table.Has(credential_key)) {
    ASSIGN_OR_RETURN(const std::string credential, table.GetString(credential_key, ""));
    const char* const folder = std::getenv("CREDENTIALS_DIRECTORY");
    if (!IsMadeOf(credential, "-_.") || folder == nullptr) {
      return table.Invalid(credential_key, "must be the name in the unit's LoadCredential=");
    }
    file = std::filesystem::path(folder) / credential;
  }
  if (!file.empty()) {
    absl::StatusOr<Secret> key = ReadValueFile(file);
    if (key.ok()) return key;
    return table.Invalid(table.Has(file_key) ? file_key : credential_key, key.status().message());
  }
  if (table.Has(env_key)) {
    variables.resize(1);
    ASSIGN_OR_RETURN(variables[0], table.GetString(env_key, ""));
    if (!IsMadeOf(variables[0], "_")) return table.Invalid(env_key, "must be a variable's name");
  }
  const std::string* const variable = FirstSet(variables);
  if (variable == nullptr) return Secret();
  absl::StatusOr<Secret> key = CleanValue(Secret(std::getenv(variable->c_str())));
  if (key.ok()) return key;
  return table.Invalid("", absl::StrCat(*variable, ": ", key.status().message()));
}

}  // namespace

absl::StatusOr<Config> Config::Read(Settings& table, Traits traits) {
  constexpr std::chrono::hours kHour{1};
  Config config = {.traits = std::move(traits)};
  RETURN_IF_ERROR(ReadServer(table, config));
  RETURN_IF_ERROR(ReadSpan(table, "timeout", kHour, config.timeout));
  RETURN_IF_ERROR(ReadSpan(table, "create_timeout", kHour, config.create_timeout));
  Traits& own = config.traits;
  if (own.expiry != Expiry::kNone) {
    std::chrono::nanoseconds lifetime = own.max_lifetime;
    RETURN_IF_ERROR(ReadSpan(table, "max_lifetime", 24 * 365 * kHour, lifetime));
    own.max_lifetime = std::chrono::floor<std::chrono::seconds>(lifetime);
  }
  if (own.has_firewall) {
    ASSIGN_OR_RETURN(config.provider_firewall, table.GetBool("provider_firewall", true));
  }
  ASSIGN_OR_RETURN(own.workspace, table.GetString("workspace", own.workspace));
  if (!own.workspace.starts_with('/') || own.workspace.size() > 256 ||
      !IsMadeOf(own.workspace, "/-_.")) {
    return table.Invalid("workspace",
                         "must be an absolute path of letters, digits, `-`, `_` or `.`");
  }
  ASSIGN_OR_RETURN(own.user, table.GetString("user", own.user));
  if (!IsMadeOf(own.user, "-_.:")) return table.Invalid("user", "must be a user's name or number");
  return config;
}

absl::StatusOr<Secret> Config::RequireKey(Settings& table, std::string_view name,
                                          const std::vector<std::string>& variables) {
  ASSIGN_OR_RETURN(Secret key, OptionalKey(table, name, variables));
  if (!key.empty()) return key;
  BackendCheck& check =
      missing.emplace_back(MissingValue(name, absl::StrCat(name, "_file"), variables));
  if (table.Has(absl::StrCat(name, "_env"))) {
    check.remedy = absl::StrCat("start the daemon with the variable that `", name, "_env` names");
  }
  return key;
}

absl::StatusOr<Secret> Config::OptionalKey(Settings& table, std::string_view name,
                                           const std::vector<std::string>& variables) {
  ASSIGN_OR_RETURN(Secret key, FindKey(table, std::string(name), variables));
  if (!key.empty()) keys.push_back(key);
  return key;
}

absl::StatusOr<std::string> Config::RequireText(Settings& table, std::string_view key,
                                                const std::vector<std::string>& variables) {
  ASSIGN_OR_RETURN(std::string text, OptionalText(table, key, variables));
  if (text.empty()) missing.push_back(MissingValue(key, key, variables));
  return text;
}

absl::StatusOr<std::string> Config::OptionalText(Settings& table, std::string_view key,
                                                 const std::vector<std::string>& variables,
                                                 std::string fallback) {
  if (const std::string* const variable = FirstSet(variables)) {
    fallback = absl::StripAsciiWhitespace(std::getenv(variable->c_str()));
  }
  ASSIGN_OR_RETURN(std::string text, table.GetString(key, std::move(fallback)));
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) {
    return table.Invalid(key, "must hold no line break or other control character");
  }
  return text;
}

absl::Status Config::CheckTrusted(std::string_view url) const {
  const http::Origin named = http::OriginOf(url);
  const http::Origin own = http::OriginOf(endpoint.url);
  if (!named.host.empty() && ((named.host == own.host && named.uses_tls == own.uses_tls) ||
                              (named.uses_tls && IsBeneath(named.host, traits.domains)))) {
    return absl::OkStatus();
  }
  return Error(Reason::kBackendFailed, traits.title, " named the server ", Quoted(named.host),
               named.uses_tls ? "" : " without TLS",
               ", which gets no credentials; if it is the provider's, add it to `domains`");
}

std::string Config::Scrub(std::string_view text) const {
  constexpr size_t kMaxBytes = 512;
  std::string clean(absl::StripAsciiWhitespace(text));
  for (const Secret& key : keys) {
    std::string_view value = SecretAccess::Reveal(key);
    absl::ConsumePrefix(&value, "Bearer ");
    if (value.empty()) continue;
    absl::StrReplaceAll({{value, "[key]"}, {http::Escape(value), "[key]"}}, &clean);
  }
  return Printable(clean.substr(0, kMaxBytes)) + (clean.size() > kMaxBytes ? "..." : "");
}

Secret Prefixed(std::string_view prefix, const Secret& key) {
  return Secret(absl::StrCat(prefix, SecretAccess::Reveal(key)));
}

}  // namespace sandboxd::hosted
