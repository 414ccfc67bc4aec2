#include "daemon/storage/catalog.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/audit/noted_first.h"
#include "daemon/core/error.h"
#include "daemon/store/uncancelled.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr std::array kAssetKinds = {AssetKind::kImage, AssetKind::kSnapshot, AssetKind::kVolume};
constexpr std::chrono::seconds kPauseAfterFailedCollection{10};

// The pulled images that must go for the rest to fit in `cache_bytes`, least recently used first.
// The most recent stays, or one that is larger than the cache would go before its first use.
std::vector<AssetView> ImagesBeyond(uint64_t cache_bytes, const auto& shelves) {
  std::vector<AssetView> images;
  uint64_t bytes = 0;
  for (const auto& [shelf, assets] : shelves) {
    if (shelf.first != AssetKind::kImage) break;
    for (const auto& [age, image] : assets) {
      if (!image->pulled || image->size_bytes == 0) continue;
      images.push_back(image);
      bytes += image->size_bytes;
    }
  }
  std::vector<AssetView> surplus;
  if (cache_bytes == 0 || bytes <= cache_bytes) return surplus;
  std::ranges::sort(images, {}, [](const AssetView& image) {
    return std::max(image->create_time, image->last_use);
  });
  images.pop_back();
  for (const AssetView& image : images) {
    if (bytes <= cache_bytes || image->users > 0) continue;
    surplus.push_back(image);
    bytes -= image->size_bytes;
  }
  return surplus;
}

}  // namespace

Catalog::Catalog(StorageSettings settings, const Registry& registry, Store& store,
                 const TenantDirectory& tenants, AuditLog& audit)
    : settings_(std::move(settings)),
      registry_(registry),
      store_(store),
      tenants_(tenants),
      audit_(audit) {}

absl::Status Catalog::Load() {
  for (const AssetKind kind : kAssetKinds) {
    for (const Document& document : store_.TakeDocuments(NameOf(kind))) {
      ASSIGN_OR_RETURN(Asset asset, ReadAssetDocument(kind, document));
      const absl::StatusOr<HeldContents> contents = Open(asset.backend, asset.handle);
      if (!contents.ok()) {
        return absl::DataLossError(
            absl::StrCat(asset.id, " cannot be opened: ", contents.status().message()));
      }
      asset.contents = *contents;
      newest_ = std::max(newest_, asset.create_time);
      ByAge& shelf = shelves_[{kind, asset.tenant}];
      const Time age = asset.create_time;
      shelf[age] = std::make_shared<Asset>(std::move(asset));
    }
  }
  return absl::OkStatus();
}

void Catalog::StartCollecting() { tasks_.Spawn(CollectWhenDue()); }

void Catalog::Reopen(const std::string& backend) {
  const auto reopen = [&](Asset& asset) {
    if (asset.backend != backend || asset.contents) return;
    const absl::StatusOr<HeldContents> contents = Open(backend, asset.handle);
    asset.contents = contents.value_or(nullptr);
    if (contents.ok()) return;
    Log(LogLevel::kError, "what a backend keeps cannot be opened, so nothing is collected",
        {{"error", contents.status().message()}});
    may_collect_ = false;
  };
  for (const auto& [shelf, assets] : shelves_) {
    for (const auto& [age, asset] : assets) reopen(*asset);
  }
  for (Asset* const asset : in_use_) reopen(*asset);
  CollectSoon();
}

const Catalog::ByAge& Catalog::All(AssetKind kind, const std::string& tenant) const {
  static const auto* const none = new ByAge();
  const auto found = shelves_.find({kind, tenant});
  return found == shelves_.end() ? *none : found->second;
}

AssetView Catalog::Find(AssetKind kind, const std::string& tenant, std::string_view which,
                        std::string_view backend) const {
  if (which.empty()) return nullptr;
  for (const auto& [age, asset] : All(kind, tenant)) {
    if (asset->id == which ||
        (asset->name == which && (kind != AssetKind::kImage || asset->backend == backend))) {
      return asset;
    }
  }
  return nullptr;
}

AssetUse Catalog::Use(const AssetView& asset) {
  const std::shared_ptr<Asset> used = std::const_pointer_cast<Asset>(asset);
  ++used->users;
  used->last_use = Now();
  in_use_.insert(used.get());
  return {used.get(), [this, used = used](const Asset* /*same*/) mutable {
            if (--used->users == 0) {
              in_use_.erase(used.get());
              if (!IsListed(*used) ||
                  (used->pulled && !ImagesBeyond(settings_.images.cache_bytes, shelves_).empty())) {
                CollectSoon();
              }
            }
            used.reset();
          }};
}

