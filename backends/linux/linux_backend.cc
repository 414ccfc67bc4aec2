#include "backends/linux/linux_backend.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "backends/guest/client/guest_sandbox.h"
#include "backends/linux/disk_guard.h"
#include "backends/linux/host_probe.h"
#include "backends/linux/id_mode.h"
#include "backends/linux/id_ranges.h"
#include "backends/linux/layer_stack.h"
#include "backends/linux/linux_storage.h"
#include "backends/linux/sandbox_maker.h"
#include "backends/linux/volume_guard.h"
#include "backends/system/random.h"
#include "backends/system/status.h"
#include "base/async/worker_pool.h"

namespace sandboxd {
namespace {

struct LinuxOptions {
  uint64_t min_free_space = uint64_t{512} << 20U;
  uint64_t max_volume_size = uint64_t{256} << 30U;
  std::optional<IdRange> ids;
};

int Cores() { return static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 2U, 32U)); }

class LinuxBackend : public Backend {
 public:
  LinuxBackend(BackendContext context, LinuxOptions options,
               std::unique_ptr<InnerKernel> kernel = nullptr)
      : context_(std::move(context)),
        options_(options),
        kernel_(std::move(kernel)),
        disk_guard_(context_.state_directory, options.min_free_space,
                    [this](std::vector<std::string> ids) {
                      return guard_worker_.Run(
                          [this, ids = std::move(ids)] { return maker_->MeasureDisks(ids); });
                    }),
        volume_guard_(options.max_volume_size, "backends." + context_.name + ".max_volume_size",
                      disk_guard_,
                      [this](const std::string& tree) { return MeasureVolume(tree); }) {}

  Task<BackendOffer> Probe() override {
    maker_.reset();  // That of a failed probe would take the next one's cgroups with it.
    ProbedHost host =
        co_await creators_.Run([this] { return ProbeHost(context_, options_.ids, kernel_.get()); });
    maker_ = std::move(host.maker);
    shared_ids_ = SharedIds(host.ids);
    ids_ = IdAllocator(UnsharedIds(host.ids));
    store_ = std::move(host.store);
    // It stops short of the floor, so that no sandbox is evicted for an image or a snapshot.
    const uint64_t floor = disk_guard_.floor();
    if (store_) {
      storage_ =
          MakeLinuxStorage(*maker_, *store_, shared_ids_, floor + (floor / 4), being_copied_);
    }
    co_return host.offer;
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    CO_RETURN_IF_ERROR(CheckLimits(spec.resources));
    CO_RETURN_IF_ERROR(disk_guard_.CheckRoom());
    CO_RETURN_IF_ERROR(volume_guard_.CheckRoom(WritableVolumes(spec)));
    GuestConfig config = NewGuestConfig(spec, backstop);
    CO_ASSIGN_OR_RETURN(const FileSources sources, ResolveSources(spec, config));
    const bool uses_store =
        !sources.layers.empty() ||
        std::ranges::any_of(spec.mounts, [](const Mount& mount) { return !mount.volume.empty(); });
    const IdRange ids = uses_store ? shared_ids_ : ids_.Take(id);
    config.boot_id = RandomHex(32);
    const auto make = [this, id, limits = spec.resources, ids, config, sources] {
      return maker_->Make(id, limits, ids, config, sources);
    };
    CO_ASSIGN_OR_RETURN(const SandboxMaker::Made made,
                        BackendStatusOr(co_await creators_.Run(make)));
    // Only what the request or its files bring could still fail. Without those, the rest of the
    // guest's start overlaps the daemon's records and its reply.
    if (!kernel_ && sources.layers.empty() && sources.folders.empty() && config.user.empty() &&
        config.working_directory.empty()) {
      const Placement placement = {.native_id = std::to_string(made.guest),
                                   .user = kSandboxUser,
                                   .working_directory = kWorkspace};
      co_return ExpectGuest(OpenBox(id, spec), config, placement);
    }
    auto met = co_await MeetGuest(OpenBox(id, spec), config.key, std::to_string(made.guest));
    if (met.ok()) co_return met;
    const auto explain = [this, id, made]() -> Result<> {
      // An inner kernel keeps its stderr open for as long as it runs.
      if (kernel_) RETURN_IF_ERROR(maker_->Destroy(id));
      return made.launcher->ExpectNoComplaint();
    };
    CO_RETURN_IF_ERROR(BackendStatus(co_await creators_.Run(explain)));
    co_return met;
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec spec,
                                                        Placement placement) override {
    CO_RETURN_IF_ERROR(RequireMaker());
    if (const std::optional<uint32_t> first = maker_->FirstIdOf(id)) ids_.Retake(id, *first);
    co_return RejoinGuest(OpenBox(id, spec), std::move(placement));
  }

