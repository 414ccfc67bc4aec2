#include "backends/linux/launcher/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/linux/launcher/mounts.h"
#include "backends/linux/launcher/network.h"
#include "backends/system/files.h"
#include "backends/system/linux_calls.h"

namespace sandboxd {
namespace {

// What the sandbox's root user keeps: enough to own files, switch users and install packages.
constexpr uint64_t kRootCapabilities =
    CapabilityBit(CAP_CHOWN) | CapabilityBit(CAP_DAC_OVERRIDE) | CapabilityBit(CAP_FOWNER) |
    CapabilityBit(CAP_FSETID) | CapabilityBit(CAP_KILL) | CapabilityBit(CAP_SETGID) |
    CapabilityBit(CAP_SETUID) | CapabilityBit(CAP_SETPCAP) | CapabilityBit(CAP_NET_BIND_SERVICE) |
    CapabilityBit(CAP_SYS_CHROOT);

Result<> NameHost() {
  constexpr std::string_view kName = "sandbox";
  RETURN_IF_ERROR(Checked(sethostname(kName.data(), kName.size()), "set the host name"));
  return Checked(setdomainname("", 0), "clear the domain name");
}

Result<> HandOverCgroup(const CgroupPlan& cgroups) {
  if (cgroups.commands.empty()) return Ok();
  ASSIGN_OR_RETURN(const UniqueFd commands, OpenAsOwnRoot(cgroups.commands));
  return Checked(dup2(commands.get(), kGuestCgroupFd), "hand over", cgroups.commands);
}

// What the daemon's user may do, such as real-time scheduling, is not for sandboxes.
Result<> LowerResourceLimits() {
  const std::array<std::pair<int, rlim_t>, 4> most = {{
      {RLIMIT_CORE, 1},  // Only this value also stops dumps that are piped to the host's handler.
      {RLIMIT_MEMLOCK, rlim_t{8} << 20U},
      {RLIMIT_NICE, 0},
      {RLIMIT_RTPRIO, 0},
  }};
  for (const auto& [resource, value] : most) {
    rlimit limit = {};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, value);
    RETURN_IF_ERROR(Checked(setrlimit(resource, &limit), "lower a resource limit"));
  }
  return Ok();
}

// The guest also keeps CAP_SYS_ADMIN, outside the bounding set, where no command can come by it.
// The filter leaves it little use but cgroup namespaces, and the kernel lets no process renice or
// pin one that holds a capability which it lacks.
constexpr uint64_t kGuestCapabilities = CapabilityBit(CAP_SYS_ADMIN);

Result<> HoldOnly(uint64_t capabilities) {
  return Checked(SetCapabilities(capabilities | kGuestCapabilities, kGuestCapabilities),
                 "drop capabilities");
}

// Decides what is left after an exec. Until HoldOnly, this process can still set up its network.
Result<> BoundCapabilities(uint64_t bounding) {
  RETURN_IF_ERROR(HoldOnly(bounding | CapabilityBit(CAP_SETPCAP) | CapabilityBit(CAP_NET_ADMIN)));
  RETURN_IF_ERROR(Checked(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0),
                          "keep the guest's capability"));
  for (int capability = 0; capability < 64; ++capability) {
    if ((bounding & CapabilityBit(capability)) != 0) continue;
    const Result<> dropped = Checked(prctl(PR_CAPBSET_DROP, capability), "drop a capability");
    if (dropped.FailedWith(EINVAL)) break;  // The kernel has no more.
    RETURN_IF_ERROR(dropped);
  }
  return Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

Result<> EnterRoot(const SandboxPlan& plan) {
  RETURN_IF_ERROR(ApplyMounts(plan.covers));
  RETURN_IF_ERROR(PivotInto(plan.new_root));
  return LowerResourceLimits();
}

// The settings belong to the sandbox's own namespaces. The host's /proc would also reach them, but
// would keep an entry for each network, all in one chain that every later lookup walks.
Result<> Confine(IdMode mode, const SandboxPlan& plan, int launcher) {
  ASSIGN_OR_RETURN(const UniqueFd settings,
                   OpenAt(AT_FDCWD, plan.new_root + "/proc/sys", O_PATH | O_DIRECTORY));
  RETURN_IF_ERROR(WriteControlFile(settings.get(), "user/max_user_namespaces", "0"));
  RETURN_IF_ERROR(EnterRoot(plan));
  const uint64_t bounding = mode == IdMode::kSingle ? 0 : kRootCapabilities;
  RETURN_IF_ERROR(BoundCapabilities(bounding));
  RETURN_IF_ERROR(JoinNetwork(launcher));
  RETURN_IF_ERROR(WriteControlFile(settings.get(), "net/ipv4/ip_unprivileged_port_start", "0"));
  return HoldOnly(bounding);
}

Result<> InstallFilter(const std::string& encoded) {
  std::vector<sock_filter> instructions(encoded.size() / sizeof(sock_filter));
  std::memcpy(instructions.data(), encoded.data(), instructions.size() * sizeof(sock_filter));
  const sock_fprog filter = {static_cast<uint16_t>(instructions.size()), instructions.data()};
  return Checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "install the seccomp filter");
}

