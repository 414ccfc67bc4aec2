#include "backends/images/layer_tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/images/archive_reader.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr uint64_t kMaxLayerEntries = 2'000'000;
// What even an empty entry takes of a disk.
constexpr uint64_t kLeastEntryBytes = 512;

absl::StatusOr<std::string> PathInLayer(const char* written) {
  if (written == nullptr) return InvalidImage("a layer has an entry with no name");
  std::vector<std::string_view> parts = absl::StrSplit(written, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  if (std::ranges::count(parts, "..") > 0) {
    return InvalidImage("a layer has the name ", Quoted(written), ", which leads out of it");
  }
  std::string path = absl::StrJoin(parts, "/");
  if (path.size() < PATH_MAX) return path;
  return InvalidImage("a layer has the name ", Quoted(written), ", which is too long");
}

// Empty for an entry that is no mark of the whiteout convention.
absl::StatusOr<std::optional<LayerEntry>> ReadWhiteout(std::string_view path) {
  const size_t name_start = path.rfind('/') + 1;
  const std::string_view directory = path.substr(0, name_start);
  std::string_view name = path.substr(name_start);
  if (!absl::ConsumePrefix(&name, ".wh.")) return std::nullopt;
  if (name == ".wh..opq") {
    return LayerEntry{LayerEntry::kOpaque, std::string(absl::StripSuffix(directory, "/"))};
  }
  if (name.empty() || name == "." || name == "..") {
    return InvalidImage("a layer has the whiteout ", Quoted(path), ", which names nothing");
  }
  return LayerEntry{LayerEntry::kWhiteout, absl::StrCat(directory, name)};
}

uint32_t ClampedId(la_int64_t id) { return id < 0 || id > UINT32_MAX ? UINT32_MAX : id; }

// Empty for one that a layer does not keep.
absl::StatusOr<std::optional<LayerEntry>> ReadLayerEntry(archive_entry* header) {
  LayerEntry entry = {.mode = archive_entry_perm(header) & 07777U,
                      .uid = ClampedId(archive_entry_uid(header)),
                      .gid = ClampedId(archive_entry_gid(header)),
                      .modify_seconds = archive_entry_mtime(header),
                      .modify_nanoseconds = archive_entry_mtime_nsec(header)};
  ASSIGN_OR_RETURN(entry.path, PathInLayer(archive_entry_pathname(header)));
  ASSIGN_OR_RETURN(std::optional<LayerEntry> whiteout, ReadWhiteout(entry.path));
  if (whiteout) return whiteout;
  const mode_t type = archive_entry_filetype(header);
  if (const char* const original = archive_entry_hardlink(header)) {
    entry.kind = LayerEntry::kHardLink;
    ASSIGN_OR_RETURN(entry.target, PathInLayer(original));
  } else if (const char* const target = archive_entry_symlink(header)) {
    entry.kind = LayerEntry::kSymlink;
    entry.target = target;
  } else if (type == AE_IFREG) {
    entry.kind = LayerEntry::kFile;
    entry.size = std::max<la_int64_t>(archive_entry_size(header), 0);
  } else if (type == AE_IFIFO) {
    entry.kind = LayerEntry::kFifo;
  } else if (type != AE_IFDIR) {
    return std::nullopt;
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t length = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &length) == ARCHIVE_OK) {
    entry.attributes[name].assign(static_cast<const char*>(value), length);
  }
  return entry;
}

absl::Status PassContents(ArchiveReader& tar, uint64_t size, LayerSink& sink) {
  static constexpr std::array<char, 4096> kZeros = {};
  while (size > 0) {
    ASSIGN_OR_RETURN(std::string_view data, tar.NextData());
    // A sparse file can end in a hole.
    if (data.empty()) data = {kZeros.data(), kZeros.size()};
    data = data.substr(0, size);
    RETURN_IF_ERROR(sink.Write(data));
    size -= data.size();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status UnpackLayer(const Blob& layer, std::string_view diff_id, const ImageOrder& order,
                         uint64_t used_bytes, LayerSink& sink) {
  ASSIGN_OR_RETURN(const NextBytes decompressed, Decompressed(layer));
  Digester digester;
  uint64_t tar_bytes = 0;
  const NextBytes input = [&]() -> absl::StatusOr<std::string_view> {
    if (order.transfer->cancelled) return absl::CancelledError("the daemon is stopping");
    ASSIGN_OR_RETURN(const std::string_view bytes, decompressed());
    digester.Add(bytes);
    tar_bytes += bytes.size();
    if (tar_bytes > order.max_bytes) return ImageTooLarge(order.max_bytes);
    return bytes;
  };
  ASSIGN_OR_RETURN(const auto tar, ArchiveReader::Open(ArchiveReader::Format::kTar, input));
  for (uint64_t count = 1;; ++count) {
    ASSIGN_OR_RETURN(archive_entry* const header, tar->NextEntry());
    if (header == nullptr) break;
    if (count > kMaxLayerEntries) {
      return InvalidImage("a layer has more than ", kMaxLayerEntries, " entries");
    }
    ASSIGN_OR_RETURN(const std::optional<LayerEntry> entry, ReadLayerEntry(header));
    if (!entry) continue;
    used_bytes += std::max(entry->size, kLeastEntryBytes);
    if (used_bytes > order.max_bytes) return ImageTooLarge(order.max_bytes);
    RETURN_IF_ERROR(sink.Add(*entry));
    RETURN_IF_ERROR(PassContents(*tar, entry->size, sink));
  }
  // The digest also covers the padding.
  while (true) {
    ASSIGN_OR_RETURN(const std::string_view rest, input());
    if (rest.empty()) return CheckDigest("a layer, unpacked,", diff_id, digester.Finish());
  }
}

}  // namespace sandboxd
