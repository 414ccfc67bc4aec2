#include "backends/linux/host_probe.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/linux/id_mode.h"
#include "backends/linux/id_ranges.h"
#include "backends/linux/restrictions.h"
#include "backends/system/files.h"
#include "base/text.h"

namespace sandboxd {
namespace {

BackendCheck Restriction(const Failure& failure) {
  return ExplainRestriction(failure.message, [](const std::string& path) {
    Result<std::string> text = ReadSmallFile(AT_FDCWD, path);
    return text.ok() ? *std::move(text) : std::string();
  });
}

Result<> TrySandbox(const SandboxMaker& maker, IdRange ids) {
  const std::string id = kTrialId;
  RETURN_IF_ERROR(maker.Destroy(id));
  Resources limits = {.disk_bytes = uint64_t{8} << 20U};
  if (const Cgroups* cgroups = maker.cgroups()) {
    // An inner kernel would take long to start within so little.
    const bool tries_cpu = cgroups->limits_cpu() && maker.kernel() == nullptr;
    limits = {tries_cpu ? 0.01 : 0, uint64_t{64} << 20U, 16, limits.disk_bytes};
  }
  const auto made = maker.Make(id, limits, IdAllocator(ids).Take(id),
                               NewGuestConfig({}, std::chrono::minutes(1)));
  Result<> started = made.ok() ? made->launcher->ExpectNoComplaint() : made.status();
  if (maker.kernel() != nullptr) {
    started = maker.kernel()->JudgeTrial(started.ok() ? "" : started.status().message);
  }
  Result<> destroyed = maker.Destroy(id);
  RETURN_IF_ERROR(started);
  return destroyed;
}

BackendCheck CheckCgroups(const Cgroups* cgroups, const std::string& why_not) {
  constexpr const char* kRemedy =
      "start sandboxd in a cgroup of its own that it may manage: a systemd unit with Delegate=yes, "
      "or `systemd-run --user --scope -p Delegate=yes sandboxd` (as root without --user). Only "
      "root "
      "can have one on cgroup v1";
  if (cgroups == nullptr) {
    return {"cgroups", CheckStatus::kDegraded,
            "none, so memory, processes and CPU are not limited: " + why_not, kRemedy};
  }
  const std::string version = cgroups->version() == CgroupVersion::kV1 ? "v1" : "v2";
  if (cgroups->limits_cpu()) return {"cgroups", CheckStatus::kOk, version};
  return {"cgroups", CheckStatus::kDegraded, version + ", but without the cpu controller",
          "delegate it too, with `Delegate=cpu memory pids` in the unit or in user@.service"};
}

BackendCheck CheckDisk(SandboxMaker& maker, const std::string& why_no_images) {
  if (maker.uses_disk_images()) return {"disk limits", CheckStatus::kOk, "ext4 images"};
  const std::string detail = "a tmpfs, whose files count as memory";
  if (maker.launcher().mode() != IdMode::kRoot) return {"disk limits", CheckStatus::kOk, detail};
  return {"disk limits", CheckStatus::kDegraded, absl::StrCat(detail, ": ", why_no_images),
          "install e2fsprogs, and give the daemon /dev/loop-control and the loop devices"};
}

std::optional<BackendCheck> CheckStateFolder(const std::filesystem::path& directory) {
  std::error_code ignored;
  const std::string path = std::filesystem::weakly_canonical(directory, ignored);
  if (path.starts_with("/usr/")) {
    return {{"state folder", CheckStatus::kFailed,
             Quoted(path) + " lies beneath /usr, which sandboxes can see", "choose another"}};
  }
  struct statvfs disk = {};
  if (statvfs(path.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0) {
    return {{"state folder", CheckStatus::kDegraded,
             Quoted(path) + " is mounted noexec, so sandboxes cannot run programs that they make",
             "choose one on another file system"}};
  }
  return std::nullopt;
}

// Then a failed trial says nothing of the host.
bool IsFull(const std::filesystem::path& directory) {
  constexpr uint64_t kRoomForTrial = uint64_t{2} << 20U;
  struct statvfs disk = {};
  return statvfs(directory.c_str(), &disk) == 0 && FreeSpace(disk) < kRoomForTrial;
}

Capabilities CapabilitiesOf(SandboxMaker& maker) {
  Capabilities capabilities = {Capability::kRealProcesses,     Capability::kSurvivesRestart,
                               Capability::kDiskLimit,         Capability::kProtectedGuest,
                               Capability::kNetworkIsolation,  Capability::kEgress,
                               Capability::kTransparentEgress, Capability::kPorts,
                               Capability::kTerminalControl,   Capability::kDiskUsage,
                               Capability::kCleanEnvironment};
  if (maker.launcher().mode() != IdMode::kSingle) capabilities.insert(Capability::kMultipleUsers);
  if (const Cgroups* cgroups = maker.cgroups()) {
    capabilities.insert(
        {Capability::kMemoryLimit, Capability::kProcessLimit, Capability::kOomDetection});
    if (cgroups->limits_cpu()) capabilities.insert(Capability::kCpuLimit);
    if (cgroups->can_freeze()) capabilities.insert(Capability::kPause);
  }
  return capabilities;
}

BackendCheck SettleLayers(const BackendContext& context, ProbedHost& host) {
  const std::string lacking = "no images, snapshots, volumes or mounts: ";
  if (const Result<> tried = host.maker->TryOverlay(kTrialId); !tried.ok()) {
    return {"layers", CheckStatus::kDegraded, lacking + tried.status().message,
            "put the state folder on a file system such as ext4 or XFS, not on an overlay or NFS"};
  }
  auto store = std::make_unique<TreeStore>(context.state_directory);
  if (const Result<> loaded = store->Load(host.maker->launcher().mode(), SharedIds(host.ids));
      !loaded.ok()) {
    return {"layers", CheckStatus::kDegraded, lacking + loaded.status().message,
            "start the daemon as it was when it stored them, or with another state folder"};
  }
  host.store = std::move(store);
  Capabilities& capabilities = host.offer.capabilities;
  capabilities.insert({Capability::kImages, Capability::kImageImport, Capability::kHostMounts,
                       Capability::kVolumes, Capability::kReadOnlyVolumes,
                       Capability::kSharedVolumes, Capability::kSharedReadOnlyVolumes,
                       Capability::kVolumesAtAnyPath});
  if (!capabilities.contains(Capability::kPause)) {
    return {"layers", CheckStatus::kDegraded, "no snapshots, and no pause: nothing can be frozen",
            "give the daemon a cgroup, on v1 in the freezer hierarchy too"};
  }
  capabilities.insert({Capability::kSnapshots, Capability::kLiveSnapshots,
                       Capability::kFullSnapshots, Capability::kPauseWithVolumes});
  return {"layers", CheckStatus::kOk, "overlayfs"};
}

// Tries all that the host seems to have, and then goes without disk images and without cgroups.
Result<> SettleFeatures(const BackendContext& context, ProbedHost& host) {
  SandboxMaker& maker = *host.maker;
  std::string why_no_cgroups;
  // Each backend removes its cgroups when it has no more use for them.
  const std::string suffix = maker.kernel() != nullptr ? '-' + context.name : "";
  if (auto cgroups = Cgroups::Claim(context.instance_id + suffix); cgroups.ok()) {
    maker.UseCgroups(*std::move(cgroups));
  } else {
    why_no_cgroups = cgroups.status().message;
  }
  std::string why_no_images;
  if (auto program = FindSystemProgram("mkfs.ext4"); !program.ok()) {
    why_no_images = program.status().message;
  } else if (maker.launcher().mode() == IdMode::kRoot) {
    maker.UseDiskImages(*std::move(program));
  }
  RETURN_IF_ERROR(maker.Prepare());

  Result<> tried = TrySandbox(maker, host.ids);
  if (!tried.ok() && IsFull(context.state_directory)) return tried;
  if (!tried.ok() && maker.uses_disk_images()) {
    why_no_images = tried.status().message;
    maker.UseDiskImages("");
    tried = TrySandbox(maker, host.ids);
  }
  if (!tried.ok() && maker.cgroups() != nullptr) {
    why_no_cgroups = tried.status().message;
    maker.UseCgroups(nullptr);
    tried = TrySandbox(maker, host.ids);
  }
  RETURN_IF_ERROR(tried);
  host.offer.checks.push_back(CheckCgroups(maker.cgroups(), why_no_cgroups));
  host.offer.checks.push_back(CheckDisk(maker, why_no_images));
  host.offer.capabilities = CapabilitiesOf(maker);
  host.offer.checks.push_back(SettleLayers(context, host));
  if (maker.kernel() != nullptr) maker.kernel()->Amend(host.offer);
  return Ok();
}

Result<> Probe(const BackendContext& context, std::optional<IdRange> configured_ids,
               InnerKernel* kernel, ProbedHost& host) {
  ASSIGN_OR_RETURN(LauncherClient launcher, LauncherClient::Load());
  host.maker = std::make_unique<SandboxMaker>(context.state_directory, std::move(launcher), kernel);
  RETURN_IF_ERROR(host.maker->launcher().HoldNamespace());

  std::vector<BackendCheck>& checks = host.offer.checks;
  const IdRange usual_ids = kernel != nullptr ? kInnerKernelRootIds : kDefaultRootIds;
  IdModeChoice choice =
      ChooseIdMode(host.maker->launcher(), configured_ids, usual_ids, context.name);
  host.ids = choice.ids;
  // An inner kernel runs as a second user.
  if (kernel != nullptr && host.maker->launcher().mode() == IdMode::kSingle) {
    choice.check.status = CheckStatus::kFailed;
  }
  checks.push_back(std::move(choice.check));
  if (kernel != nullptr) checks.push_back(kernel->Find());
  std::error_code ignored;  // Preparing will fail on it too, and say more.
  std::filesystem::create_directories(context.state_directory, ignored);
  if (auto check = CheckStateFolder(context.state_directory)) checks.push_back(*std::move(check));
  if (std::ranges::count(checks, CheckStatus::kFailed, &BackendCheck::status) > 0) return Ok();
  return SettleFeatures(context, host);
}

}  // namespace

ProbedHost ProbeHost(const BackendContext& context, std::optional<IdRange> configured_ids,
                     InnerKernel* kernel) {
  // On cgroup v2, another probe's launcher would look like a stranger in the daemon's cgroup.
  static absl::Mutex one_at_a_time(absl::kConstInit);
  const absl::MutexLock lock(one_at_a_time);
  ProbedHost host = {
      .offer = {.tier = kernel != nullptr ? kernel->tier() : IsolationTier::kContainer}};
  const Result<> probed = Probe(context, configured_ids, kernel, host);
  if (probed.ok()) return host;
  BackendCheck failed = Restriction(probed.status());
  // The backend's own folder may not have been made.
  if (IsFull(context.state_directory) ||
      IsFull(context.state_directory.parent_path().parent_path())) {
    failed = {"state folder", CheckStatus::kFailed, "its disk is full: " + probed.status().message,
              "free some space there", /*may_pass=*/true};
  }
  host.offer.checks.push_back(std::move(failed));
  return host;
}

}  // namespace sandboxd
