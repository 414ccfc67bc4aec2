#include "backends/linux/linux_storage.h"

#include <atomic>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "backends/images/image_archive.h"
#include "backends/images/registry_client.h"
#include "backends/linux/layer_maker.h"
#include "backends/linux/layer_stack.h"
#include "backends/linux/tree_archiver.h"
#include "backends/system/status.h"
#include "base/async/worker_pool.h"

namespace sandboxd {
namespace {

// Several times what one tenant may use.
constexpr int kImageThreads = 16;
constexpr int kCopyThreads = 4;

class LinuxStorage : public Storage {
 public:
  LinuxStorage(const SandboxMaker& sandboxes, TreeStore& store, IdRange ids,
               uint64_t min_free_bytes, std::set<std::string>& being_copied)
      : sandboxes_(sandboxes),
        store_(store),
        being_copied_(being_copied),
        layers_(sandboxes, store, ids, min_free_bytes),
        archiver_(sandboxes.launcher(), store, ids, min_free_bytes) {}

  absl::StatusOr<HeldContents> Open(std::string_view handle) override {
    ASSIGN_OR_RETURN(LayerStack stack, LayerStack::FromHandle(handle, store_));
    return std::make_shared<LayerStack>(std::move(stack));
  }

  Task<absl::StatusOr<NewImage>> PullImage(ImageOrder order, RegistryAccess access) override {
    const absl::Cleanup stop = [&] { order.transfer->cancelled = true; };
    const auto pull = [this, order, access]() -> absl::StatusOr<NewImage> {
      ASSIGN_OR_RETURN(const ImageSource source,
                       FindInRegistry(order, access, layers_.RoomFor(order)));
      return layers_.MakeImage(source, order);
    };
    co_return co_await Started(image_workers_, kImageThreads).Run(pull);
  }

  Task<absl::StatusOr<NewImage>> ImportImage(ImageOrder order,
                                             Source<std::string> archive) override {
    const absl::Cleanup stop = [&] { order.transfer->cancelled = true; };
    CO_ASSIGN_OR_RETURN(Spool made, Spool::Make(layers_.RoomFor(order)));
    const auto spool = std::make_shared<Spool>(std::move(made));
    while (true) {
      CO_ASSIGN_OR_RETURN(std::optional<std::string> data, co_await archive());
      if (!data) break;
      auto append = [spool, bytes = *std::move(data)] { return spool->Append(bytes); };
      CO_RETURN_IF_ERROR(co_await Started(spool_worker_, 1).Run(std::move(append)));
    }
    const auto unpack = [this, order, spool]() -> absl::StatusOr<NewImage> {
      ASSIGN_OR_RETURN(const ImageSource source,
                       FindInArchive(spool->blob(), order, layers_.RoomFor(order)));
      return layers_.MakeImage(source, order);
    };
    co_return co_await Started(image_workers_, kImageThreads).Run(unpack);
  }

  Task<absl::StatusOr<NewSnapshot>> Snapshot(std::string id, SandboxSpec spec) override {
    CO_ASSIGN_OR_RETURN(LayerStack base, LayerStack::FromHandle(spec.root.handle, store_));
    const auto cancelled = std::make_shared<std::atomic<bool>>(false);
    being_copied_.insert(id);
    const absl::Cleanup stop = [&] {
      *cancelled = true;
      being_copied_.erase(id);
    };
    const auto copy = [this, id, limited = spec.resources.disk_bytes != 0, base,
                       cancelled]() -> absl::StatusOr<NewSnapshot> {
      if (*cancelled) return absl::CancelledError("the daemon is stopping");
      return layers_.MakeSnapshot(id, limited, base);
    };
    co_return co_await Started(copy_workers_, kCopyThreads).Run(copy);
  }

  Task<absl::StatusOr<HeldContents>> MakeVolume() override {
    return Started(copy_workers_, kCopyThreads).Run([this] { return layers_.MakeVolume(); });
  }

  Task<absl::Status> Collect() override {
    // Chosen now: when the daemon stops, it lets go of all that it means to keep.
    auto remove = [this, names = store_.TakeUnheld()] {
      absl::Status status;
      for (const std::string& name : names) {
        const Result<> removed = sandboxes_.launcher().Remove(store_.directory(), name);
        if (!removed.ok()) store_.Hold(name);
        status.Update(BackendStatus(removed));
      }
      return status;
    };
    co_return co_await remover_.Run(std::move(remove));
  }

  StorageArchiver* archiver() override { return &archiver_; }

 private:
  // Most daemons never need these threads.
  static WorkerPool& Started(std::optional<WorkerPool>& pool, int threads) {
    return pool ? *pool : pool.emplace(threads);
  }

  const SandboxMaker& sandboxes_;
  TreeStore& store_;
  std::set<std::string>& being_copied_;
  const LayerMaker layers_;
  TreeArchiver archiver_;
  std::optional<WorkerPool> image_workers_;
  std::optional<WorkerPool> spool_worker_;
  std::optional<WorkerPool> copy_workers_;
  WorkerPool remover_{1};
};

}  // namespace

std::unique_ptr<Storage> MakeLinuxStorage(const SandboxMaker& sandboxes, TreeStore& store,
                                          IdRange ids, uint64_t min_free_bytes,
                                          std::set<std::string>& being_copied) {
  return std::make_unique<LinuxStorage>(sandboxes, store, ids, min_free_bytes, being_copied);
}

}  // namespace sandboxd
