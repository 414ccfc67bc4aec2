#include "daemon/egress/rules/named_files.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/credential_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"

namespace sandboxd {
namespace {

constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
constexpr size_t kMaxRootsBytes = size_t{512} << 10U;
constexpr size_t kMaxCredentialsBytes = 4096;

absl::Status Invalid(std::string_view source, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(source, " ", why));
}

absl::StatusOr<Secret> ParseCredentials(std::string_view text, std::string_view source) {
  text = WithoutByteOrderMark(text);
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (!absl::StrContains(text, ':') || std::ranges::any_of(text, absl::ascii_iscntrl)) {
    return Invalid(source, "must hold USER:PASSWORD on one line");
  }
  if (text.starts_with(' ') || text.ends_with(' ')) {
    return Invalid(source, "has a space before or after USER:PASSWORD; remove it");
  }
  return Secret(text);
}

bool IsBase64(char c) { return absl::ascii_isalnum(c) || c == '+' || c == '/' || c == '='; }

}  // namespace

absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file, "the PEM file", kMaxRootsBytes));
  const std::string name = Quoted(file.native());
  std::string certificates;
  bool inside = false;
  for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || (!inside && line != kBegin)) continue;
    if (inside && line != kEnd && !std::ranges::all_of(line, IsBase64)) {
      return Invalid(name, "has a certificate with a line that is not Base64");
    }
    inside = line != kEnd;
    absl::StrAppend(&certificates, line, "\n");
  }
  if (inside) return Invalid(name, "ends inside a certificate");
  if (certificates.empty()) {
    return Invalid(name,
                   "has no PEM certificate; convert a DER file with `openssl x509 -inform der`");
  }
  return certificates;
}

absl::StatusOr<Secret> ReadCredentialsFile(const std::filesystem::path& file) {
  RETURN_IF_ERROR(CheckOutOfSandboxesSight(file));
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file, "the file", kMaxCredentialsBytes));
  return ParseCredentials(text, Quoted(file.native()));
}

absl::StatusOr<Secret> ReadCredentialsVariable(const std::string& name) {
  // What is no name may be the credentials, put here by mistake.
  if (!std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return absl::InvalidArgumentError("must be the name of a variable, with no $");
  }
  const std::string source = "the variable " + name;
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr) return Invalid(source, "is not set in the daemon's environment");
  return ParseCredentials(value, source);
}

}  // namespace sandboxd
