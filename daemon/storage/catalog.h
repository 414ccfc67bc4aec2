#ifndef DAEMON_STORAGE_CATALOG_H_
#define DAEMON_STORAGE_CATALOG_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/tenant.h"
#include "daemon/registry/registry.h"
#include "daemon/storage/asset.h"
#include "daemon/storage/storage_settings.h"
#include "daemon/store/store.h"

namespace sandboxd {

// While a copy lives, the asset counts as in use, and its contents stay even if it is deleted.
using AssetUse = std::shared_ptr<const Asset>;

// Every tenant's images, snapshots and volumes. Changes take turns, are on the disk when they
// return, and go on if their caller is cancelled. Contents are stored before their record and
// removed after it, so a crash leaves at most contents that the next start collects.
class Catalog {
 public:
  using ByAge = std::map<Time, std::shared_ptr<Asset>>;
  using Choice = std::function<bool(const Asset&)>;

  // The references must outlive it, and it must outlive every AssetUse.
  Catalog(StorageSettings settings, const Registry& registry, Store& store,
          const TenantDirectory& tenants, AuditLog& audit);

  // Call it once, after the backends are probed.
  absl::Status Load();
  // Call it once the stored sandboxes have their uses. Nothing is collected before.
  void StartCollecting();
  // Holds the contents on a backend that was unavailable until now, before anything is collected.
  void Reopen(const std::string& backend);

  const StorageSettings& settings() const { return settings_; }
  void Reconfigure(StorageSettings settings) { settings_ = std::move(settings); }

  const ByAge& All(AssetKind kind, const std::string& tenant) const;

  // `which` is an id or a name. An image is found only on its `backend`. Null if there is none.
  AssetView Find(AssetKind kind, const std::string& tenant, std::string_view which,
                 std::string_view backend = "") const;

  AssetUse Use(const AssetView& asset);
  // For a stored sandbox, whose asset may have been deleted.
  AssetUse Reuse(const std::string& tenant, const std::string& backend, const ContentsLink& link);

  // Fails if Add would refuse this asset now.
  absl::Status CheckRoom(const Asset& asset) const;

  // Gives it an id, a time and a size. An image replaces any other with its name.
  Task<absl::StatusOr<AssetView>> Add(Asset asset);

  // Yields those that it deleted. Fails with kVolumeInUse.
  Task<absl::StatusOr<std::vector<AssetView>>> Delete(std::string caller, AssetKind kind,
                                                      std::string tenant, Choice chosen);

  // Its sandboxes must be gone.
  Task<absl::Status> DeleteTenant(std::string tenant);
  Task<absl::Status> DeleteAll();

  // Has the backends soon remove what nothing holds any more.
  void CollectSoon();

  // No collection begins while the result lives, so all that is stored from now on keeps its
  // contents.
  std::shared_ptr<void> SuspendCollecting();

 private:
  using Shelf = std::pair<AssetKind, std::string>;  // With a tenant.

  bool IsListed(const Asset& asset) const;
  template <typename T>
  Task<T> InTurn(Task<T> change);
  Task<absl::StatusOr<AssetView>> AddNow(Asset asset);
  Task<absl::StatusOr<std::vector<AssetView>>> DeleteNow(std::string caller, Shelf shelf,
                                                         Choice chosen);
  Task<absl::Status> Commit(Change change);
  absl::StatusOr<HeldContents> Open(const std::string& backend, const std::string& handle) const;
  Task<absl::Status> Collect();
  Task<> CollectWhenDue();
  Task<> TrimImageCache();

  StorageSettings settings_;
  const Registry& registry_;
  Store& store_;
  const TenantDirectory& tenants_;
  AuditLog& audit_;
  std::map<Shelf, ByAge> shelves_;
  std::set<Asset*> in_use_;  // Deleted ones too.
  Time newest_;
  bool changing_ = false;
  Condition changed_;
  bool may_collect_ = true;  // Not once a sandbox's contents could not be held.
  bool collection_due_ = true;
  int suspensions_ = 0;
  Condition collection_wanted_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_STORAGE_CATALOG_H_
