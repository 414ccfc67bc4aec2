#include "backends/linux/sandbox_maker.h"

#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "backends/linux/freezer.h"
#include "backends/linux/seccomp_filter.h"
#include "backends/linux/tree_store.h"
#include "backends/local/guest_start.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/random.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// The keys of a sandbox's record.
constexpr const char* kRootKey = "root";
constexpr const char* kFirstIdKey = "first_id";
constexpr const char* kCgroupKey = "cgroup";
constexpr const char* kVolumeKey = "volume";

std::vector<std::string> ValuesOf(const FolderRecord& record, const char* key) {
  std::vector<std::string> values;
  for (auto [line, end] = record.equal_range(key); line != end; ++line)
    values.push_back(line->second);
  return values;
}

// A mount point would hide the template's link, such as /lib.
Result<> CheckMountPoint(const std::filesystem::path& root, const std::string& path) {
  std::filesystem::path above = root;
  for (const std::string_view part : Tokens(path, '/')) {
    std::error_code missing;
    const auto found = std::filesystem::symlink_status(above /= part, missing);
    if (missing) break;
    if (!std::filesystem::is_directory(found)) {
      return Failure{.message = "cannot mount on " + Quoted(path) + ": in the sandbox, " +
                                Quoted(part) + " is a link or a file"};
    }
  }
  return Ok();
}

}  // namespace

SandboxMaker::SandboxMaker(std::filesystem::path directory, LauncherClient launcher,
                           InnerKernel* kernel)
    : directory_(std::move(directory)),
      launcher_(std::move(launcher)),
      kernel_(kernel),
      old_roots_(directory_) {}

Result<> SandboxMaker::Prepare() {
  ASSIGN_OR_RETURN(const std::vector<std::string> ids, SandboxFolder::List(directory_));
  std::map<std::string, std::string> used;
  for (const std::string& id : ids) {
    ASSIGN_OR_RETURN(const FolderRecord record, FolderOf(id).ReadRecord());
    for (std::string& name : ValuesOf(record, kRootKey)) used[id] = std::move(name);
  }
  RETURN_IF_ERROR(old_roots_.KeepOnly(std::move(used)));
  root_name_ = RandomHex(12);
  ASSIGN_OR_RETURN(root_, MakeRootTemplate(directory_, root_name_));
  if (kernel_ != nullptr) return kernel_->Furnish(directory_ / kRootsFolder / root_name_);
  const bool on_v2 = cgroups_ && cgroups_->version() == CgroupVersion::kV2;
  ASSIGN_OR_RETURN(filter_, CompileSeccompFilter(/*allow_clone3=*/false));
  if (on_v2) {
    ASSIGN_OR_RETURN(filter_with_clone3_, CompileSeccompFilter(/*allow_clone3=*/true));
  }
  return Ok();
}

Result<SandboxMaker::Made> SandboxMaker::Make(const std::string& id, const Resources& limits,
                                              IdRange ids, GuestConfig config,
                                              const FileSources& sources) const {
  const SandboxFolder folder = FolderOf(id);
  FolderRecord record = {{kRootKey, root_name_}, {kFirstIdKey, std::to_string(ids.first)}};
  if (cgroups_) {
    for (const std::string& path : cgroups_->DirectoriesOf(id)) record.emplace(kCgroupKey, path);
  }
  for (const OuterFolder& outer : sources.folders) {
    if (!outer.tree.empty() && !outer.read_only) record.emplace(kVolumeKey, outer.tree);
  }
  ASSIGN_OR_RETURN(const UniqueFd directory, folder.Make(record));

  config.default_user = std::to_string(kSandboxUserId);
  config.multiple_users = launcher_.mode() != IdMode::kSingle;
  config.workspace = kWorkspace;
  config.confine_commands = kernel_ == nullptr;
  config.trust_directory = kTrustDirectory;
  const auto prepare = [&]() -> Result<SandboxPlan> {
    ASSIGN_OR_RETURN(SandboxPlan plan, Plan(id, limits, ids, sources));
    if (plan.mount_disk_image) RETURN_IF_ERROR(MakeDiskImage(directory.get(), limits.disk_bytes));
    if (kernel_ == nullptr) config.cgroups = plan.cgroups.version;
    config.tasks_files = plan.cgroups.joined.size();
    return plan;
  };

  ASSIGN_OR_RETURN(GuestStart start, GuestStart::Prepare(folder, dialling()));
  ASSIGN_OR_RETURN(HelperProcess launcher,
                   launcher_.StartSandbox(prepare, directory.get(), start.descriptors()));
  ASSIGN_OR_RETURN(std::string printed, launcher.ReadOutput());
  const bool not_started = std::erase(printed, kGuestNotStarted) > 0;
  const auto guest = static_cast<pid_t>(ParseNumber(printed).value_or(0));
  // A launcher that fails withholds the go-ahead, so that the guest exits. A killed one may not
  // have.
  siginfo_t ended = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, launcher.pid(), &ended, WEXITED | WNOWAIT));
  if (guest != 0 && ended.si_code != CLD_EXITED) kill(guest, SIGKILL);
  if (Result<> launched = launcher.Wait(); !launched.ok()) {
    if (guest != 0) TEMP_FAILURE_RETRY(waitpid(guest, nullptr, 0));
    return std::move(launched).status();
  }
  if (guest == 0) return Failure{.message = "the launcher started no guest"};
  if (not_started) {
    TEMP_FAILURE_RETRY(waitpid(guest, nullptr, 0));
    RETURN_IF_ERROR(launcher.ExpectNoComplaint());
    return Failure{.message = "the guest was not started"};
  }
  RETURN_IF_ERROR(start.Complete(guest, config, launcher));
  return Made{guest, std::make_shared<HelperProcess>(std::move(launcher))};
}