AssetUse Catalog::Reuse(const std::string& tenant, const std::string& backend,
                        const ContentsLink& link) {
  for (const AssetKind kind : kAssetKinds) {
    if (const AssetView asset = Find(kind, tenant, link.id)) return Use(asset);
  }
  const absl::StatusOr<HeldContents> contents = Open(backend, link.handle);
  if (!contents.ok()) {
    Log(LogLevel::kError, "what a sandbox stands on cannot be opened, so nothing is collected",
        {{"error", contents.status().message()}});
    may_collect_ = false;
  }
  Asset deleted = {.tenant = tenant, .contents = contents.value_or(nullptr)};
  if (deleted.contents) deleted.size_bytes = deleted.contents->size_bytes();
  deleted.handle = link.handle;
  deleted.backend = backend;
  const auto twin = std::ranges::find_if(in_use_, [&](const Asset* other) {
    return other->tenant == tenant && other->handle == link.handle;
  });
  if (twin != in_use_.end()) deleted.size_bytes = 0;  // Its other forks have it too.
  return Use(std::make_shared<Asset>(std::move(deleted)));
}

absl::Status Catalog::CheckRoom(const Asset& asset) const {
  const Tenant* const tenant = tenants_.Find(asset.tenant);
  if (tenant == nullptr || tenant->create_time > asset.asked_time) {
    return Error(Reason::kTenantNotFound, "tenant ", Quoted(asset.tenant), " has been deleted");
  }
  const std::string kind = NameOf(asset.kind);
  const AssetView namesake = Find(asset.kind, asset.tenant, asset.name, asset.backend);
  if (namesake && asset.kind != AssetKind::kImage) {
    return Error(Reason::kNameTaken, "a ", kind, " already has the name ", Quoted(asset.name),
                 "; delete it, or choose another name");
  }
  const uint32_t most =
      std::array{settings_.max_images, settings_.max_snapshots, settings_.max_volumes}.at(
          static_cast<size_t>(asset.kind));
  if (!namesake && All(asset.kind, asset.tenant).size() >= most) {
    return Error(Reason::kLimitReached, "the tenant may have ", most, " ", kind, "s (storage.",
                 kind, "s); delete some");
  }
  if (asset.kind == AssetKind::kSnapshot && asset.size_bytes > settings_.max_snapshot_bytes) {
    return Error(Reason::kLimitReached, "the snapshot would take ", FormatSize(asset.size_bytes),
                 ", but one may take ", FormatSize(settings_.max_snapshot_bytes),
                 " (storage.snapshot_size); delete files in the sandbox, or keep them in a volume");
  }
  if (settings_.max_bytes == 0 || asset.kind == AssetKind::kVolume) return absl::OkStatus();
  uint64_t bytes = asset.size_bytes;
  for (const AssetKind counted : {AssetKind::kImage, AssetKind::kSnapshot}) {
    for (const auto& [age, other] : All(counted, asset.tenant)) {
      if (other != namesake) bytes += other->size_bytes;
    }
  }
  for (const Asset* const other : in_use_) {
    if (other->tenant == asset.tenant && !IsListed(*other)) bytes += other->size_bytes;
  }
  if (bytes <= settings_.max_bytes) return absl::OkStatus();
  return Error(Reason::kLimitReached, "the tenant's images and snapshots would take ",
               FormatSize(bytes), ", but may take ", FormatSize(settings_.max_bytes),
               " (storage.size); delete some");
}

bool Catalog::IsListed(const Asset& asset) const {
  return All(asset.kind, asset.tenant).contains(asset.create_time);
}

template <typename T>
Task<T> Catalog::InTurn(Task<T> change) {
  while (changing_) co_await changed_.Wait();
  changing_ = true;
  T result = co_await change;
  changing_ = false;
  changed_.NotifyAll();
  CollectSoon();
  co_return result;
}

Task<absl::StatusOr<AssetView>> Catalog::Add(Asset asset) {
  return Uncancelled(tasks_, InTurn(AddNow(std::move(asset))));
}

Task<absl::StatusOr<std::vector<AssetView>>> Catalog::Delete(std::string caller, AssetKind kind,
                                                             std::string tenant, Choice chosen) {
  return Uncancelled(
      tasks_, InTurn(DeleteNow(std::move(caller), {kind, std::move(tenant)}, std::move(chosen))));
}

Task<absl::Status> Catalog::DeleteTenant(std::string tenant) {
  const Choice every = [](const Asset& /*asset*/) { return true; };
  const std::string caller = "daemon";
  for (const AssetKind kind : kAssetKinds) {
    CO_RETURN_IF_ERROR(co_await Delete(caller, kind, tenant, every));
  }
  co_return absl::OkStatus();
}

Task<absl::Status> Catalog::DeleteAll() {
  tasks_.Cancel();
  shelves_.clear();
  return Collect();
}

void Catalog::CollectSoon() {
  collection_due_ = true;
  collection_wanted_.NotifyAll();
}

std::shared_ptr<void> Catalog::SuspendCollecting() {
  ++suspensions_;
  return {nullptr, [this](void* /*nothing*/) {
            --suspensions_;
            CollectSoon();
          }};
}

