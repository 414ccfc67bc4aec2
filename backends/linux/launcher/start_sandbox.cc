#include "backends/linux/launcher/start_sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "backends/linux/launcher/confine.h"
#include "backends/linux/launcher/mounts.h"
#include "backends/linux/launcher/network.h"
#include "backends/linux/launcher/user_namespace.h"
#include "backends/system/files.h"
#include "backends/system/linux_calls.h"

namespace sandboxd {
namespace {

constexpr std::string_view kMakeNamespaces = "make the sandbox's namespaces";

// When the host runs out of memory, sandboxes go before the daemon.
Result<> YieldToHostOnOom() {
  const Result<> raised = WriteControlFile(AT_FDCWD, "/proc/self/oom_score_adj", "500");
  return raised.FailedWith(EACCES) ? Ok() : raised;  // It is higher already.
}

Result<> PrepareDisk(IdMode mode, const SandboxPlan& plan) {
  RETURN_IF_ERROR(Checked(mkdir(kDiskFolder, 0700), "make", kDiskFolder));
  if (mode == IdMode::kSingle) return Ok();
  if (plan.mount_disk_image || !plan.host_mounts.empty()) RETURN_IF_ERROR(EnterPrivateMounts());
  if (plan.mount_disk_image) RETURN_IF_ERROR(MountImage(kDiskImage, kDiskFolder));
  RETURN_IF_ERROR(ApplyMounts(plan.host_mounts));
  return Checked(chown(kDiskFolder, plan.ids.first, plan.ids.first), "chown", kDiskFolder);
}

// By group, so that the daemon's user stays the owner and can remove what the guest makes.
Result<> Delegate(const std::string& path, gid_t group) {
  struct stat status = {};
  RETURN_IF_ERROR(Checked(stat(path.c_str(), &status), "stat", path));
  RETURN_IF_ERROR(Checked(chown(path.c_str(), -1, group), "chown", path));
  return Checked(chmod(path.c_str(), (status.st_mode & ALLPERMS) | S_IWGRP), "chmod", path);
}

// Becomes the sandbox's root, but keeps its capabilities until the clone. The kernel charges a user
// namespace's inotify watches, processes and the like to its maker, which must not be host root.
Result<> AdoptIds(const SandboxPlan& plan) {
  const uint32_t id = plan.ids.first;
  for (const std::string& path : plan.cgroups.delegated) RETURN_IF_ERROR(Delegate(path, id));
  RETURN_IF_ERROR(Checked(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep capabilities"));
  RETURN_IF_ERROR(Checked(setgroups(0, nullptr), "drop the supplementary groups"));
  RETURN_IF_ERROR(Checked(setresgid(id, id, id), "take the group id", std::to_string(id)));
  RETURN_IF_ERROR(Checked(setresuid(id, id, id), "take the user id", std::to_string(id)));
  // Or the child's id maps would belong to host root.
  return Checked(prctl(PR_SET_DUMPABLE, 1), "become dumpable");
}

// On v2 it returns the cgroup to clone into.
Result<UniqueFd> EnterCgroups(const CgroupPlan& cgroups) {
  if (cgroups.version == CgroupVersion::kV2) {
    return OpenAt(AT_FDCWD, cgroups.guest.at(0), O_RDONLY | O_DIRECTORY);
  }
  for (const std::string& path : cgroups.guest) {
    RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, path + "/tasks", "0"));
  }
  // Opened as the guest's user, since the kernel lets an opener move only its own processes.
  int target = kGuestFirstTasksFd;
  for (const std::string& path : cgroups.joined) {
    ASSIGN_OR_RETURN(const UniqueFd tasks, OpenAt(AT_FDCWD, path + "/tasks", O_WRONLY));
    RETURN_IF_ERROR(Checked(dup2(tasks.get(), target++), "hand over", path));
  }
  return UniqueFd();
}

Result<> MapIds(IdMode mode, const SandboxPlan& plan, const std::string& process) {
  if (mode == IdMode::kSingle) return MapSingleId(process, geteuid(), getegid());
  const std::string map =
      "0 " + std::to_string(plan.ids.first) + ' ' + std::to_string(plan.ids.count);
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, "/proc/" + process + "/uid_map", map));
  return WriteControlFile(AT_FDCWD, "/proc/" + process + "/gid_map", map);
}

// It makes these namespaces itself, so that they overlap the launcher's making of the network.
Result<> BecomeFirstProcess(IdMode mode, const SandboxPlan& plan, int launcher) {
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS), kMakeNamespaces));
  char mapped = 0;
  // Without the go-ahead, the launcher has said what went wrong.
  if (read(launcher, &mapped, 1) != 1) _exit(1);
  return ConfineAndBecomeGuest(mode, plan, launcher);
}

// It holds the launcher's stdout until its exec, so that the daemon learns of that, or of a
// failure.
[[noreturn]] void RunFirstProcess(IdMode mode, const SandboxPlan& plan, int launcher) {
  const int daemon = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, kLauncherUserNamespaceFd + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::fprintf(stderr, "%s\n", BecomeFirstProcess(mode, plan, launcher).status().message.c_str());
  static_cast<void>(WriteAll(daemon, {&kGuestNotStarted, 1}, "the daemon"));
  _exit(1);
}

}  // namespace

Result<> StartSandbox(IdMode mode, const SandboxPlan& plan) {
  RETURN_IF_ERROR(YieldToHostOnOom());
  if (mode != IdMode::kSingle) RETURN_IF_ERROR(TakeChargeOfFiles(mode));
  RETURN_IF_ERROR(PrepareDisk(mode, plan));
  if (mode != IdMode::kSingle) RETURN_IF_ERROR(AdoptIds(plan));
  ASSIGN_OR_RETURN(const UniqueFd cgroup, EnterCgroups(plan.cgroups));

  std::array<int, 2> ends{};
  RETURN_IF_ERROR(Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                          "make a socket pair"));
  UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  const pid_t first = Clone(CLONE_PARENT | CLONE_NEWUSER | CLONE_NEWPID, cgroup.get());
  RETURN_IF_ERROR(Checked(first, kMakeNamespaces));
  (first == 0 ? ours : theirs).Reset();
  if (first == 0) RunFirstProcess(mode, plan, theirs.get());

  // Printed even if the rest fails, since the daemon has to reap it.
  const std::string pid = std::to_string(first);
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, pid, "the guest's pid"));
  RETURN_IF_ERROR(MapIds(mode, plan, pid));
  RETURN_IF_ERROR(WriteAll(ours.get(), "!", "the go-ahead"));
  return MakeNetwork(first, ours.get());
}

}  // namespace sandboxd
