#include "clients/cpp/credentials.h"

#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "clients/cpp/variable.h"

namespace sandboxd::client {
namespace {

constexpr size_t kMaxTokenBytes = 4096;

// The characters of RFC 6750. `=` may only pad the end, so NAME=VALUE is no token.
bool IsToken(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('=') + 1);
  return IsMadeOf(text, "-._~+/", kMaxTokenBytes);
}

absl::StatusOr<std::string> CleanToken(std::string_view text, std::string_view source) {
  text = absl::StripAsciiWhitespace(text);
  if (IsToken(text)) return std::string(text);
  return absl::InvalidArgumentError(
      absl::StrCat(source, text.empty() ? " is empty" : " has characters that no token has",
                   "; it must hold just the line that `sandboxctl token create` printed"));
}

}  // namespace

Credentials Credentials::FromEnvironment() {
  return {.token = Variable("SANDBOXD_TOKEN"),
          .tls_ca_file = Variable("SANDBOXD_TLS_CA"),
          .tls_cert_file = Variable("SANDBOXD_TLS_CERT"),
          .tls_key_file = Variable("SANDBOXD_TLS_KEY")};
}

absl::StatusOr<std::string> ReadToken(const Credentials& credentials) {
  if (!credentials.token_file.empty()) {
    ASSIGN_OR_RETURN(const std::string text,
                     ReadTextFile(credentials.token_file, "the token file", kMaxTokenBytes));
    return CleanToken(text, "the token file " + Quoted(credentials.token_file));
  }
  if (credentials.token.empty()) return "";
  const bool inherited = credentials.token == Variable("SANDBOXD_TOKEN");
  return CleanToken(credentials.token, inherited ? "SANDBOXD_TOKEN" : "the token");
}

}  // namespace sandboxd::client