  Task<absl::Status> Destroy(std::string id) override {
    CO_RETURN_IF_ERROR(RequireMaker());
    CO_RETURN_IF_ERROR(
        BackendStatus(co_await destroyers_.Run([this, id] { return maker_->Destroy(id); })));
    ids_.Return(id);
    disk_guard_.Remove(id);
    volume_guard_.Remove(id);
    frozen_guests_.erase(id);
    co_return absl::OkStatus();
  }

  Task<absl::Status> SetPaused(std::string id, bool paused) override {
    const auto set = [this, id, paused] { return BackendStatus(maker_->SetPaused(id, paused)); };
    CO_RETURN_IF_ERROR(co_await freezers_.Run(set));
    if (paused && kernel_) {
      frozen_guests_.insert(id);
    } else if (frozen_guests_.erase(id) > 0) {
      thawed_.NotifyAll();
    }
    co_return absl::OkStatus();
  }

  Storage* storage() override { return storage_.get(); }

  Task<absl::StatusOr<std::vector<std::string>>> List() override {
    return destroyers_.Run(
        [this] { return BackendStatusOr(SandboxFolder::List(context_.state_directory)); });
  }

 private:
  class LinuxBox : public Box {
   public:
    LinuxBox(LinuxBackend& backend, std::string id, bool disk_is_limited)
        : backend_(backend), id_(std::move(id)), disk_is_limited_(disk_is_limited) {}

    Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() override {
      const SandboxFolder folder(backend_.context_.state_directory, id_);
      // Dials would only pile up before a frozen guest.
      while (IsFrozen() && folder.IsListenedOn()) {
        co_await WithTimeout(std::chrono::seconds(5), NextNotification(backend_.thawed_));
      }
      co_return folder.Dial(backend_.maker_->dialling());
    }

    Task<Ending> ExplainEnd(Ending guess) override {
      if (backend_.kernel_ && guess.reason == EndReason::kGuestDied) {
        guess.message = backend_.maker_->ExplainEnd(id_);
      }
      co_return guess;
    }

    Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) override {
      return backend_.measurers_.Run(
          [maker = backend_.maker_.get(), id = id_, limited = disk_is_limited_, reported] {
            return BackendStatusOr(maker->MeasureUsage(id, limited, reported));
          });
    }

    bool HasOwnNetwork() const override { return true; }
    bool IsHeld() const override { return backend_.being_copied_.contains(id_) || IsFrozen(); }
    bool IsFrozen() const override { return backend_.frozen_guests_.contains(id_); }

    Task<Ending> AwaitEviction() override { return backend_.disk_guard_.AwaitEviction(id_); }

