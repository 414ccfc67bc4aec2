#include "clients/cli/text_argument.h"

#include <unistd.h>

#include <cstddef>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {

absl::StatusOr<std::string> ReadTextArgument(const std::string& given, std::string_view what,
                                             const std::stop_token& stop) {
  constexpr size_t kMaxBytes = size_t{1} << 20U;
  std::string bytes = given == "-" ? "" : given;
  std::vector<char> buffer(64 << 10);
  while (given == "-" && bytes.size() <= kMaxBytes) {
    ASSIGN_OR_RETURN(const std::string_view piece, ReadSome(STDIN_FILENO, buffer, stop));
    if (piece.empty()) break;
    bytes += piece;
  }
  ASSIGN_OR_RETURN(std::string text, AsText(bytes, what, kMaxBytes));
  if (IsUtf8(text)) return text;
  return absl::InvalidArgumentError(absl::StrCat(what, " is not UTF-8; save it as that"));
}

}  // namespace sandboxd::cli
