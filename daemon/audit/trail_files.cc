#include "daemon/audit/trail_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <ranges>
#include <string_view>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/audit/chain.h"
#include "daemon/audit/trail_cursor.h"
#include "daemon/secrets/private_file.h"

namespace sandboxd {
namespace {

constexpr std::string_view kPrefix = "audit-";
constexpr std::string_view kSuffix = ".jsonl";

absl::StatusOr<bool> FollowedFullFile(const std::filesystem::path& dir, ChainKey& key,
                                      uint64_t file) {
  constexpr uint64_t kLongestOpening = 1024;
  TrailCursor cursor(dir, {file}, file);
  ASSIGN_OR_RETURN(const auto line, cursor.Next({.file = file, .offset = kLongestOpening}));
  if (!line) return false;
  const std::optional<ProvenRecord> record = Prove(key, line->text);
  return record && record->link.sequence == file && record->opening == Opening::kFull;
}

}  // namespace

AuditSettings WithUsualPaths(AuditSettings settings, const std::filesystem::path& state_dir) {
  if (settings.dir.empty()) settings.dir = state_dir / "audit";
  if (settings.head_file.empty()) settings.head_file = state_dir / "audit.head";
  if (settings.key_file.empty()) settings.key_file = state_dir / "audit.key";
  return settings;
}

std::string TrailFileName(uint64_t file) {
  return absl::StrCat(kPrefix, absl::Dec(file, absl::kZeroPad20), kSuffix);
}

absl::StatusOr<std::vector<uint64_t>> ListTrailFiles(const std::filesystem::path& dir) {
  std::vector<uint64_t> files;
  std::error_code error;
  std::filesystem::directory_iterator entry(dir, error);
  if (error == std::errc::no_such_file_or_directory) return files;
  for (; !error && entry != std::default_sentinel; entry.increment(error)) {
    const std::string name = entry->path().filename();
    uint64_t file = 0;
    std::error_code gone;
    if (absl::SimpleAtoi(absl::StripSuffix(absl::StripPrefix(name, kPrefix), kSuffix), &file) &&
        name == TrailFileName(file) && entry->is_regular_file(gone)) {
      files.push_back(file);
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "list " + Quoted(dir.native(), PATH_MAX));
  std::ranges::sort(files);
  return files;
}

uint64_t FileWith(const std::vector<uint64_t>& files, uint64_t sequence) {
  const auto after = std::ranges::upper_bound(files, sequence);
  return after == files.begin() ? 0 : *(after - 1);
}

absl::Status SyncTrailFiles(const std::filesystem::path& dir, uint64_t synced) {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(dir));
  const uint64_t oldest = FileWith(files, synced);
  for (const uint64_t file : files) {
    if (file < oldest) continue;
    const absl::Status status = SyncToDisk(dir / TrailFileName(file));
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return !files.empty() && files.back() >= synced ? SyncToDisk(dir) : absl::OkStatus();
}

absl::StatusOr<std::optional<uint64_t>> OldestFileToKeep(const std::filesystem::path& dir,
                                                         ChainKey& key, uint64_t newest,
                                                         uint32_t max_files) {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(dir));
  if (files.size() <= max_files) return std::nullopt;
  for (const uint64_t file : std::views::reverse(files)) {
    if (file > newest) continue;
    ASSIGN_OR_RETURN(const bool counts, FollowedFullFile(dir, key, file));
    if (counts && --max_files == 0) return file;
  }
  return std::nullopt;
}

absl::Status RemoveTrailFilesBefore(const std::filesystem::path& dir, uint64_t first) {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(dir));
  for (const uint64_t file : files) {
    if (file >= first) break;
    const std::filesystem::path path = dir / TrailFileName(file);
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return FileError("remove", path);
  }
  return absl::OkStatus();
}

}  // namespace sandboxd
