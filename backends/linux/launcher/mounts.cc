#include "backends/linux/launcher/mounts.h"

#include <linux/loop.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "backends/linux/launcher/root_files.h"
#include "backends/system/files.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// <sys/mount.h> clashes with <linux/mount.h>, and glibc 2.34 has none of the newer calls.
Result<> MountOn(const std::string& source, const std::string& target, const char* type,
                 uint64_t flags, const std::string& options = "") {
  if (syscall(SYS_mount, source.c_str(), target.c_str(), type, flags, options.c_str()) == 0) {
    return Ok();
  }
  const int error = errno;
  return SystemFailure(error, "mount " + Quoted(source) + " on", target);
}

// Unlike a remount, this reaches the mounts beneath, and need not repeat their locked flags.
Result<> Restrict(const std::string& target, uint64_t attributes) {
  mount_attr change = {.attr_set = attributes};
  return Checked(
      syscall(SYS_mount_setattr, AT_FDCWD, target.c_str(), AT_RECURSIVE, &change, sizeof(change)),
      "restrict the mount", target);
}

// From within their folder the layers have short names, and all options must fit in a page.
Result<> MountOverlay(const MountStep& step) {
  ASSIGN_OR_RETURN(const UniqueFd start, OpenAt(AT_FDCWD, ".", O_PATH | O_DIRECTORY));
  ASSIGN_OR_RETURN(const UniqueFd target, OpenAt(AT_FDCWD, step.target, O_PATH | O_DIRECTORY));
  RETURN_IF_ERROR(Checked(chdir(step.source.c_str()), "enter", step.source));
  if (syscall(SYS_mount, "overlay", PathOfFd(target.get()).c_str(), "overlay", MS_NOSUID | MS_NODEV,
              step.options.c_str()) != 0) {
    return SystemFailure("mount an overlay on", step.target);
  }
  return Checked(fchdir(start.get()), "leave", step.source);
}

// By descriptor, since a sandbox that can write beneath the root may be swapping links in.
Result<> BindBeneath(const MountStep& step) {
  ASSIGN_OR_RETURN(const UniqueFd root,
                   OpenResolved(AT_FDCWD, step.source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS));
  ASSIGN_OR_RETURN(const UniqueFd folder,
                   OpenResolved(root.get(), step.options, O_PATH | O_DIRECTORY,
                                RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS));
  RETURN_IF_ERROR(Checked(mkdir(step.target.c_str(), 0755), "make", step.target));
  RETURN_IF_ERROR(MountOn(PathOfFd(folder.get()), step.target, nullptr, MS_BIND | MS_REC));
  return Restrict(step.target, MOUNT_ATTR_NODEV);
}