Result<> ExecuteGuest(const CgroupPlan& cgroups) {
  constexpr int kCloseOnExec = 1 << 2;  // CLOSE_RANGE_CLOEXEC
  RETURN_IF_ERROR(
      Checked(close_range(kGuestFirstTasksFd + cgroups.joined.size(), ~0U, kCloseOnExec),
              "close the launcher's descriptors"));
  std::string name = "sandboxd-guest";
  const std::array<char*, 2> argv = {name.data(), nullptr};
  return Checked(fexecve(kLauncherGuestProgramFd, argv.data(), &argv[1]), "execute the guest");
}

// It keeps its capabilities over the sandbox's ids, which it needs for namespaces of its own.
Result<> ExecuteKernel(const SandboxPlan& plan, int launcher) {
  RETURN_IF_ERROR(EnterRoot(plan));
  RETURN_IF_ERROR(Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs"));
  RETURN_IF_ERROR(JoinNetwork(launcher));
  RETURN_IF_ERROR(Checked(dup2(kGuestConfigFd, STDIN_FILENO), "hand over", "the config"));
  RETURN_IF_ERROR(Checked(dup2(kGuestListenerFd, STDOUT_FILENO), "hand over", "the socket"));
  RETURN_IF_ERROR(
      Checked(close_range(STDERR_FILENO + 1, ~0U, 0), "close the launcher's descriptors"));
  std::vector<std::string> command = plan.kernel;
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  return Checked(execve(argv[0], argv.data(), &argv.back()), "execute", command[0]);
}

}  // namespace

Result<> ConfineAndBecomeGuest(IdMode mode, const SandboxPlan& plan, int launcher) {
  RETURN_IF_ERROR(Checked(setsid(), "start a session"));
  RETURN_IF_ERROR(NameHost());
  RETURN_IF_ERROR(MakeMountsPrivate());
  RETURN_IF_ERROR(HandOverCgroup(plan.cgroups));
  // With one id, this process has the rights that the launcher had, and can mount, as that could
  // not.
  if (mode == IdMode::kSingle) RETURN_IF_ERROR(ApplyMounts(plan.host_mounts));
  // Before the pivot: a new /proc may only be mounted while the host's is in sight.
  RETURN_IF_ERROR(ApplyMounts(plan.mounts));
  if (!plan.kernel.empty()) return ExecuteKernel(plan, launcher);
  RETURN_IF_ERROR(Confine(mode, plan, launcher));
  RETURN_IF_ERROR(InstallFilter(plan.seccomp_filter));
  return ExecuteGuest(plan.cgroups);
}

}  // namespace sandboxd
