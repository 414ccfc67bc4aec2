#ifndef BACKENDS_HOSTED_CONFIG_H_
#define BACKENDS_HOSTED_CONFIG_H_

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/traits.h"
#include "backends/http/messages.h"
#include "daemon/core/backend.h"
#include "daemon/core/secret.h"
#include "daemon/core/settings.h"

namespace sandboxd::hosted {

// What every provider's table of the config has. docs/providers.md says what the keys mean.
//
// A bad value is an error, and stops the daemon. One that is missing only makes the backend
// unavailable: it is noted in `missing`, and the provider is never called.
struct Config {
  static absl::StatusOr<Config> Read(Settings& table, Traits traits);

  // The credential in the file that NAME_file names, the variable that NAME_env names, or the
  // systemd credential NAME_credential; or else in the first of `variables` that is set. Call it
  // "api_key" where there is only one. Empty if there is none.
  absl::StatusOr<Secret> RequireKey(Settings& table, std::string_view name,
                                    const std::vector<std::string>& variables);
  absl::StatusOr<Secret> OptionalKey(Settings& table, std::string_view name,
                                     const std::vector<std::string>& variables);

  // The text of `key`, or else of the first of `variables` that is set. Empty if there is none.
  absl::StatusOr<std::string> RequireText(Settings& table, std::string_view key,
                                          const std::vector<std::string>& variables);
  static absl::StatusOr<std::string> OptionalText(Settings& table, std::string_view key,
                                                  const std::vector<std::string>& variables,
                                                  std::string fallback = "");

  // Whether a URL from a reply may be given credentials: it has the scheme and host of `url`, or
  // uses TLS and lies beneath one of `domains`. "ws" counts as "http".
  absl::Status CheckTrusted(std::string_view url) const;

  // A provider's words, made fit for a message: without any key that was read here, short and
  // printable.
  std::string Scrub(std::string_view text) const;

  Traits traits;  // With the config's values. An adapter may adjust them as it configures.
  http::Endpoint endpoint;                                      // `url`, `proxy` and `ca_file`.
  std::chrono::nanoseconds timeout = std::chrono::seconds(60);  // Of one call.
  std::chrono::nanoseconds create_timeout = std::chrono::minutes(5);  // Of a whole create.
  bool provider_firewall = false;
  std::vector<Secret> keys;
  std::vector<BackendCheck> missing;
};

// Such as "Bearer KEY", for a header.
Secret Prefixed(std::string_view prefix, const Secret& key);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_CONFIG_H_
