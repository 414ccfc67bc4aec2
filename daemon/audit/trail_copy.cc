#include "daemon/audit/trail_copy.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/status_macros.h"
#include "daemon/audit/chain_head.h"
#include "daemon/audit/chain_key.h"
#include "daemon/audit/trail_files.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/private_file.h"

namespace sandboxd {
namespace {

bool IsThere(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

std::string HeadTextIn(const std::filesystem::path& file) {
  const absl::StatusOr<Secret> head = ReadPrivateFile(file, kHeadBytes);
  return head.ok() ? std::string(SecretAccess::Reveal(*head)) : "";
}

// The config may put the trail on another file system.
absl::Status MoveTrailFile(const std::filesystem::path& from, const std::filesystem::path& to) {
  RETURN_IF_ERROR(MakePrivateFolder(to.parent_path(), /*durable=*/true));
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (error == std::errc::cross_device_link) std::filesystem::copy_file(from, to, error);
  errno = error.value();
  if (error) return FileError("write", to);
  RETURN_IF_ERROR(SyncToDisk(to));
  return SyncToDisk(to.parent_path());
}

}  // namespace

absl::Status CheckNamedAuditKey(const AuditSettings& settings) {
  if (!settings.enabled || settings.key_file.empty()) return absl::OkStatus();
  return ChainKey::Load(settings.key_file).status();
}

absl::StatusOr<TrailCopy> CopyTrail(const AuditSettings& settings,
                                    const std::filesystem::path& state_dir) {
  TrailCopy copy;
  if (!settings.enabled) return copy;
  const AuditSettings full = WithUsualPaths(settings, state_dir);
  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(full.dir));
  for (const uint64_t file : files) {
    const std::filesystem::path path = full.dir / TrailFileName(file);
    UniqueFd fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (!fd.valid() && errno == ENOENT)
      continue;  // It is before the head's start, and just pruned.
    struct stat info = {};
    if (!fd.valid() || fstat(fd.get(), &info) != 0) return FileError("open", path);
    copy.files.push_back(
        {"audit/" + TrailFileName(file), std::move(fd), static_cast<uint64_t>(info.st_size)});
  }
  copy.head = HeadTextIn(full.head_file);
  return copy;
}

absl::StatusOr<TrailAdoption> AdoptTrail(const std::filesystem::path& copy,
                                         const AuditSettings& settings,
                                         const std::filesystem::path& state_dir) {
  if (!settings.enabled) return TrailAdoption::kSwitchedOff;
  const AuditSettings from = WithUsualPaths({}, copy);
  const AuditSettings to = WithUsualPaths(settings, state_dir);
  // A trail that has survived needs this key too.
  if (settings.key_file.empty() && IsThere(from.key_file)) {
    RETURN_IF_ERROR(MoveTrailFile(from.key_file, to.key_file));
  }
  ASSIGN_OR_RETURN(const std::vector<uint64_t> survivors, ListTrailFiles(to.dir));
  if (!survivors.empty() || IsThere(to.head_file)) return TrailAdoption::kPlaceTaken;
  absl::StatusOr<ChainKey> key = ChainKey::Load(to.key_file);
  if (!key.ok() || !ParseHead(*key, HeadTextIn(from.head_file))) return TrailAdoption::kNoKey;

  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(from.dir));
  for (const uint64_t file : files) {
    RETURN_IF_ERROR(MoveTrailFile(from.dir / TrailFileName(file), to.dir / TrailFileName(file)));
  }
  RETURN_IF_ERROR(MoveTrailFile(from.head_file, to.head_file));
  std::error_code ignored;
  std::filesystem::remove_all(copy, ignored);
  return TrailAdoption::kAdopted;
}

}  // namespace sandboxd