Result<SandboxPlan> SandboxMaker::Plan(const std::string& id, const Resources& limits, IdRange ids,
                                       const FileSources& sources) const {
  for (const OuterFolder& folder : sources.folders) {
    if (sources.image_layers > 0) break;
    RETURN_IF_ERROR(CheckMountPoint(FolderOf(id).path() / root_.path, folder.path));
  }
  SandboxPlan plan = {.ids = ids, .mount_disk_image = limits.disk_bytes != 0 && uses_disk_images()};
  PlanMounts(root_, sources,
             {.id = id,
              .has_root_user = launcher_.mode() != IdMode::kSingle,
              .disk_is_limited = limits.disk_bytes != 0,
              .disk_in_memory_bytes = uses_disk_images() ? 0 : limits.disk_bytes,
              .memory_bytes = limits.memory_bytes,
              .has_inner_kernel = kernel_ != nullptr},
             plan);
  if (kernel_ != nullptr) {
    ASSIGN_OR_RETURN(const Resources whole, kernel_->HostLimits(limits));
    if (cgroups_) {
      ASSIGN_OR_RETURN(plan.cgroups, cgroups_->MakeForWhole(id, whole));
    }
    kernel_->Plan(id, limits, sources, plan);
    return plan;
  }
  if (cgroups_) {
    ASSIGN_OR_RETURN(plan.cgroups, cgroups_->Make(id, limits));
    if (limits.cpus != 0 || !sources.folders.empty()) {
      RETURN_IF_ERROR(MarkThatStartsMayStall(cgroups_->DirectoriesOf(id)));
    }
  }
  plan.seccomp_filter = plan.cgroups.version == CgroupVersion::kV2 ? filter_with_clone3_ : filter_;
  return plan;
}

Result<> SandboxMaker::MakeDiskImage(int folder, uint64_t bytes) const {
  struct statvfs host = {};
  RETURN_IF_ERROR(Checked(fstatvfs(folder, &host), "measure", directory_.native()));
  if (bytes > host.f_blocks * host.f_frsize) {
    return Failure{
        Reason::kNoSpace,
        absl::StrCat("resources.disk_bytes is more than the ", host.f_blocks * host.f_frsize,
                     " bytes of the file system that holds the state folder")};
  }
  ASSIGN_OR_RETURN(const UniqueFd image, OpenAt(folder, kDiskImage, O_RDWR | O_CREAT, 0600));
  RETURN_IF_ERROR(Checked(ftruncate(image.get(), static_cast<off_t>(bytes)), "size", kDiskImage));
  // No journal and no reserve: the files do not outlive the kernel, and all space is the user's.
  RETURN_IF_ERROR(HelperProcess::Run(
      {.argv = {make_ext4_, "-q", "-F", "-b", "4096", "-i", "8192", "-m", "0", "-O",
                "^has_journal,^resize_inode", "-E", "lazy_itable_init=1,nodiscard", kDiskImage},
       .directory = folder}));
  return Ok();
}

Result<> SandboxMaker::Destroy(const std::string& id) const {
  const SandboxFolder folder = FolderOf(id);
  ASSIGN_OR_RETURN(const FolderRecord record, folder.ReadRecord());
  ASSIGN_OR_RETURN(const std::optional<GuestProcess> guest, SandboxFolder::FindGuest(record));
  // On cgroup v1, what is frozen cannot die.
  RETURN_IF_ERROR(ThawCommands(ValuesOf(record, kCgroupKey)));
  // The end of PID 1 takes all other processes with it, and they the mounts.
  if (guest) RETURN_IF_ERROR(KillGuest(*guest));
  RETURN_IF_ERROR(RemoveCgroups(ValuesOf(record, kCgroupKey)));
  RETURN_IF_ERROR(launcher_.Remove(folder.path(), kDiskFolder));
  RETURN_IF_ERROR(folder.Remove());
  return old_roots_.Release(id);
}

Result<> SandboxMaker::TryOverlay(const std::string& id) const {
  ASSIGN_OR_RETURN(const UniqueFd directory, FolderOf(id).Make({}));
  const uint32_t owner = launcher_.mode() == IdMode::kSingle ? kSandboxUserId : 0;
  Result<> tried = launcher_.Rehearse(PlanTrialOverlay(owner), directory.get());
  RETURN_IF_ERROR(FolderOf(id).Remove());
  return tried;
}

