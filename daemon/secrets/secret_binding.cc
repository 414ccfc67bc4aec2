#include "daemon/secrets/secret_binding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/secrets/secret_hosts.h"

namespace sandboxd {
namespace {

using Invalid = absl::FunctionRef<absl::Status(std::string_view field, std::string_view why)>;

constexpr size_t kMaxNameBytes = 63;
constexpr size_t kMaxFieldBytes = 256;

// They frame, route or encode a message, or end at the first proxy.
constexpr auto kReservedHeaders = std::to_array<std::string_view>(
    {"accept-encoding", "connection", "expect", "forwarded", "host", "http2-settings", "if-range",
     "keep-alive", "max-forwards", "range", "te", "trailer", "transfer-encoding", "upgrade", "via",
     "x-forwarded-host"});
constexpr auto kReservedHeaderPrefixes =
    std::to_array<std::string_view>({"content-", "proxy-", "sec-websocket-"});

// A sandbox needs these to run programs and to reach the proxy.
constexpr auto kReservedVariables = std::to_array<std::string_view>(
    {"ALL_PROXY", "HOME", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "PATH", "SSL_CERT_FILE"});

absl::Status CheckHeader(std::string_view header, Invalid invalid) {
  if (!IsMadeOf(header, "-_.", kMaxFieldBytes)) {
    return invalid("header", "must be a header's name alone, such as \"x-api-key\"");
  }
  const std::string name = absl::AsciiStrToLower(header);
  if (std::ranges::count(kReservedHeaders, name) != 0 ||
      std::ranges::any_of(kReservedHeaderPrefixes,
                          [&](std::string_view prefix) { return name.starts_with(prefix); })) {
    return invalid("header", Quoted(header) +
                                 " decides how a request is framed or routed, and cannot carry a "
                                 "secret");
  }
  return absl::OkStatus();
}

absl::Status CompleteScheme(SecretBinding& binding, Invalid invalid) {
  using enum SecretScheme;
  if (binding.scheme > kHeader) return invalid("scheme", "must be bearer, basic or header");
  if (binding.scheme == kUnspecified) {
    binding.scheme = !binding.header.empty()     ? kHeader
                     : !binding.username.empty() ? kBasic
                                                 : kBearer;
  }
  if (binding.scheme != kBasic && !binding.username.empty()) {
    return invalid("username", "is only for the scheme basic");
  }
  if (binding.scheme == kHeader) return CheckHeader(binding.header, invalid);
  if (!binding.header.empty()) return invalid("header", "is only for the scheme header");
  if (binding.scheme != kBasic) return absl::OkStatus();
  if (binding.username.empty()) binding.username = "x-access-token";
  if (binding.username.size() > kMaxFieldBytes || absl::StrContains(binding.username, ':') ||
      Printable(binding.username) != binding.username) {
    return invalid("username", absl::StrCat("must be up to ", kMaxFieldBytes,
                                            " bytes of printable text, without a colon"));
  }
  return absl::OkStatus();
}

absl::Status CompleteVariable(SecretBinding& binding, Invalid invalid) {
  std::string& variable = binding.variable;
  if (variable.empty()) {
    variable = absl::StrReplaceAll(absl::AsciiStrToUpper(binding.name), {{"-", "_"}});
  }
  if (!IsMadeOf(variable, "_", kMaxFieldBytes) || absl::ascii_isdigit(variable.front())) {
    return invalid("variable", "must be letters, digits or `_`, and not start with a digit");
  }
  if (std::ranges::count(kReservedVariables, absl::AsciiStrToUpper(variable)) != 0) {
    return invalid("variable", "a sandbox needs " + variable + " for itself; name another");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SecretBinding> CompleteBinding(SecretBinding binding) {
  return CompleteBinding(std::move(binding), [](std::string_view field, std::string_view why) {
    return Error(Reason::kInvalidArgument, "secret.", field, ": ", why);
  });
}

absl::StatusOr<SecretBinding> CompleteBinding(SecretBinding binding, Invalid invalid) {
  if (!IsMadeOf(binding.name, "_-", kMaxNameBytes) || !absl::ascii_isalpha(binding.name.front())) {
    return invalid("name", absl::StrCat("a secret's name must be up to ", kMaxNameBytes,
                                        " letters, digits, `_` or `-`, and start with a letter"));
  }
  if (const auto hosts = ParseSecretHosts(binding.hosts); !hosts.ok()) {
    return invalid("hosts", hosts.status().message());
  }
  RETURN_IF_ERROR(CompleteScheme(binding, invalid));
  RETURN_IF_ERROR(CompleteVariable(binding, invalid));
  if (binding.placeholder.empty()) binding.placeholder = "sandboxd-secret-" + binding.name;
  // It lands in headers, JSON and HTML as it is.
  if (!IsMadeOf(binding.placeholder, "-_.:/+=~@", kMaxFieldBytes)) {
    return invalid("placeholder", absl::StrCat("must be up to ", kMaxFieldBytes,
                                               " letters, digits or any of -_.:/+=~@"));
  }
  return binding;
}

}  // namespace sandboxd
