#ifndef DAEMON_STORAGE_ASSET_H_
#define DAEMON_STORAGE_ASSET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/core/storage.h"
#include "daemon/store/records.h"

namespace sandboxd {

inline constexpr std::string_view kSnapshotIdPrefix = "sn-";

enum class AssetKind : uint8_t { kImage, kSnapshot, kVolume };

// Such as "image": the kind of its document, and the start of its actions in the audit trail.
std::string NameOf(AssetKind kind);

std::string NewAssetId(AssetKind kind);

// An image, a snapshot or a volume of one tenant.
struct Asset {
  AssetKind kind = AssetKind::kImage;
  std::string id;
  std::string tenant;
  std::string backend;
  std::string name;  // An image's is its reference. A snapshot need have none.
  Labels labels;
  Time create_time;  // No two have the same.
  uint64_t size_bytes = 0;
  std::string handle;

  // Of an image.
  std::string config_digest;
  bool pulled = false;  // So it can be had again.

  // Of a snapshot.
  RequestKey request;
  std::string sandbox_id;
  std::string image;
  std::string user;
  std::string working_directory;
  std::vector<std::string> skipped;
  uint64_t skipped_count = 0;

  // Not stored.
  Time asked_time = Now();  // A tenant that is newer only has the name of the one that asked.
  HeldContents contents;    // Null while its backend cannot open it.
  int users = 0;
  Time last_use;  // Since the daemon started.
};

using AssetView = std::shared_ptr<const Asset>;

Document AssetDocument(const Asset& asset);
absl::StatusOr<Asset> ReadAssetDocument(AssetKind kind, const Document& document);

}  // namespace sandboxd

#endif  // DAEMON_STORAGE_ASSET_H_
