// Images and archives, which strangers make. Nothing is unpacked: the entries are only checked.

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "backends/images/challenge.h"
#include "backends/images/image_archive.h"
#include "backends/images/layer_tar.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/service/tar_parser.h"
#include "daemon/service/tar_writer.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

constexpr uint64_t kMostUnpackedBytes = 300'000;
constexpr size_t kTarBlockBytes = 512;

// Without this, nearly every change to a header would be refused for its checksum.
std::string WithChecksums(std::string_view input) {
  std::string tar(input);
  for (size_t at = 0; at + kTarBlockBytes <= tar.size(); at += kTarBlockBytes) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const char byte : tar.substr(at, kTarBlockBytes)) sum += static_cast<uint8_t>(byte);
    std::snprintf(&tar[at + 148], 7, "%06o", sum % 01000000);
  }
  return tar;
}

Blob InMemory(std::string_view bytes) {
  const auto file = std::make_shared<const UniqueFd>(memfd_create("blob", MFD_CLOEXEC));
  CHECK(write(file->get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return {.file = file, .size = bytes.size()};
}

// What layer_tar.h and layer_entry.h promise.
class LayerRules : public LayerSink {
 public:
  absl::Status Add(const LayerEntry& entry) override {
    CHECK(due == 0 && (entry.size == 0 || entry.kind == LayerEntry::kFile));
    const bool may_be_root = entry.kind != LayerEntry::kWhiteout;
    CHECK(IsPathBeneath(entry.path) || (may_be_root && entry.path.empty())) << Quoted(entry.path);
    CHECK(entry.kind != LayerEntry::kHardLink || entry.target.empty() ||
          IsPathBeneath(entry.target));
    CHECK(entry.mode <= 07777);
    // Two other values would mean "now" and "leave it" to the kernel.
    CHECK(entry.modify_nanoseconds >= 0 && entry.modify_nanoseconds < 1'000'000'000);
    due = entry.size;
    total += entry.size;
    CHECK(total <= kMostUnpackedBytes);
    return absl::OkStatus();
  }

  absl::Status Write(std::string_view contents) override {
    CHECK(contents.size() <= due);
    due -= contents.size();
    return absl::OkStatus();
  }

  uint64_t due = 0;
  uint64_t total = 0;
};

bool Unpacks(const Blob& layer, std::string_view diff_id) {
  LayerRules rules;
  const ImageOrder order = {.max_bytes = kMostUnpackedBytes};
  if (!IsOkOrHasReason(UnpackLayer(layer, diff_id, order, 0, rules))) return false;
  CHECK(rules.due == 0);
  return true;
}

// A compressed layer is unpacked and checked too, and then fails for its digest.
bool RunImageLayer(std::string_view input) {
  const std::string tar = WithChecksums(input);
  if (!Unpacks(InMemory(tar), DigestOfBytes(tar))) return false;
  CHECK(!Unpacks(InMemory(tar + '\0'), DigestOfBytes(tar))) << "the digest does not cover all";
  return true;
}

void CheckImageConfig(const ImageConfig& config, size_t layers) {
  CHECK(config.diff_ids.size() == layers && std::ranges::all_of(config.diff_ids, IsDigest));
  const ImageDefaults& defaults = config.defaults;
  const std::string& directory = defaults.working_directory;
  CHECK(directory.empty() || (directory[0] == '/' && IsPathBeneath(directory.substr(1))))
      << Quoted(directory);
  CHECK(!absl::StrContains(defaults.user, '\0'));
  for (const auto& [name, value] : defaults.environment) {
    CHECK(!name.empty() && !absl::StrContains(name, '=') && !absl::StrContains(name + value, '\0'));
  }
}

bool RunImageArchive(std::string_view input) {
  const ImageOrder order = {.max_bytes = kMostUnpackedBytes};
  // There is no such folder, so a compressed archive is refused before it is spooled.
  const SpoolRoom room = {.directory = "/proc/self/nowhere"};
  const absl::StatusOr<ImageSource> image =
      FindInArchive(InMemory(WithChecksums(input)), order, room);
  if (!IsOkOrHasReason(image.status())) return false;
  CHECK(ImageReference::Parse(image->reference.ToString()).value() == image->reference);
  CheckImageConfig(image->config, image->layers.size());
  bool all_unpack = true;
  for (size_t i = 0; i < image->layers.size(); ++i) {
    all_unpack &= Unpacks(image->layers[i].fetch().value(), image->config.diff_ids[i]);
  }
  return all_unpack;
}

// The documents that an index leads to follow it, a line each.
bool RunImageDocuments(std::string_view input) {
  const std::vector<std::string> lines = absl::StrSplit(input, '\n');
  size_t fetched = 0;
  const auto manifest = ReadImageManifest(lines[0], [&](const Descriptor& wanted) {
    CHECK(IsDigest(wanted.digest) && fetched < 8);
    return lines[++fetched % lines.size()];
  });
  if (IsOkOrHasReason(manifest.status())) {
    CHECK(IsDigest(manifest->config.digest));
    for (const Descriptor& layer : manifest->layers) CHECK(IsDigest(layer.digest));
  }
  const absl::StatusOr<ImageConfig> config = ReadImageConfig(input, 1);
  if (IsOkOrHasReason(config.status())) CheckImageConfig(*config, 1);
  const absl::StatusOr<std::string> token = ReadRegistryToken(input);
  CHECK(!IsOkOrHasReason(token.status()) || std::ranges::all_of(*token, absl::ascii_isgraph));
  const bool is_saved = IsOkOrHasReason(ReadSavedImages(input).status());
  const bool is_layout = IsOkOrHasReason(ReadLayoutImages(input).status());
  return manifest.ok() || config.ok() || token.ok() || is_saved || is_layout;
}

bool RunRegistryChallenge(std::string_view input) {
  const Challenge challenge = Challenge::Parse(input);
  CHECK(challenge.scheme == absl::AsciiStrToLower(challenge.scheme));
  // Quoted, any value comes back whole, and cannot add a parameter.
  const std::string quoted = absl::StrReplaceAll(input, {{"\\", "\\\\"}, {"\"", "\\\""}});
  Challenge around = Challenge::Parse(absl::StrCat("Bearer Realm=\"", quoted, "\", scope=s"));
  CHECK(around.parameters.size() == 2 && around.parameters["scope"] == "s");
  CHECK(around.parameters["realm"] == input);
  return challenge.parameters.contains("realm");
}

// The tree in `tar`, with the contents of each file in one piece.
absl::StatusOr<std::vector<TreeItem>> TreeIn(std::string_view tar, size_t pace) {
  Tape unread(tar);
  const auto read = [&]() -> std::optional<std::string> {
    if (unread.empty()) return std::nullopt;
    return std::string(unread.Take(pace));
  };
  TreeRules rules;
  std::vector<TreeItem> tree;
  uint64_t bytes = 0;
  absl::Status status = ParseTar(read, [&](TreeItem item) {
    rules.Check(item);
    if (const auto* const contents = std::get_if<std::string>(&item)) {
      std::get<std::string>(tree.back()) += *contents;
      bytes += contents->size();
    } else {
      tree.insert(tree.end(), {std::move(item), std::string()});
    }
    return bytes <= kMostUnpackedBytes;
  });
  if (absl::IsCancelled(status) || !IsOkOrHasReason(status)) return status;
  rules.CheckEnd();
  return tree;
}

Task<absl::StatusOr<std::string>> Packed(const std::vector<TreeItem>& tree) {
  std::string tar;
  TarWriter writer([&](std::string piece) -> Task<absl::Status> {
    tar += piece;
    co_return absl::OkStatus();
  });
  for (const TreeItem& item : tree) CO_RETURN_IF_ERROR(co_await writer.Add(item));
  CO_RETURN_IF_ERROR(co_await writer.Finish());
  co_return tar;
}

std::string Listing(const std::vector<TreeItem>& tree) {
  std::string listing;
  for (const TreeItem& item : tree) {
    const auto* const entry = std::get_if<TreeEntry>(&item);
    listing += entry == nullptr ? std::get<std::string>(item)
                                : Encode(entry->info.name) + Encode(entry->info.type) +
                                      Encode(entry->info.mode) + Encode(entry->info.link_target) +
                                      Encode(entry->hard_link);
  }
  return listing;
}

bool RunTreeArchive(std::string_view input) {
  const std::string tar = WithChecksums(input);
  const auto tree = TreeIn(tar, SIZE_MAX);
  const auto in_pieces = TreeIn(tar, 1 + input.size() % 701);
  CHECK(tree.ok() == in_pieces.ok()) << tree.status() << in_pieces.status();
  if (!tree.ok()) return false;
  CHECK(Listing(*tree) == Listing(*in_pieces));
  const auto again = TreeIn(RunLoopUntilDone(Packed(*tree)).value(), SIZE_MAX);
  CHECK(again.ok() && Listing(*again) == Listing(*tree)) << again.status();
  return true;
}

struct TarMember {
  std::string name;
  unsigned type = AE_IFREG;  // Zero for a hard link.
  std::string text;          // The contents, or a link's target.
  bool is_extended = false;  // It has a hole and an attribute.
};

std::string TarOf(const std::vector<TarMember>& members, int filter = ARCHIVE_FILTER_NONE) {
  std::string tar(32768, '\0');
  size_t used = 0;
  archive* const writer = archive_write_new();
  archive_write_set_format_pax_restricted(writer);
  CHECK(archive_write_add_filter(writer, filter) == ARCHIVE_OK);
  archive_write_set_bytes_in_last_block(writer, 1);
  archive_write_open_memory(writer, tar.data(), tar.size(), &used);
  for (const auto& [name, type, text, is_extended] : members) {
    archive_entry* const entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, (type == 0 ? AE_IFREG : type) | 0755);
    archive_entry_set_size(entry, type == AE_IFREG ? std::ssize(text) : 0);
    if (type == 0) archive_entry_set_hardlink(entry, text.c_str());
    if (type == AE_IFLNK) archive_entry_set_symlink(entry, text.c_str());
    if (is_extended) {
      archive_entry_sparse_add_entry(entry, 1, 2);
      archive_entry_xattr_add_entry(entry, "user.a", "b", 1);
      archive_entry_set_mtime(entry, 1, 5);
    }
    CHECK(archive_write_header(writer, entry) == ARCHIVE_OK);
    if (type == AE_IFREG) archive_write_data(writer, text.data(), text.size());
    archive_entry_free(entry);
  }
  CHECK(archive_write_free(writer) == ARCHIVE_OK);
  return tar.substr(0, used);
}

}  // namespace

Targets ImageTargets() {
  const std::string files = TarOf({{"./d", AE_IFDIR}, {"d//a", AE_IFREG, "text"}});
  const std::string links = TarOf({{"s", AE_IFLNK, "/etc"}, {"h", 0, "./s"}, {"f", AE_IFIFO}});
  const std::string extended = TarOf({{std::string(120, 'n'), AE_IFREG, "sparse", true}});
  const std::string outside = TarOf({{"a/../../b"}});
  const std::string link_outside = TarOf({{"h", 0, "../a"}});

  const auto descriptor = [](const std::string& blob) {
    return absl::StrCat(R"("digest":")", DigestOfBytes(blob), R"(","size":)", blob.size());
  };
  const auto blob = [](const std::string& bytes) {
    return TarMember{"blobs/sha256/" + DigestOfBytes(bytes).substr(7), AE_IFREG, bytes};
  };
  const std::string layer = TarOf({{"a"}});
  const std::string config =
      R"({"os":"linux","architecture":"amd64","rootfs":{"diff_ids":[")" + DigestOfBytes(layer) +
      R"("]},"config":{"User":"u","WorkingDir":"a/../b/","Env":["A=1","=2","B"]}})";
  const std::string manifest = R"({"schemaVersion":2,"config":{)" + descriptor(config) +
                               R"(},"layers":[{)" + descriptor(layer) + "}]}";
  const std::string index =
      R"({"schemaVersion":2,"manifests":[{)" + descriptor(manifest) +
      R"(,"platform":{"os":"linux","architecture":"amd64","variant":"v1"},)"
      R"("annotations":{"org.opencontainers.image.ref.name":"a.test/b:1"}}]})";
  const std::string saved = R"([{"Config":"c.json","RepoTags":["b:1"],"Layers":["l/link"]}])";
  return {
      {"image_layer",
       RunImageLayer,
       {files, links, extended, TarOf({{"d/.wh.a"}, {"d/.wh..wh..opq"}, {"null", AE_IFCHR}}),
        // Bits of a mode beyond the file's type were once passed on.
        TarOf({{"a"}}).replace(100, 6, "200755")},
       {outside, link_outside, TarOf({{"d/.wh.."}}), files.substr(0, 1030),
        TarOf({{"a", AE_IFREG, "text"}}, ARCHIVE_FILTER_ZSTD),
        TarOf({{"a", AE_IFREG, "text"}}, ARCHIVE_FILTER_GZIP).replace(4, 4, 4, '\0')}},
      {"image_archive",
       RunImageArchive,
       {TarOf({{"manifest.json", AE_IFREG, saved},
               {"c.json", AE_IFREG, config},
               {"l/link", AE_IFLNK, "../layer.tar"},
               {"layer.tar", AE_IFREG, layer}}),
        TarOf({{"index.json", AE_IFREG, index}, blob(manifest), blob(config), blob(layer)})},
       {files, TarOf({{"index.json", AE_IFREG, index}})}},
      {"image_documents",
       RunImageDocuments,
       {manifest, index + "\n" + manifest, config, saved, R"({"access_token":"abc"})"},
       {R"({"schemaVersion":1})", R"({"token":"a\r\nb"})", std::string(100, '[')}},
      {"registry_challenge",
       RunRegistryChallenge,
       {R"(Bearer realm="https://a.test/t?a=\"b\"", Service = s,scope="a:b:pull,push")"},
       {"Basic", R"(Bearer scope="realm=x)"}},
      {"tree_archive",
       RunTreeArchive,
       {files, links, extended},
       {outside, link_outside, TarOf({{"/a"}}), files.substr(0, 1536), files + "x",
        // Once missed, when it came in the piece before the last.
        std::string(files).replace(2100, 1, "x")}},
  };
}

}  // namespace sandboxd::fuzz
