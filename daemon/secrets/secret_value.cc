#include "daemon/secrets/secret_value.h"

#include <algorithm>
#include <climits>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/private_file.h"

namespace sandboxd {

absl::StatusOr<Secret> CleanValue(const Secret& written) {
  const auto invalid = [](const auto&... why) {
    return Error(Reason::kInvalidArgument, "the value ", why...);
  };
  std::string_view value = SecretAccess::Reveal(written);
  if (StartsAsUtf16(value)) {
    return invalid("is UTF-16, or not text at all; save it as UTF-8");
  }
  value = absl::StripAsciiWhitespace(WithoutByteOrderMark(value));
  if (value.empty()) return invalid("is empty");
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    return invalid("has more than one line; give the secret alone");
  }
  if (!std::ranges::all_of(value, absl::ascii_isprint)) {
    return invalid("has a character that is not printable ASCII");
  }
  if (value.size() < kMinSecretBytes || value.size() > kMaxSecretBytes) {
    return invalid("must have from ", kMinSecretBytes, " to ", kMaxSecretBytes, " characters");
  }
  return Secret(value);
}

absl::StatusOr<Secret> ReadValueFile(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const Secret written, ReadPrivateFile(file, 2 * kMaxSecretBytes));
  absl::StatusOr<Secret> value = CleanValue(written);
  if (value.ok()) return value;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(file.native(), PATH_MAX), ": ", value.status().message()));
}

}  // namespace sandboxd
