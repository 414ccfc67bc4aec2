#include "daemon/service/mount_messages.h"

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/service/validation.h"
#include "daemon/storage/storage_settings.h"

namespace sandboxd {
namespace {

constexpr int kMaxMounts = 64;

// With no ".", "..", or slash too many.
absl::StatusOr<std::string> ReadAbsolutePath(const std::string& field, const std::string& path) {
  RETURN_IF_ERROR(CheckPath(field, path));
  if (!path.starts_with('/')) return InvalidField(field, "must be absolute, but is ", Quoted(path));
  std::string normal = std::filesystem::path(path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

absl::StatusOr<Mount> ReadMount(const std::string& field, const v1::Mount& message) {
  Mount mount = {.read_only = message.has_read_only() ? message.read_only() : !message.has_volume(),
                 .volume = message.volume()};
  ASSIGN_OR_RETURN(mount.path, ReadAbsolutePath(field + ".path", message.path()));
  for (const char* const own : {"/dev", "/proc", "/sys", "/run/trust"}) {
    if (LiesWithin(mount.path, own) || LiesWithin(own, mount.path)) {
      return InvalidField(field + ".path", "overlaps the sandbox's own ", own);
    }
  }
  if (message.has_volume()) {
    RETURN_IF_ERROR(CheckName(field + ".volume", mount.volume));
  } else if (message.has_host_path()) {
    ASSIGN_OR_RETURN(mount.host_path, ReadAbsolutePath(field + ".host_path", message.host_path()));
  } else {
    return InvalidField(field, "needs a volume or a host_path");
  }
  return mount;
}

}  // namespace

absl::StatusOr<std::vector<Mount>> ReadMounts(const v1::CreateSandboxRequest& request) {
  if (request.mounts_size() > kMaxMounts) return InvalidField("mounts", "may have ", kMaxMounts);
  std::vector<Mount> mounts;
  for (const v1::Mount& message : request.mounts()) {
    const std::string field = absl::StrCat("mounts[", mounts.size(), "]");
    ASSIGN_OR_RETURN(const Mount mount, ReadMount(field, message));
    for (const Mount& earlier : mounts) {
      if (LiesWithin(mount.path, earlier.path) || LiesWithin(earlier.path, mount.path)) {
        return InvalidField(field + ".path", "overlaps the mount at ", Quoted(earlier.path));
      }
    }
    mounts.push_back(mount);
  }
  return mounts;
}

void WriteMount(const Mount& mount, v1::Mount& message) {
  message.set_path(mount.path);
  message.set_read_only(mount.read_only);
  if (mount.volume.empty()) {
    message.set_host_path(mount.host_path);
  } else {
    message.set_volume(mount.volume);
  }
}

}  // namespace sandboxd
