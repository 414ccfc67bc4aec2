#include "daemon/storage/asset.h"

#include <array>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "daemon/core/random_id.h"
#include "nlohmann/json.hpp"

namespace sandboxd {
namespace {

constexpr int kAssetVersion = 1;

// Lists the keys once, for writing and reading.
void VisitAsset(auto& asset, const auto& field) {
  field("tenant", asset.tenant);
  field("backend", asset.backend);
  field("name", asset.name);
  field("labels", asset.labels);
  field("size_bytes", asset.size_bytes);
  field("handle", asset.handle);
  if (asset.kind == AssetKind::kImage) field("config_digest", asset.config_digest);
  if (asset.kind != AssetKind::kSnapshot) return;
  field("request_id", asset.request.id);
  field("request_fingerprint", asset.request.fingerprint);
  field("sandbox_id", asset.sandbox_id);
  field("image", asset.image);
  field("user", asset.user);
  field("working_directory", asset.working_directory);
  field("skipped", asset.skipped);
  field("skipped_count", asset.skipped_count);
}

}  // namespace

std::string NameOf(AssetKind kind) {
  return std::array{"image", "snapshot", "volume"}.at(static_cast<size_t>(kind));
}

std::string NewAssetId(AssetKind kind) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"im-", kSnapshotIdPrefix, "vo-"});
  return RandomId(kPrefixes.at(static_cast<size_t>(kind)));
}

Document AssetDocument(const Asset& asset) {
  nlohmann::json json = {
      {"version", kAssetVersion},
      {"create_time", std::chrono::nanoseconds(asset.create_time.time_since_epoch()).count()}};
  VisitAsset(asset, [&](const char* key, const auto& value) { json[key] = value; });
  if (asset.pulled) json["pulled"] = true;
  return {NameOf(asset.kind), asset.id,
          json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

absl::StatusOr<Asset> ReadAssetDocument(AssetKind kind, const Document& document) {
  try {
    const auto json = nlohmann::json::parse(document.record);
    if (json.at("version") != kAssetVersion) {
      return absl::FailedPreconditionError(absl::StrCat("a newer sandboxd wrote ", document.key,
                                                        " in the database; upgrade this one"));
    }
    Asset asset = {.kind = kind, .id = document.key};
    asset.create_time = Time(std::chrono::nanoseconds(json.at("create_time").get<int64_t>()));
    VisitAsset(asset, [&](const char* key, auto& value) { json.at(key).get_to(value); });
    asset.pulled = json.value("pulled", false);
    return asset;
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(
        absl::StrCat(document.key, " in the database is corrupt (JSON error ", error.id, ")"));
  }
}

}  // namespace sandboxd
