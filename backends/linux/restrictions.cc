#include "backends/linux/restrictions.h"

#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backends/system/kernel_text.h"

namespace sandboxd {

BackendCheck ExplainRestriction(const std::string& failure, const ProcReader& read) {
  const auto because = [&](std::string_view cause, std::string remedy) {
    return BackendCheck{"sandbox", CheckStatus::kFailed, absl::StrCat(cause, " (", failure, ")"),
                        std::move(remedy)};
  };
  const auto setting = [&](const char* name) {
    return ParseNumber(read(absl::StrCat("/proc/sys/", name)));
  };
  const std::string status = read("/proc/self/status");
  const bool is_root = absl::StrContains(status, "\nUid:\t0\t");
  const bool refused = absl::StrContains(failure, "Operation not permitted") ||
                       absl::StrContains(failure, "Permission denied");

  for (const char* kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    if (setting(absl::StrCat("user/max_", kind, "_namespaces").c_str()) != 0) continue;
    const std::string name = absl::StrCat("user.max_", kind, "_namespaces");
    return because(absl::StrCat(kind, " namespaces are switched off: ", name, " is 0"),
                   absl::StrCat("as root, run: sysctl -w ", name, "=15000"));
  }
  if (refused && !is_root && setting("kernel/unprivileged_userns_clone") == 0) {
    return because("only root may make user namespaces: kernel.unprivileged_userns_clone is 0",
                   "as root, run: sysctl -w kernel.unprivileged_userns_clone=1");
  }
  if (refused && !is_root && setting("kernel/apparmor_restrict_unprivileged_userns") == 1) {
    return because(
        "AppArmor restricts user namespaces: kernel.apparmor_restrict_unprivileged_userns is 1",
        "give sandboxd an AppArmor profile with the rule `userns,` (see docs/isolation.md), or as "
        "root run: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0");
  }
  if (refused && absl::StartsWith(failure, "mount \"proc\"")) {
    return because(
        "parts of /proc are masked, as in a container, and the kernel then refuses a sandbox its "
        "own",
        "run sandboxd on the host, or unmask /proc: Docker's --security-opt "
        "systempaths=unconfined, "
        "Podman's --security-opt unmask=ALL, or procMount: Unmasked in Kubernetes");
  }
  if (refused && absl::StrContains(status, "\nSeccomp:\t2")) {
    return because("a seccomp filter, such as a container's, forbids namespaces",
                   "run sandboxd on the host, or start its container with --security-opt "
                   "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined");
  }
  if (absl::StrContains(failure, "Function not implemented")) {
    return because("the kernel is too old", "use Linux 5.12 or later");
  }
  if (absl::StrContains(failure, "No space left") && absl::StrContains(failure, "namespace")) {
    return because("the limit on namespaces is reached, here or in an outer user namespace",
                   "as root, raise the sysctl user.max_user_namespaces and its like");
  }
  return because("a trial sandbox failed",
                 "check that the state folder has room and is on a local file system, and that no "
                 "chroot, container or security module keeps sandboxd from making namespaces");
}

}  // namespace sandboxd