Result<> SandboxMaker::SetPaused(const std::string& id, bool paused) const {
  ASSIGN_OR_RETURN(const FolderRecord record, FolderOf(id).ReadRecord());
  ASSIGN_OR_RETURN(const std::optional<GuestProcess> guest, SandboxFolder::FindGuest(record));
  if (guest) ContinueGuest(*guest);
  if (!paused) return ThawCommands(ValuesOf(record, kCgroupKey));
  RETURN_IF_ERROR(FreezeCommands(ValuesOf(record, kCgroupKey)));
  return Ok();
}

Result<LayerReport> SandboxMaker::CopyDisk(const std::string& id, bool disk_is_limited,
                                           bool has_layers, LayerPlan plan) const {
  ASSIGN_OR_RETURN(const FolderRecord record, FolderOf(id).ReadRecord());
  ASSIGN_OR_RETURN(const std::optional<GuestProcess> guest, SandboxFolder::FindGuest(record));
  if (!guest) return Failure{.message = "the sandbox's guest is gone"};
  ASSIGN_OR_RETURN(const UniqueFd disk,
                   OpenAt(AT_FDCWD, FolderOf(id).path(), O_RDONLY | O_DIRECTORY));
  LayerSource& source = plan.sources.emplace_back(OwnFilesOf(has_layers));
  source.first_id = FirstIdOf(id).value_or(0);
  if (disk_is_limited) {
    plan.disk_holder = guest->pid;
  } else {
    source.folder = absl::StrCat(kDiskFolder, "/", source.folder);
  }
  const auto copy = [&]() -> Result<LayerReport> {
    RETURN_IF_ERROR(StopGuest(*guest));
    ASSIGN_OR_RETURN(HelperProcess launcher, launcher_.StartLayer(plan, -1, disk.get()));
    return LauncherClient::AwaitLayer(launcher);
  };
  ASSIGN_OR_RETURN(const bool was_paused, FreezeCommands(ValuesOf(record, kCgroupKey)));
  Result<LayerReport> report = copy();
  ContinueGuest(*guest);
  if (!was_paused) RETURN_IF_ERROR(ThawCommands(ValuesOf(record, kCgroupKey)));
  return report;
}

std::optional<uint32_t> SandboxMaker::FirstIdOf(const std::string& id) const {
  const Result<FolderRecord> record = FolderOf(id).ReadRecord();
  if (!record.ok() || !record->contains(kFirstIdKey)) return std::nullopt;
  return ParseNumber(record->find(kFirstIdKey)->second);
}

std::string SandboxMaker::ExplainEnd(const std::string& id) const {
  const Result<FolderRecord> record = FolderOf(id).ReadRecord();
  return kernel_->ExplainEnd(record.ok() ? FindShortage(ValuesOf(*record, kCgroupKey))
                                         : Shortage::kNone);
}

pid_t SandboxMaker::GuestOf(const std::string& id) const {
  const Result<FolderRecord> record = FolderOf(id).ReadRecord();
  if (!record.ok()) return 0;
  const Result<std::optional<GuestProcess>> guest = SandboxFolder::FindGuest(*record);
  return guest.ok() && *guest ? (*guest)->pid : 0;
}

Result<std::vector<uint64_t>> SandboxMaker::MeasureDisks(
    const std::vector<std::string>& ids) const {
  std::vector<MeasuredSandbox> sandboxes;
  sandboxes.reserve(ids.size());
  for (const std::string& id : ids) {
    MeasuredSandbox& sandbox = sandboxes.emplace_back(FolderOf(id).path(), GuestOf(id));
    const Result<FolderRecord> record = FolderOf(id).ReadRecord();
    if (!record.ok()) continue;
    for (const std::string& tree : ValuesOf(*record, kVolumeKey)) {
      sandbox.volumes.push_back(directory_ / kTreesFolder / tree);
    }
  }
  return launcher_.Measure(std::move(sandboxes));
}

Result<Usage> SandboxMaker::MeasureUsage(const std::string& id, bool disk_is_limited,
                                         Usage reported) const {
  ASSIGN_OR_RETURN(const FolderRecord record, FolderOf(id).ReadRecord());
  Usage counted = reported;
  AddCgroupUsage(ValuesOf(record, kCgroupKey), counted);
  // An inner kernel's own memory is not the commands'.
  if (kernel_ == nullptr) reported = counted;
  reported.cpu_time = counted.cpu_time;
  if (disk_is_limited) {
    const std::string workspace = absl::StrCat("/proc/", GuestOf(id), "/root",
                                               kernel_ != nullptr ? kInnerRoot : "", kWorkspace);
    struct statvfs disk = {};
    RETURN_IF_ERROR(Checked(statvfs(workspace.c_str(), &disk), "measure", workspace));
    reported.disk_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
  } else {
    ASSIGN_OR_RETURN(const std::vector<uint64_t> sizes,
                     launcher_.Measure({{FolderOf(id).path(), GuestOf(id)}}));
    reported.disk_bytes = sizes[0];
  }
  return reported;
}

}  // namespace sandboxd
