// What the daemon asks of the launcher: an encoded LauncherPlan on its stdin. Both come from one
// build, so this format is free to change. Relative paths start at the launcher's directory.

#ifndef BACKENDS_LINUX_LAUNCHER_PLAN_H_
#define BACKENDS_LINUX_LAUNCHER_PLAN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "backends/guest/protocol/codec.h"  // IWYU pragma: export
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/wire_values.h"
#include "backends/system/result.h"

namespace sandboxd {

// The launcher's descriptors, above those that it passes on to the guest.
inline constexpr int kLauncherGuestProgramFd = 10;
inline constexpr int kLauncherUserNamespaceFd = 11;
// For LauncherPlan::hold_namespace.
inline constexpr int kLauncherHoldFd = 3;
// For a LayerPlan without sources: encoded LayerEntry values, each file's followed by its contents,
// and then four zero bytes. For LauncherPlan::export_tree the launcher writes them there, without
// that end.
inline constexpr int kLauncherEntriesFd = 3;
// For LauncherPlan::serve_forks. A request is the descriptors of a copy by their numbers, with its
// working directory, and a socket for the answer. That is a pid_t: the copy's, or minus an errno.
inline constexpr int kLauncherRequestsFd = 3;
inline constexpr int kForkDirectory = -1;
inline constexpr int kForkAnswer = -2;

// The sandbox's default user, who has the same number as group.
inline constexpr uint32_t kSandboxUserId = 1000;

// In a sandbox's folder: where its writable files are, and the image that may be mounted there.
inline constexpr const char* kDiskFolder = "disk";
inline constexpr const char* kDiskImage = "disk.img";

inline constexpr const char* kOpaqueAttribute = "user.overlay.opaque";

// How the launcher comes by its power over a sandbox's ids.
enum class IdMode : uint8_t {
  kRoot,
  // It enters kLauncherUserNamespaceFd, which maps the daemon's user to root and its subordinate
  // ids from 1 on, and then works as in kRoot.
  kSubordinate,
  // It has none. The daemon's user is the sandbox's only one.
  kSingle,
};

// The host's ids that stand for 0, 1, ... in a sandbox. Users and groups have the same.
struct IdRange {
  uint32_t first = 0;
  uint32_t count = 0;
};
inline auto WireFields(IdRange& v) { return std::tie(v.first, v.count); }

inline constexpr uint32_t kOwnerOfParent = UINT32_MAX;

struct MountStep {
  enum Kind : uint8_t {
    kDirectory,       // Makes `target`, with `mode` and `owner`.
    kBind,            // Binds `source`, with the mounts beneath it, on `target`.
    kMask,            // The same, if `target` exists.
    kFresh,           // Mounts a new file system of the type `source` on `target`.
    kReadOnly,        // Makes `target` and the mounts beneath it read-only.
    kHandOver,        // Opens the directory `target` as kGuestTrustFd.
    kKeepDisk,        // Opens the mount `target` as kGuestDiskFd.
    kOverlay,         // Mounts one on `target`. Its `options` name folders from `source`.
    kNeedAttributes,  // Fails unless the directory `target` takes those that an overlay sets.
    kBindBeneath,  // Binds the directory `options`, which must lie in `source`, on a new `target`.
    kNeedAccess,   // Fails unless the mount `target`, of `source`, allows the access `mode`.
    // In these, `target` is a path in the root `source`.
    kEnsureDirectory,  // Makes it if it is missing, with `mode` and `owner`, as a mount point.
    kOfferDirectory,   // The same, unless a link or a file is in the way.
    kReplaceFile,      // Makes it a file that holds `options`.
    kEnsureLine,       // Adds `options` to this list of users or groups, unless it has that id.
    kAppendLine,       // Adds `options` to this file.
  };
  Kind kind = kBind;
  std::string source;
  std::string target;
  std::string options;
  uint32_t mode = 0;
  uint32_t owner = 0;
};
inline auto WireFields(MountStep& v) {
  return std::tie(v.kind, v.source, v.target, v.options, v.mode, v.owner);
}

// Paths in the cgroup file systems. All are empty without cgroups.
struct CgroupPlan {
  CgroupVersion version = CgroupVersion::kNone;
  // The guest starts in these: one cgroup on v2, and any number on v1.
  std::vector<std::string> guest;
  // The guest makes a cgroup for each command in this one.
  std::string commands;
  // On v1, commands also join these.
  std::vector<std::string> joined;
  // The guest must be able to write to these.
  std::vector<std::string> delegated;
};
inline auto WireFields(CgroupPlan& v) {
  return std::tie(v.version, v.guest, v.commands, v.joined, v.delegated);
}

inline constexpr char kGuestNotStarted = '!';

// Start a sandbox, and print its guest's pid. The guest is a child of the daemon. The output ends
// once the guest has been executed, or else has a kGuestNotStarted in it.
struct SandboxPlan {
  IdRange ids;
  bool mount_disk_image = false;
  std::vector<MountStep> host_mounts;  // These come first, with the rights of the daemon's user.
  std::vector<MountStep> mounts;
  std::vector<MountStep> covers;  // Over parts of /proc, once the launcher has its way in there.
  std::string new_root;
  CgroupPlan cgroups;
  std::string seccomp_filter;  // BPF instructions.
  // If set, this command of an InnerKernel runs in the guest's place, and confines itself.
  std::vector<std::string> kernel;
};
inline auto WireFields(SandboxPlan& v) {
  return std::tie(v.ids, v.mount_disk_image, v.host_mounts, v.mounts, v.covers, v.new_root,
                  v.cgroups, v.seccomp_filter, v.kernel);
}

struct MeasuredSandbox {
  std::string folder;
  int32_t guest = 0;  // Its pid, or 0.
  std::vector<std::string> volumes;
};
inline auto WireFields(MeasuredSandbox& v) { return std::tie(v.folder, v.guest, v.volumes); }

struct LayerSource {
  std::string folder;
  std::vector<std::string> names;  // Only these of its entries, if there are any.
  uint32_t first_id = 0;           // The owner of what is root's.
  bool is_layer = true;            // Whether it can have whiteouts and opaque directories.
};
inline auto WireFields(LayerSource& v) {
  return std::tie(v.folder, v.names, v.first_id, v.is_layer);
}

// In an exact stream, the contents of a file that is not empty are any number of these, each
// followed by its bytes, and then one of length zero. The rest of the file is holes. Backups hold
// such streams, so this and LayerEntry may only gain fields.
struct FileExtent {
  uint64_t offset = 0;
  uint64_t length = 0;
};
inline auto WireFields(FileExtent& v) { return std::tie(v.offset, v.length); }

// Make a layer, and print an encoded LayerReport.
struct LayerPlan {
  std::string folder;
  IdRange ids;
  uint64_t min_free_bytes = 0;
  uint64_t max_bytes = UINT64_MAX;
  std::vector<LayerSource> sources;  // The lowest first.
  int32_t disk_holder = 0;           // If set, the sources start at this guest's kGuestDiskFd.
  // The entries come from export_tree: see IsKeptAttribute and FileExtent.
  bool exact = false;
};
inline auto WireFields(LayerPlan& v) {
  return std::tie(v.folder, v.ids, v.min_free_bytes, v.max_bytes, v.sources, v.disk_holder,
                  v.exact);
}

struct LayerReport {
  std::optional<Failure> failure;
  uint64_t bytes = 0;
  std::vector<std::string> skipped;
  uint64_t skipped_count = 0;
};
inline auto WireFields(LayerReport& v) {
  return std::tie(v.failure, v.bytes, v.skipped, v.skipped_count);
}

// Exactly one of the jobs is set.
struct LauncherPlan {
  IdMode mode = IdMode::kSingle;
  std::optional<SandboxPlan> sandbox;
  // Enter a new user namespace, close stdout, and stay until kLauncherHoldFd ends.
  bool hold_namespace = false;
  // Remove this folder, which has files of sandboxes.
  std::string remove;
  // Print the space that each takes on the host, as an encoded list of uint64_t.
  std::optional<std::vector<MeasuredSandbox>> measure;
  std::optional<LayerPlan> layer;
  // Write the one tree that this names as an exact stream, and print an encoded LayerReport.
  std::optional<LayerSource> export_tree;
  // Take these steps in a mount namespace that then goes.
  std::vector<MountStep> rehearse;
  // Stay, and for each request make a copy that is the daemon's child and reads a plan of its own.
  bool serve_forks = false;
};
inline auto WireFields(LauncherPlan& v) {
  return std::tie(v.mode, v.sandbox, v.hold_namespace, v.remove, v.measure, v.layer, v.export_tree,
                  v.rehearse, v.serve_forks);
}

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_PLAN_H_
