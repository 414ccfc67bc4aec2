#include "daemon/config/config_text.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxBytes = size_t{64} << 10U;

absl::Status CheckEncoding(std::string_view text, std::string_view name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, ": the file is UTF-16, or not text at all; save it as UTF-8"));
  }
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!IsUtf8(line)) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, ":", number, ": the line is not UTF-8; save the file as UTF-8"));
    }
    if (absl::StripSuffix(line, "\r").find('\r') != std::string_view::npos) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, ":", number, ": a line ends with a lone CR; save the file with LF or CRLF"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& file) {
  const std::string action = absl::StrCat("read the config file ", Quoted(file.native()));
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, action);
  std::string text(kMaxBytes + 1, '\0');
  size_t size = 0;
  while (const ssize_t count = read(fd.get(), text.data() + size, text.size() - size)) {
    if (count < 0) return absl::ErrnoToStatus(errno, action);
    size += count;
  }
  if (size > kMaxBytes) return absl::InvalidArgumentError(action + ": it is larger than 64KiB");
  text.resize(size);
  if (absl::Status status = CheckEncoding(text, Printable(file.native())); !status.ok()) {
    return status;
  }
  return text;
}

}  // namespace sandboxd
