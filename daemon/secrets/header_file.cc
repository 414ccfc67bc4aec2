#include "daemon/secrets/header_file.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/private_file.h"

namespace sandboxd {

absl::StatusOr<std::vector<std::pair<std::string, Secret>>> ReadHeaderFile(
    const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const Secret contents, ReadPrivateFile(file, size_t{16} << 10U));
  const std::string_view text = WithoutByteOrderMark(SecretAccess::Reveal(contents));
  const auto fits_name = [](char each) {
    return absl::ascii_isalnum(each) || each == '-' || each == '_';
  };
  std::vector<std::pair<std::string, Secret>> headers;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    const bool is_ascii = std::ranges::all_of(
        line, [](char each) { return absl::ascii_isprint(each) || each == '\t'; });
    if (line.empty() || (line.starts_with('#') && line.find('\r') == std::string_view::npos)) {
      continue;
    }
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    const std::string_view name = absl::StripAsciiWhitespace(parts.first);
    const std::string_view value = absl::StripAsciiWhitespace(parts.second);
    if (!is_ascii || name.empty() || value.empty() || !std::ranges::all_of(name, fits_name)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", number, " of ", Quoted(file.native()),
          is_ascii ? " is not of the form `Name: value`"
                   : " has a character that is not printable ASCII; save the file as UTF-8, with "
                     "LF or CRLF at the ends of lines"));
    }
    headers.emplace_back(name, Secret(value));
  }
  if (!headers.empty()) return headers;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(file.native()), " holds no header"));
}

}  // namespace sandboxd
