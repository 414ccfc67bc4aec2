#include "base/text_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "base/units.h"

namespace sandboxd {
namespace {

// Not the code for errno, which may be UNAVAILABLE and so be taken for a missing daemon.
absl::Status CannotRead(int error, std::string_view what) {
  return absl::InvalidArgumentError(
      absl::ErrnoToStatus(error, absl::StrCat("cannot read ", what)).message());
}

}  // namespace

absl::StatusOr<std::string> AsText(std::string_view bytes, std::string_view what,
                                   size_t max_bytes) {
  if (bytes.size() > max_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(what, " is larger than ", FormatSize(max_bytes)));
  }
  if (StartsAsUtf16(bytes) || absl::StrContains(bytes, '\0')) {
    return absl::InvalidArgumentError(
        absl::StrCat(what, " is UTF-16 or binary; save it as UTF-8 text"));
  }
  // PEM files are often joined, and OpenSSL would silently pass over a block behind a later mark.
  return absl::StrReplaceAll(WithoutByteOrderMark(bytes), {{"\uFEFF-----BEGIN ", "-----BEGIN "}});
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path, std::string_view kind,
                                         size_t max_bytes) {
  const std::string what = absl::StrCat(kind, " ", Quoted(path));
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file.valid()) return CannotRead(errno, what);
  std::string bytes;
  std::array<char, 4096> buffer = {};
  while (bytes.size() <= max_bytes) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (count < 0) return CannotRead(errno, what);
    if (count == 0) break;
    bytes.append(buffer.data(), count);
  }
  return AsText(bytes, what, max_bytes);
}

absl::StatusOr<std::string> ReadPemFile(const std::string& path, std::string_view kind,
                                        std::string_view label) {
  absl::StatusOr<std::string> text = ReadTextFile(path, kind, kMaxPemBytes);
  if (!text.ok() || absl::StrContains(*text, absl::StrCat(label, "-----"))) return text;
  return absl::InvalidArgumentError(absl::StrCat(kind, " ", Quoted(path), " holds no ",
                                                 absl::AsciiStrToLower(label), " in PEM form"));
}

}  // namespace sandboxd
