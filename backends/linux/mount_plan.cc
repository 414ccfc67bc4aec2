#include "backends/linux/mount_plan.h"

#include <unistd.h>

#include <filesystem>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/linux/tree_store.h"

namespace sandboxd {
namespace {

// Inodes take memory too, so they are bounded with the size.
std::string TmpfsOptions(uint64_t bytes, const char* mode) {
  return absl::StrCat("size=", bytes, ",nr_inodes=", (bytes / 4096) + 64, ",mode=", mode);
}

// A sandbox does not outlive the kernel, so its overlay need never sync.
std::string OverlayOptions(std::string_view lower, std::string_view disk) {
  return absl::StrCat("lowerdir=", lower, ",upperdir=", disk, "/upper,workdir=", disk,
                      "/work,userxattr,volatile,index=off");
}

class MountPlanner {
 public:
  MountPlanner(const RootTemplate& root, const FileSources& sources, const MountOptions& options,
               SandboxPlan& plan)
      : root_(root),
        sources_(sources),
        options_(options),
        plan_(plan),
        administrator_(options.has_root_user ? 0 : kSandboxUserId) {}

  void Plan() {
    if (options_.disk_in_memory_bytes != 0) {
      Add({MountStep::kFresh, "tmpfs", kDiskFolder,
           TmpfsOptions(options_.disk_in_memory_bytes, "0700")});
    }
    if (options_.disk_is_limited) Add({MountStep::kKeepDisk, "", kDiskFolder});
    if (!sources_.layers.empty()) MergeLayers();
    if (sources_.image_layers > 0) {
      UseImage();
    } else {
      UseTemplate();
    }
    MountOuterFolders();
    if (options_.has_inner_kernel) return;
    MountDevices();
    MountTrust();
    MountProc();
  }

 private:
  void Add(MountStep step) { plan_.mounts.push_back(std::move(step)); }
  std::string Inside(const std::string& path) const { return plan_.new_root + path; }
  void Bind(const std::string& source, const std::string& path) {
    Add({MountStep::kBind, source, Inside(path)});
  }
  void MakeOnDisk(const std::string& path, uint32_t mode, uint32_t owner) {
    Add({MountStep::kDirectory, "", kDiskFolder + path, "", mode, owner});
  }
  void MakeMountPoint(const std::string& root, const std::string& path) {
    Add({MountStep::kEnsureDirectory, root, path, "", 0755, kOwnerOfParent});
  }

  void MergeLayers() {
    for (const char* path : {"/upper", "/work", "/merged"}) MakeOnDisk(path, 0755, administrator_);
    Add({MountStep::kNeedAttributes, "", absl::StrCat(kDiskFolder, "/work")});
    const auto top_first = sources_.layers | std::views::reverse;
    Add({MountStep::kOverlay, trees_, merged_,
         OverlayOptions(absl::StrJoin(top_first.begin(), top_first.end(), ":"),
                        absl::StrCat("../../sandboxes/", options_.id, "/", kDiskFolder))});
  }

  void UseImage() {
    plan_.new_root = merged_;
    const auto offer = [&](const std::string& path, uint32_t mode, uint32_t owner) {
      Add({MountStep::kOfferDirectory, merged_, path, "", mode, owner});
    };
    // A snapshot has these already, as its sandbox left them.
    if (sources_.layers.size() == sources_.image_layers) {
      offer("/etc", 0755, administrator_);
      offer("/tmp", 01777, administrator_);
      for (const NamedText& file : kNetworkFiles) {
        Add({MountStep::kReplaceFile, merged_, file.path, file.text});
      }
    }
    offer(kWorkspace, 0755, kSandboxUserId);
    if (!sources_.image_directory.empty()) offer(sources_.image_directory, 0755, kSandboxUserId);
    if (sources_.add_user) {
      Add({MountStep::kEnsureLine, merged_, "etc/passwd",
           "user:x:1000:1000:user:/home/user:/bin/sh\n"});
      Add({MountStep::kEnsureLine, merged_, "etc/group", "user:x:1000:\n"});
      offer("/home/user", 0755, kSandboxUserId);
    }
    for (const char* path : {"/dev", "/proc", "/sys", kTrustDirectory}) {
      MakeMountPoint(merged_, path);
    }
    Bind(root_.path + "/dev", "/dev");
    Add({MountStep::kReadOnly, "", Inside("/dev")});
  }

