#include "daemon/store/state_format.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/secrets/private_file.h"
#include "daemon/store/schema.h"

namespace sandboxd {
namespace {

constexpr std::string_view kFormatPrefix = "sandboxd-state ";
constexpr std::string_view kRestoringMark = "sandboxd-state restoring\n";

// Fewer at the file's end, and none unless it is a regular file.
std::string BytesAt(const std::filesystem::path& file, uint64_t offset, size_t count) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return "";
  std::ifstream stream(file);
  std::string bytes(count, '\0');
  stream.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
  bytes.resize(stream.gcount());
  return bytes;
}

std::string MarkOf(const std::filesystem::path& folder) {
  return BytesAt(StateFormatFile(folder), 0, 64);
}

uint32_t BigEndianAt(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  for (const unsigned char byte : bytes.substr(offset, 4)) number = (number << 8U) | byte;
  return number;
}

// The highest user_version in the database and its log. SQLite would write to the log's index even
// to read it, so this follows https://www.sqlite.org/fileformat.html itself.
uint32_t PeekAtSchemaVersion(const std::filesystem::path& database) {
  constexpr size_t kHeader = 100;
  constexpr size_t kLogHeader = 32;
  constexpr size_t kFrameHeader = 24;
  const auto version_in = [](std::string_view page) {
    return page.size() == kHeader && page.substr(68, 4) == "sbxd" ? BigEndianAt(page, 60) : 0;
  };
  uint32_t version = version_in(BytesAt(database, 0, kHeader));
  const std::string log = database.native() + "-wal";
  const std::string head = BytesAt(log, 0, kLogHeader);
  if (head.size() < kLogHeader) return version;
  for (uint64_t offset = kLogHeader;; offset += kFrameHeader + BigEndianAt(head, 8)) {
    const std::string frame = BytesAt(log, offset, kFrameHeader + kHeader);
    // One with other salts is left from before a checkpoint.
    if (frame.size() < kFrameHeader || frame.substr(8, 8) != head.substr(16, 8)) return version;
    if (BigEndianAt(frame, 0) != 1) continue;
    version = std::max(version, version_in(frame.substr(kFrameHeader)));
  }
}

}  // namespace

absl::Status CheckStateFormat(const std::filesystem::path& folder) {
  const std::string named = "the state folder " + Quoted(folder.native(), PATH_MAX);
  const auto newer = [&](std::string_view what, size_t found, size_t known) {
    return absl::FailedPreconditionError(absl::StrCat(
        named, " was left as it is: a newer sandboxd wrote it (", what, " ", found,
        ", and this one knows up to ", known,
        "); upgrade sandboxd, restore a backup from this version, or choose another state folder"));
  };
  if (IsMarkedRestoring(folder)) {
    return absl::FailedPreconditionError(
        named + " holds a restore that has not finished; run `sandboxd --restore` again");
  }
  if (const std::string mark = MarkOf(folder); !mark.empty()) {
    std::string_view number = std::string_view(mark).substr(0, mark.find('\n'));
    size_t format = 0;
    if (!absl::ConsumePrefix(&number, kFormatPrefix) || !absl::SimpleAtoi(number, &format)) {
      return absl::FailedPreconditionError(absl::StrCat(
          named, " has a file `format` that this sandboxd cannot read; choose another folder"));
    }
    if (format > kStateFormat) return newer("format", format, kStateFormat);
  }
  const size_t schema = PeekAtSchemaVersion(folder / "state.db");
  if (schema <= AllMigrations().size()) return absl::OkStatus();
  return newer("schema version", schema, AllMigrations().size());
}

absl::Status MarkStateFormat(const std::filesystem::path& folder) {
  const std::string mark = absl::StrCat(kFormatPrefix, kStateFormat, "\n");
  if (MarkOf(folder) == mark) return absl::OkStatus();
  return WritePrivateFile(StateFormatFile(folder), mark, /*durable=*/true);
}

absl::Status MarkRestoring(const std::filesystem::path& folder) {
  return WritePrivateFile(StateFormatFile(folder), kRestoringMark, /*durable=*/true);
}

bool IsMarkedRestoring(const std::filesystem::path& folder) {
  return MarkOf(folder) == kRestoringMark;
}

std::filesystem::path StateFormatFile(const std::filesystem::path& folder) {
  return folder / "format";
}

}  // namespace sandboxd
