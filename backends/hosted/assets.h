#ifndef BACKENDS_HOSTED_ASSETS_H_
#define BACKENDS_HOSTED_ASSETS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/hosted/config.h"
#include "backends/hosted/ledger.h"
#include "backends/hosted/provider.h"
#include "daemon/core/backend_factory.h"
#include "daemon/core/storage.h"

namespace sandboxd::hosted {

// Snapshots and volumes that a provider keeps. An image is only its reference, which the provider
// pulls at each create.
class Assets : public Storage {
 public:
  // Takes a snapshot with that name of the sandbox with that id, and returns its native id.
  using Snapshotter = std::function<Task<absl::StatusOr<std::string>>(std::string, std::string)>;

  Assets(const BackendContext& context, const Config& config, Provider& provider, std::string owner,
         WorkerPool& worker, Snapshotter snapshotter);

  // Puts the sandbox's image or snapshot, and its volumes, in `order`.
  static absl::Status AddSources(const SandboxSpec& spec, Order& order);

  // Refuses a volume that the provider cannot put where it is wanted, or cannot share with the
  // sandboxes that were noted.
  absl::Status CheckMounts(const SandboxSpec& spec) const;
  void Note(const std::string& id, const SandboxSpec& spec);
  void Forget(const std::string& id) { mounts_.erase(id); }

  absl::StatusOr<HeldContents> Open(std::string_view handle) override;
  Task<absl::StatusOr<NewImage>> PullImage(ImageOrder order, RegistryAccess access) override;
  Task<absl::StatusOr<NewImage>> ImportImage(ImageOrder order,
                                             Source<std::string> archive) override;
  Task<absl::StatusOr<NewSnapshot>> Snapshot(std::string id, SandboxSpec spec) override;
  Task<absl::StatusOr<HeldContents>> MakeVolume() override;
  Task<absl::Status> Collect() override;

 private:
  // A volume, or else a snapshot of the sandbox `id`.
  Task<absl::StatusOr<HeldContents>> Make(bool is_volume, std::string id);

  const Config& config_;
  Provider& provider_;
  const std::string owner_;
  const Snapshotter snapshotter_;
  Ledger ledger_;  // The native id of each, by name.
  std::map<std::string, std::weak_ptr<const Contents>> held_;
  std::map<std::string, std::vector<Mount>> mounts_;  // By sandbox.
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_ASSETS_H_