  void UseTemplate() {
    plan_.new_root = root_.path;
    if (sources_.folders.empty()) {
      Bind(root_.path, "");
    } else {
      // The template is shared, so the mount points lie in a layer above it.
      const std::string points = absl::StrCat(kDiskFolder, "/points");
      MakeOnDisk("/points", 0755, administrator_);
      for (const OuterFolder& folder : sources_.folders) MakeMountPoint(points, folder.path);
      Add({MountStep::kOverlay, ".", root_.path,
           absl::StrCat("lowerdir=", points, ":", root_.path, ",userxattr")});
    }
    for (const std::string& path : root_.host_binds) Bind(path, path);
    Add({MountStep::kReadOnly, "", root_.path});

    const bool is_fork = !sources_.layers.empty();
    const auto writable = [&](const std::string& path, uint32_t mode, uint32_t owner) {
      if (!is_fork) MakeOnDisk(path, mode, owner);
      Bind((is_fork ? merged_ : kDiskFolder) + path, path);
    };
    writable(kWorkspace, 0755, kSandboxUserId);
    writable("/tmp", 01777, administrator_);
    writable("/home", 0755, administrator_);
    if (!is_fork) MakeOnDisk("/home/user", 0755, kSandboxUserId);
    if (options_.has_root_user) writable("/root", 0700, administrator_);
  }

  void MountOuterFolders() {
    for (const OuterFolder& folder : sources_.folders) {
      MakeMountPoint(plan_.new_root, folder.path);
      if (folder.tree.empty()) {
        BindHostFolder(folder);
      } else {
        Bind(absl::StrCat(trees_, "/", folder.tree), folder.path);
      }
      if (folder.read_only) Add({MountStep::kReadOnly, "", Inside(folder.path)});
    }
  }

  // By way of the sandbox's folder, since its own ids may not pass through the folder's parents.
  void BindHostFolder(const OuterFolder& folder) {
    const std::string staged = absl::StrCat("host-", plan_.host_mounts.size());
    plan_.host_mounts.push_back(
        {MountStep::kBindBeneath, folder.host_root, staged,
         std::filesystem::path(folder.host_path).lexically_relative(folder.host_root)});
    const uint32_t access = R_OK | X_OK | (folder.read_only ? 0 : W_OK);
    Add({MountStep::kNeedAccess, folder.host_path, staged, "", access});
    Bind(staged, folder.path);
  }

  void MountDevices() {
    for (const char* device : kSandboxDevices) {
      Bind(absl::StrCat("/dev/", device), absl::StrCat("/dev/", device));
    }
    // Terminals come from a pool that the whole host shares.
    Add({MountStep::kFresh, "devpts", Inside("/dev/pts"),
         "newinstance,ptmxmode=0666,mode=0600,max=256"});
    // Half, so that a sandbox that has filled it has the memory to empty it again.
    constexpr uint64_t kSharedWithoutLimit = uint64_t{1} << 30U;
    const uint64_t shared =
        options_.memory_bytes != 0 ? options_.memory_bytes / 2 : kSharedWithoutLimit;
    Add({MountStep::kFresh, "tmpfs", Inside("/dev/shm"), TmpfsOptions(shared, "1777")});
  }

  // Only the guest's descriptor leads to the writable mount, which a read-only one covers.
  void MountTrust() {
    constexpr uint64_t kTrustBytes = uint64_t{32} << 20U;
    const std::string trust = Inside(kTrustDirectory);
    Add({MountStep::kFresh, "tmpfs", trust, TmpfsOptions(kTrustBytes, "0755")});
    Add({MountStep::kHandOver, "", trust});
    Bind(trust, kTrustDirectory);
    Add({MountStep::kReadOnly, "", trust});
  }

  void MountProc() {
    Add({MountStep::kFresh, "proc", Inside("/proc")});
    // Through the second, the sandbox's root could offer the guest to the host's OOM killer.
    for (const char* path : {"/proc/sys", "/proc/1"}) {
      plan_.covers.push_back({MountStep::kBind, Inside(path), Inside(path)});
      plan_.covers.push_back({MountStep::kReadOnly, "", Inside(path)});
    }
    // It would name the keys of the daemon's user.
    plan_.covers.push_back({MountStep::kMask, "/dev/null", Inside("/proc/keys")});
  }

  const RootTemplate& root_;
  const FileSources& sources_;
  const MountOptions& options_;
  SandboxPlan& plan_;
  const uint32_t administrator_;
  const std::string trees_ = absl::StrCat("../../", kTreesFolder);
  const std::string merged_ = absl::StrCat(kDiskFolder, "/merged");
};

}  // namespace

void PlanMounts(const RootTemplate& root, const FileSources& sources, const MountOptions& options,
                SandboxPlan& plan) {
  MountPlanner(root, sources, options, plan).Plan();
}

std::vector<MountStep> PlanTrialOverlay(uint32_t owner) {
  std::vector<MountStep> steps;
  for (const char* path : {"", "/lower", "/upper", "/work"}) {
    steps.push_back({MountStep::kDirectory, "", absl::StrCat(kDiskFolder, path), "", 0755, owner});
  }
  steps.push_back({MountStep::kNeedAttributes, "", kDiskFolder});
  steps.push_back({MountStep::kOverlay, kDiskFolder, kDiskFolder, OverlayOptions("lower", ".")});
  return steps;
}

LayerSource OwnFilesOf(bool has_layers) {
  if (has_layers) return {.folder = "upper"};
  return {.folder = ".", .names = {"home", "root", "tmp", "workspace"}, .is_layer = false};
}

}  // namespace sandboxd