Task<absl::StatusOr<AssetView>> Catalog::AddNow(Asset asset) {
  asset.handle = asset.contents->Handle();
  asset.size_bytes = asset.contents->size_bytes();
  CO_RETURN_IF_ERROR(CheckRoom(asset));
  asset.id = NewAssetId(asset.kind);
  asset.create_time = newest_ = std::max(Now(), newest_ + Time::duration(1));
  const AssetView replaced = Find(asset.kind, asset.tenant, asset.name, asset.backend);
  if (replaced && replaced->handle == asset.handle &&
      replaced->config_digest == asset.config_digest && replaced->pulled == asset.pulled) {
    co_return replaced;
  }
  Change change = {.put_documents = {AssetDocument(asset)}};
  if (replaced) change.erase_documents.push_back({NameOf(asset.kind), replaced->id});
  CO_RETURN_IF_ERROR(co_await Commit(std::move(change)));
  ByAge& shelf = shelves_[{asset.kind, asset.tenant}];
  if (replaced) shelf.erase(replaced->create_time);
  co_return shelf[newest_] = std::make_shared<Asset>(std::move(asset));
}

Task<absl::StatusOr<std::vector<AssetView>>> Catalog::DeleteNow(std::string caller, Shelf shelf,
                                                                Choice chosen) {
  const std::string kind = NameOf(shelf.first);
  std::vector<AssetView> deleted;
  Change change;
  for (const auto& [age, asset] : All(shelf.first, shelf.second)) {
    if (!chosen(*asset)) continue;
    if (asset->kind == AssetKind::kVolume && asset->users > 0) {
      co_return Error(Reason::kVolumeInUse, "a sandbox has the volume ", Quoted(asset->name),
                      "; delete that first");
    }
    deleted.push_back(asset);
    change.erase_documents.push_back({kind, asset->id});
  }
  if (deleted.empty()) co_return deleted;
  // They go from sight first, so that no sandbox takes one meanwhile.
  ByAge& assets = shelves_[shelf];
  for (const AssetView& asset : deleted) assets.erase(asset->create_time);
  const std::string action = kind + ".delete";
  std::vector<AuditRecord> records;
  records.reserve(deleted.size());
  for (const AssetView& asset : deleted) {
    records.push_back({.action = action,
                       .caller = caller,
                       .tenant = asset->tenant,
                       .outcome = kSucceeded,
                       .details = {{"id", asset->id}, {"name", asset->name}}});
  }
  const absl::Status stored =
      co_await NotedFirst(audit_, std::move(records), Commit(std::move(change)));
  for (const AssetView& asset : deleted) {
    if (!stored.ok()) assets[asset->create_time] = std::const_pointer_cast<Asset>(asset);
  }
  if (assets.empty()) shelves_.erase(shelf);
  CO_RETURN_IF_ERROR(stored);
  co_return deleted;
}

// A change that was stored but not synced may or may not last, so the contents of both must.
Task<absl::Status> Catalog::Commit(Change change) {
  CO_RETURN_IF_ERROR(co_await store_.Commit(std::move(change)));
  const absl::Status synced = co_await store_.Sync();
  if (!synced.ok()) may_collect_ = false;
  co_return synced;
}

absl::StatusOr<HeldContents> Catalog::Open(const std::string& backend,
                                           const std::string& handle) const {
  const absl::StatusOr<const RegisteredBackend*> registered = registry_.FindAvailable(backend);
  Storage* const storage = registered.ok() ? (*registered)->backend->storage() : nullptr;
  return storage == nullptr ? HeldContents() : storage->Open(handle);
}

Task<absl::Status> Catalog::Collect() {
  absl::Status status;
  for (const auto& [name, registered] : registry_.all()) {
    Storage* const storage =
        registered.Availability().ok() ? registered.backend->storage() : nullptr;
    if (storage == nullptr || !may_collect_ || suspensions_ > 0) continue;
    status.Update(co_await storage->Collect());
  }
  co_return status;
}

Task<> Catalog::TrimImageCache() {
  const std::string caller = "daemon";
  for (const AssetView& image : ImagesBeyond(settings_.images.cache_bytes, shelves_)) {
    const Choice chosen = [id = image->id](const Asset& asset) {
      return asset.id == id && asset.users == 0;
    };
    const auto deleted = co_await Delete(caller, AssetKind::kImage, image->tenant, chosen);
    if (deleted.ok()) continue;
    // The store has logged the cause, and the attempt has asked for another round.
    co_await Sleep(kPauseAfterFailedCollection);
    break;
  }
}

Task<> Catalog::CollectWhenDue() {
  while (true) {
    while (!collection_due_) co_await collection_wanted_.Wait();
    // Whoever asked for it lets go of its views first.
    co_await Sleep(std::chrono::milliseconds(50));
    collection_due_ = false;
    co_await TrimImageCache();
    const absl::Status collected = co_await Collect();
    if (collected.ok()) continue;
    Log(LogLevel::kError, "unused layers could not be removed, and will be tried again",
        {{"error", collected.message()}});
    collection_due_ = true;
    co_await Sleep(kPauseAfterFailedCollection);
  }
}

}  // namespace sandboxd