Result<> Apply(const MountStep& step) {
  const char* const target = step.target.c_str();
  switch (step.kind) {
    case MountStep::kDirectory:
      RETURN_IF_ERROR(Checked(mkdir(target, step.mode), "make", target));
      return Checked(chown(target, step.owner, step.owner), "chown", target);
    case MountStep::kMask:
      if (access(target, F_OK) != 0 && errno == ENOENT) return Ok();
      [[fallthrough]];
    case MountStep::kBind:
      return MountOn(step.source, step.target, nullptr, MS_BIND | MS_REC);
    case MountStep::kFresh: {
      const uint64_t devices = step.source == "devpts" ? 0 : MS_NODEV;
      const uint64_t programs = step.source == "tmpfs" ? 0 : MS_NOEXEC;
      return MountOn(step.source, step.target, step.source.c_str(), MS_NOSUID | devices | programs,
                     step.options);
    }
    case MountStep::kReadOnly:
      return Restrict(step.target, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    case MountStep::kHandOver: {
      ASSIGN_OR_RETURN(const UniqueFd directory, OpenAt(AT_FDCWD, target, O_PATH | O_DIRECTORY));
      return Checked(dup2(directory.get(), kGuestTrustFd), "hand over", target);
    }
    case MountStep::kKeepDisk: {
      ASSIGN_OR_RETURN(const UniqueFd disk, OpenAsOwnRoot(target));
      return Checked(dup2(disk.get(), kGuestDiskFd), "hand over", target);
    }
    case MountStep::kOverlay:
      return MountOverlay(step);
    case MountStep::kNeedAttributes:
      if (setxattr(target, "user.sandboxd", "", 0, 0) == 0) return Ok();
      return SystemFailure(
          "images and snapshots need extended attributes on the sandbox's disk, which a rootless "
          "disk limit has from Linux 6.6 on");
    case MountStep::kBindBeneath:
      return BindBeneath(step);
    case MountStep::kNeedAccess:
      return Checked(faccessat(AT_FDCWD, target, static_cast<int>(step.mode), AT_EACCESS),
                     (step.mode & W_OK) != 0 ? "sandboxes are not let write to the host's"
                                             : "sandboxes are not let read the host's",
                     step.source);
    case MountStep::kEnsureDirectory:
    case MountStep::kOfferDirectory:
      return EnsureDirectory(step);
    case MountStep::kReplaceFile:
      return ReplaceFile(step);
    case MountStep::kEnsureLine:
    case MountStep::kAppendLine:
      break;
  }
  return EnsureLine(step);
}

}  // namespace

Result<> MakeMountsPrivate() { return MountOn("none", "/", nullptr, MS_REC | MS_PRIVATE); }

Result<> EnterPrivateMounts() {
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWNS), "make a mount namespace"));
  return MakeMountsPrivate();
}

Result<> ApplyMounts(const std::vector<MountStep>& steps) {
  umask(0);
  for (const MountStep& step : steps) RETURN_IF_ERROR(Apply(step));
  return Ok();
}

Result<> PivotInto(const std::string& new_root) {
  constexpr int kDetach = 2;  // MNT_DETACH
  RETURN_IF_ERROR(Restrict(new_root, MOUNT_ATTR_NOSUID));
  RETURN_IF_ERROR(Checked(chdir(new_root.c_str()), "enter", new_root));
  // This stacks the old root on the new one, from where it is then taken off.
  RETURN_IF_ERROR(Checked(syscall(SYS_pivot_root, ".", "."), "pivot_root"));
  RETURN_IF_ERROR(Checked(syscall(SYS_umount2, ".", kDetach), "detach the host's root"));
  return Checked(chdir("/"), "enter", "/");
}

Result<UniqueFd> OpenAsOwnRoot(const std::string& path) {
  UniqueFd tree(static_cast<int>(
      syscall(SYS_open_tree, AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)));
  if (!tree.valid()) return SystemFailure("clone the mount at", path);
  return tree;
}

Result<> MountImage(const std::string& image, const std::string& target) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenAt(AT_FDCWD, image, O_RDWR));
  ASSIGN_OR_RETURN(const UniqueFd control, OpenAt(AT_FDCWD, "/dev/loop-control", O_RDWR));
  loop_config config = {};
  config.fd = file.get();
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR;
  // Another process may take the free device first.
  constexpr int kMaxAttempts = 256;
  for (int attempt = 1;; ++attempt) {
    const int number = ioctl(control.get(), LOOP_CTL_GET_FREE);
    RETURN_IF_ERROR(Checked(number, "find a free loop device"));
    const std::string path = "/dev/loop" + std::to_string(number);
    ASSIGN_OR_RETURN(const UniqueFd device, OpenAt(AT_FDCWD, path, O_RDWR));
    if (ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) {
      // "discard" gives the space of removed files back to the host.
      return MountOn(path, target, "ext4", MS_NOSUID | MS_NODEV, "discard,noinit_itable,nobarrier");
    }
    if (errno != EBUSY || attempt == kMaxAttempts) return SystemFailure("set up", path);
  }
}

}  // namespace sandboxd
