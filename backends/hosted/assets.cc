#include "backends/hosted/assets.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/hosted/errors.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"

namespace sandboxd::hosted {
namespace {

// A handle is "VERSION NAME NATIVE_ID". An image has no name, and its reference as its id.
constexpr std::string_view kAssetHandleVersion = "1";
// These follow the owner in a name.
constexpr std::string_view kVolumeMark = "-vo-";
constexpr std::string_view kSnapshotMark = "-sn-";

struct KeptAsset : Contents {
  std::string Handle() const override {
    return absl::StrCat(kAssetHandleVersion, " ", asset.name, " ", asset.native_id);
  }
  uint64_t size_bytes() const override { return size; }

  Asset asset;
  uint64_t size = 0;
};

absl::StatusOr<Asset> AssetOf(std::string_view handle) {
  const std::vector<std::string> parts = absl::StrSplit(handle, absl::MaxSplits(' ', 2));
  if (parts.size() == 3 && parts[0] == kAssetHandleVersion) return Asset{parts[1], parts[2]};
  return Error(Reason::kBackendFailed, "the record of an image, snapshot or volume is damaged");
}

// A relative path starts there.
bool IsInWorkspace(const std::string& path, const Traits& traits) {
  const std::filesystem::path workspace = traits.workspace;
  return (workspace / path / "")
      .lexically_normal()
      .native()
      .starts_with((workspace / "").lexically_normal().native());
}

}  // namespace

Assets::Assets(const BackendContext& context, const Config& config, Provider& provider,
               std::string owner, WorkerPool& worker, Snapshotter snapshotter)
    : config_(config),
      provider_(provider),
      owner_(std::move(owner)),
      snapshotter_(std::move(snapshotter)),
      ledger_(context.state_directory / "assets", worker) {}

absl::Status Assets::AddSources(const SandboxSpec& spec, Order& order) {
  if (!spec.root.handle.empty()) {
    ASSIGN_OR_RETURN(const Asset root, AssetOf(spec.root.handle));
    if (root.name.empty()) {
      order.image = root.native_id;
    } else {
      order.snapshot = root;
    }
  }
  for (const Mount& mount : spec.mounts) {
    ASSIGN_OR_RETURN(Asset volume, AssetOf(mount.contents.handle));
    order.mounts.push_back({std::move(volume), mount.path, mount.read_only});
  }
  return absl::OkStatus();
}

absl::Status Assets::CheckMounts(const SandboxSpec& spec) const {
  const Traits& traits = config_.traits;
  for (const Mount& wanted : spec.mounts) {
    if (!traits.capabilities.contains(Capability::kVolumesAtAnyPath) &&
        (!IsInWorkspace(wanted.path, traits) || wanted.path == traits.workspace)) {
      return Error(Reason::kCapabilityMissing, traits.title, " lacks VOLUMES_AT_ANY_PATH, so ",
                   Quoted(wanted.path), " must lie beneath ", Quoted(traits.workspace));
    }
    for (const auto& [id, mounts] : mounts_) {
      for (const Mount& had : mounts) {
        const bool only_read = had.read_only && wanted.read_only;
        if (had.contents.handle != wanted.contents.handle ||
            traits.capabilities.contains(only_read ? Capability::kSharedReadOnlyVolumes
                                                   : Capability::kSharedVolumes)) {
          continue;
        }
        return Error(Reason::kVolumeInUse, "the sandbox ", id, " has the volume for ",
                     Quoted(wanted.path), ", and ", traits.title, " lacks ",
                     only_read ? "SHARED_READ_ONLY_VOLUMES" : "SHARED_VOLUMES");
      }
    }
  }
  return absl::OkStatus();
}

void Assets::Note(const std::string& id, const SandboxSpec& spec) {
  if (!spec.mounts.empty()) mounts_[id] = spec.mounts;
}

absl::StatusOr<HeldContents> Assets::Open(std::string_view handle) {
  auto kept = std::make_shared<KeptAsset>();
  ASSIGN_OR_RETURN(kept->asset, AssetOf(handle));
  if (kept->asset.name.empty()) return kept;
  kept->size = provider_.SizeOf(kept->asset);
  std::weak_ptr<const Contents>& held = held_[kept->asset.name];
  if (held.expired()) held = kept;
  return held.lock();
}

Task<absl::StatusOr<NewImage>> Assets::PullImage(ImageOrder order, RegistryAccess access) {
  if (!access.password.empty()) {
    co_return Error(
        Reason::kPullFailed, config_.traits.title,
        " pulls images itself, and is not given the daemon's password for the registry");
  }
  const auto kept = std::make_shared<KeptAsset>();
  kept->asset.native_id = order.reference.ToString();
  co_return NewImage{kept, order.reference};
}

Task<absl::StatusOr<NewImage>> Assets::ImportImage(ImageOrder /*order*/,
                                                   Source<std::string> /*archive*/) {
  co_return Error(Reason::kCapabilityMissing, config_.traits.title,
                  " takes images only from registries; push it to one");
}

Task<absl::StatusOr<NewSnapshot>> Assets::Snapshot(std::string id, SandboxSpec spec) {
  const Traits& traits = config_.traits;
  if (!traits.capabilities.contains(Capability::kFullSnapshots) &&
      !IsInWorkspace(spec.working_directory, traits)) {
    co_return Error(Reason::kCapabilityMissing, traits.title,
                    " lacks FULL_SNAPSHOTS, so a snapshot would hold only ",
                    Quoted(traits.workspace), ", and not the working directory");
  }
  CO_ASSIGN_OR_RETURN(HeldContents contents, co_await Make(/*is_volume=*/false, std::move(id)));
  co_return NewSnapshot{std::move(contents)};
}

Task<absl::StatusOr<HeldContents>> Assets::MakeVolume() { return Make(/*is_volume=*/true, ""); }

// After a failure its entry stays, and the next collection deletes what was made of it.
Task<absl::StatusOr<HeldContents>> Assets::Make(bool is_volume, std::string id) {
  const auto kept = std::make_shared<KeptAsset>();
  Asset& asset = kept->asset;
  asset.name = RandomId(absl::StrCat(owner_, is_volume ? kVolumeMark : kSnapshotMark));
  held_[asset.name] = kept;
  CO_RETURN_IF_ERROR(co_await ledger_.Put(asset.name, std::string()));
  auto making = is_volume ? provider_.MakeVolume(asset.name) : snapshotter_(id, asset.name);
  CO_ASSIGN_OR_RETURN(asset.native_id, co_await making);
  if (asset.native_id.empty()) co_return BadReply(config_, "it has no id for what was made");
  CO_RETURN_IF_ERROR(co_await ledger_.Put(asset.name, asset.native_id));
  kept->size = provider_.SizeOf(asset);
  co_return kept;
}

Task<absl::Status> Assets::Collect() {
  std::erase_if(held_, [](const auto& held) { return held.second.expired(); });
  CO_ASSIGN_OR_RETURN(const auto entries, co_await ledger_.Read());
  absl::Status status;
  for (const auto& [name, native_id] : entries) {
    if (held_.contains(name)) continue;
    const Asset asset = {name, native_id};
    auto deleting = absl::StrContains(name, kVolumeMark) ? provider_.DeleteVolume(asset)
                                                         : provider_.DeleteSnapshot(asset);
    absl::Status deleted = co_await deleting;
    if (deleted.ok() || RefusalOf(deleted) == kNotFound) deleted = co_await ledger_.Erase(name);
    status.Update(deleted);
  }
  co_return status;
}

}  // namespace sandboxd::hosted
