#include "backends/linux/launcher/user_namespace.h"

#include <sched.h>
#include <unistd.h>

#include <cstdint>

#include "backends/system/files.h"

namespace sandboxd {

Result<> MapSingleId(const std::string& process, uid_t uid, gid_t gid) {
  const std::string proc = "/proc/" + process;
  const auto map = [](uint32_t id) {
    return std::to_string(kSandboxUserId) + ' ' + std::to_string(id) + " 1";
  };
  // The kernel refuses an unprivileged group map while setgroups is allowed.
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, proc + "/setgroups", "deny"));
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, proc + "/uid_map", map(uid)));
  return WriteControlFile(AT_FDCWD, proc + "/gid_map", map(gid));
}

Result<> TakeChargeOfFiles(IdMode mode) {
  if (mode == IdMode::kRoot) return Ok();
  if (mode == IdMode::kSubordinate) {
    return Checked(setns(kLauncherUserNamespaceFd, CLONE_NEWUSER),
                   "enter the namespace of the subordinate ids");
  }
  const uid_t uid = geteuid();
  const gid_t gid = getegid();
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWUSER), "make a user namespace"));
  return MapSingleId("self", uid, gid);
}

}  // namespace sandboxd