   private:
    LinuxBackend& backend_;
    std::string id_;
    bool disk_is_limited_;
  };

  absl::Status CheckLimits(const Resources& limits) const {
    if (!kernel_) return absl::OkStatus();
    const Result<Resources> whole = kernel_->HostLimits(limits);
    return whole.ok() ? absl::OkStatus() : MakeError(whole.status().reason, whole.status().message);
  }

  // Also gives `config` the image's defaults.
  absl::StatusOr<FileSources> ResolveSources(const SandboxSpec& spec, GuestConfig& config) {
    FileSources sources;
    for (const Mount& mount : spec.mounts) {
      ASSIGN_OR_RETURN(const LayerStack volume,
                       LayerStack::FromHandle(mount.contents.handle, *store_));
      sources.folders.push_back({mount.path, mount.read_only,
                                 volume.layers.empty() ? "" : *volume.layers[0].tree,
                                 mount.host_path, mount.host_root});
    }
    if (spec.root.handle.empty()) return sources;
    ASSIGN_OR_RETURN(LayerStack root, LayerStack::FromHandle(spec.root.handle, *store_));
    for (const LayerStack::Layer& layer : root.layers) sources.layers.push_back(*layer.tree);
    sources.image_layers = root.image_layers();
    ImageDefaults& image = root.defaults;
    if (config.user.empty()) config.user = image.user;
    sources.add_user = config.user.empty() || config.user == "user" || config.user == "1000";
    sources.image_directory = image.working_directory;
    if (!image.working_directory.empty()) {
      config.working_directory =
          spec.working_directory.empty()
              ? image.working_directory
              : (std::filesystem::path(image.working_directory) / spec.working_directory).native();
    }
    config.image_environment = std::move(image.environment);
    return sources;
  }

  std::vector<VolumeGuard::Volume> WritableVolumes(const SandboxSpec& spec) const {
    std::vector<VolumeGuard::Volume> volumes;
    for (const Mount& mount : spec.mounts) {
      if (mount.volume.empty() || mount.read_only || !store_) continue;
      const auto stack = LayerStack::FromHandle(mount.contents.handle, *store_);
      if (stack.ok() && !stack->layers.empty())
        volumes.push_back({*stack->layers[0].tree, mount.volume});
    }
    return volumes;
  }

  Task<Result<uint64_t>> MeasureVolume(const std::string& tree) {
    return measurers_.Run([this, folder = store_->directory() / tree]() -> Result<uint64_t> {
      ASSIGN_OR_RETURN(const std::vector<uint64_t> sizes, maker_->launcher().Measure({{folder}}));
      return sizes[0];
    });
  }

  std::unique_ptr<Box> OpenBox(const std::string& id, const SandboxSpec& spec) {
    disk_guard_.Add(id);
    volume_guard_.Add(id, WritableVolumes(spec));
    return std::make_unique<LinuxBox>(*this, id, spec.resources.disk_bytes != 0);
  }

  absl::Status RequireMaker() const {
    if (maker_) return absl::OkStatus();
    return Error(Reason::kBackendUnavailable, "the ", context_.name,
                 " backend cannot run its launcher here");
  }

  BackendContext context_;
  LinuxOptions options_;
  std::unique_ptr<InnerKernel> kernel_;  // Null for the host's.
  std::unique_ptr<SandboxMaker> maker_;
  IdRange shared_ids_;
  IdAllocator ids_{IdRange()};
  std::unique_ptr<TreeStore> store_;
  std::set<std::string> being_copied_;
  std::set<std::string> frozen_guests_;  // A pause stops an inner kernel as a whole.
  Condition thawed_;
  std::unique_ptr<Storage> storage_;
  // Apart, so that removing or measuring a huge tree holds up nothing else. Destroying mostly waits
  // for the kernel.
  WorkerPool creators_{Cores()};
  WorkerPool destroyers_{2 * Cores()};
  WorkerPool measurers_{2};
  WorkerPool freezers_{2};
  WorkerPool guard_worker_{1};
  DiskGuard disk_guard_;
  VolumeGuard volume_guard_;
};

absl::StatusOr<LinuxOptions> ReadOptions(Settings& settings, IdRange usual) {
  constexpr int64_t kIdLimit = UINT32_MAX;
  LinuxOptions options;
  ASSIGN_OR_RETURN(options.min_free_space,
                   settings.GetSize("min_free_space", options.min_free_space));
  ASSIGN_OR_RETURN(options.max_volume_size,
                   settings.GetSize("max_volume_size", options.max_volume_size));
  if (options.max_volume_size == 0)
    return settings.Invalid("max_volume_size", "must be more than 0");
  ASSIGN_OR_RETURN(const int64_t first,
                   settings.GetInteger("first_id", usual.first, kIdsPerSandbox, kIdLimit));
  ASSIGN_OR_RETURN(const int64_t count,
                   settings.GetInteger("id_count", usual.count, kIdsPerSandbox, kIdLimit));
  if (first + count > kIdLimit) {
    return settings.Invalid("first_id", "plus id_count must be below 4294967296");
  }
  if (first != usual.first || count != usual.count) {
    options.ids = {static_cast<uint32_t>(first), static_cast<uint32_t>(count)};
  }
  return options;
}

}  // namespace

BackendFactory LinuxBackendFactory() {
  return {.name = "linux", .configure = [](Settings& settings) -> absl::StatusOr<BackendMaker> {
            ASSIGN_OR_RETURN(const LinuxOptions options, ReadOptions(settings, kDefaultRootIds));
            return [options](const BackendContext& context) {
              return std::make_unique<LinuxBackend>(context, options);
            };
          }};
}

absl::StatusOr<BackendMaker> ConfigureOnInnerKernel(Settings& settings, InnerKernelMaker make) {
  ASSIGN_OR_RETURN(const LinuxOptions options, ReadOptions(settings, kInnerKernelRootIds));
  return [options, make = std::move(make)](const BackendContext& context) {
    return std::make_unique<LinuxBackend>(context, options, make());
  };
}

}  // namespace sandboxd
