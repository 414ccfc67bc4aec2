#include "backends/docker/image_parcel.h"

#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/images/archive_reader.h"
#include "backends/images/layer_tar.h"
#include "backends/json/json.h"
#include "base/status_macros.h"

namespace sandboxd::docker {
namespace {

struct ByteCounter : LayerSink {
  absl::Status Add(const LayerEntry& entry) override {
    bytes += entry.size;
    return absl::OkStatus();
  }
  absl::Status Write(std::string_view /*contents*/) override { return absl::OkStatus(); }

  uint64_t bytes = 0;
};

// Docker reads zstd only since version 23.
absl::StatusOr<Blob> WithoutZstd(Blob layer, const SpoolRoom& room) {
  std::array<char, 4> start{};
  ASSIGN_OR_RETURN(const std::string_view magic, layer.Read(0, start));
  if (magic != "\x28\xb5\x2f\xfd") return layer;
  ASSIGN_OR_RETURN(Spool spool, Spool::Make(room));
  ASSIGN_OR_RETURN(const NextBytes unpacked, Decompressed(std::move(layer)));
  while (true) {
    ASSIGN_OR_RETURN(const std::string_view piece, unpacked());
    if (piece.empty()) return spool.blob();
    RETURN_IF_ERROR(spool.Append(piece));
  }
}

}  // namespace

std::deque<TarMember> ParcelOf(const std::string& name, std::vector<TarMember> layers) {
  std::deque<TarMember> members;
  std::vector<std::string> digests;
  std::vector<std::string> paths;
  for (TarMember& layer : layers) {
    digests.push_back(layer.name);
    paths.push_back(layer.name = absl::StrCat(paths.size(), ".tar"));
    members.push_back(std::move(layer));
  }
  const Json config = {{"os", "linux"},
                       {"architecture", "amd64"},
                       {"created", "1970-01-01T00:00:00Z"},
                       {"comment", name},
                       {"config", Json::object()},
                       {"history", Json::array_t(digests.size(), Json::object())},
                       {"rootfs", {{"type", "layers"}, {"diff_ids", digests}}}};
  const Json entry = {
      {"Config", "config.json"}, {"RepoTags", Json::array({name})}, {"Layers", paths}};
  members.push_back({.name = "config.json", .text = TextOf(config)});
  members.push_back({.name = "manifest.json", .text = TextOf(Json::array({entry}))});
  return members;
}

absl::StatusOr<FetchedLayers> FetchLayers(const ImageSource& source, const ImageOrder& order,
                                          const SpoolRoom& room) {
  for (const ImageSource::Layer& layer : source.layers) {
    order.transfer->total_bytes += layer.packed_bytes;
  }
  FetchedLayers fetched;
  ByteCounter files;
  for (size_t i = 0; i < source.layers.size(); ++i) {
    const std::string& digest = source.config.diff_ids[i];
    ASSIGN_OR_RETURN(const Blob packed, source.layers[i].fetch());
    RETURN_IF_ERROR(UnpackLayer(packed, digest, order, files.bytes, files));
    ASSIGN_OR_RETURN(Blob readable, WithoutZstd(packed, room));
    fetched.layers.push_back({.name = digest, .blob = std::move(readable)});
  }
  fetched.file_bytes = files.bytes;
  return fetched;
}

}  // namespace sandboxd::docker
