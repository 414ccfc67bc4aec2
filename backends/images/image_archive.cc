#include "backends/images/image_archive.h"

#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backends/images/archive_reader.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxArchiveMembers = 10'000;

std::string MemberName(const std::filesystem::path& path) {
  return ("/" / path).lexically_normal().relative_path();
}

// The files of a tar archive, where they lie in it.
class ArchiveMembers {
 public:
  static absl::StatusOr<ArchiveMembers> Of(const Blob& tar) {
    ArchiveMembers members;
    ASSIGN_OR_RETURN(const auto reader,
                     ArchiveReader::Open(ArchiveReader::Format::kTar, BytesOf(tar)));
    for (size_t count = 0; count <= kMaxArchiveMembers; ++count) {
      ASSIGN_OR_RETURN(archive_entry* const entry, reader->NextEntry());
      if (entry == nullptr) return members;
      const char* const written = archive_entry_pathname(entry);
      const std::filesystem::path name = MemberName(written == nullptr ? "" : written);
      if (name.native().size() > NAME_MAX) continue;
      if (const char* const original = archive_entry_hardlink(entry)) {
        members.links_[name] = MemberName(original).substr(0, NAME_MAX);
      } else if (const char* const target = archive_entry_symlink(entry)) {
        members.links_[name] = MemberName(name.parent_path() / target).substr(0, NAME_MAX);
      } else if (archive_entry_filetype(entry) == AE_IFREG) {
        members.files_[name] = {tar.file, reader->position(),
                                static_cast<uint64_t>(archive_entry_size(entry))};
      }
    }
    return InvalidImage("the archive has over ", kMaxArchiveMembers,
                        " entries; it must come from `docker save`, not `docker export`");
  }

  // `docker save` links a layer to an equal one.
  absl::StatusOr<Blob> Find(const std::string& path) const {
    const std::string name = MemberName(path);
    const auto link = links_.find(name);
    const auto file = files_.find(link == links_.end() ? name : link->second);
    if (file != files_.end()) return file->second;
    return InvalidImage("the archive lacks ", Quoted(path));
  }

  absl::StatusOr<std::string> Read(const std::string& path) const {
    ASSIGN_OR_RETURN(const Blob blob, Find(path));
    if (blob.size > kMaxImageDocumentBytes) return InvalidImage(Quoted(path), " is too large");
    std::string text(blob.size, '\0');
    ASSIGN_OR_RETURN(const std::string_view read, blob.Read(0, text));
    return std::string(read);
  }

  absl::StatusOr<std::string> Read(const Descriptor& descriptor) const {
    ASSIGN_OR_RETURN(std::string text, Read(PathOf(descriptor)));
    RETURN_IF_ERROR(CheckDigest("a file of the archive", descriptor.digest, DigestOfBytes(text)));
    return text;
  }

  static std::string PathOf(const Descriptor& descriptor) {
    return "blobs/" + absl::StrReplaceAll(descriptor.digest, {{":", "/"}});
  }

 private:
  std::map<std::string, Blob> files_;
  std::map<std::string, std::string> links_;
};

absl::StatusOr<Blob> PlainTar(Blob archive, const ImageOrder& order, const SpoolRoom& room) {
  std::array<char, 4> buffer{};
  ASSIGN_OR_RETURN(const std::string_view magic, archive.Read(0, buffer));
  if (!magic.starts_with("\x1f\x8b") && magic != "\x28\xb5\x2f\xfd") return archive;
  ASSIGN_OR_RETURN(const NextBytes next, Decompressed(std::move(archive)));
  ASSIGN_OR_RETURN(Spool plain, Spool::Make(room));
  while (!order.transfer->cancelled) {
    ASSIGN_OR_RETURN(const std::string_view bytes, next());
    if (bytes.empty()) return plain.blob();
    RETURN_IF_ERROR(plain.Append(bytes));
  }
  return absl::CancelledError("the import was cancelled");
}

// A layout may name an image by its tag alone, which is no reference.
ImageReference ReferenceIn(const std::string& name) {
  if (name.find_first_of(":/") == std::string::npos) return {};
  return ImageReference::Parse(name).value_or(ImageReference());
}

absl::StatusOr<ArchivedImage> ChooseArchived(const std::vector<ArchivedImage>& images,
                                             const ImageReference& wanted) {
  if (images.size() == 1) return images[0];
  std::vector<std::string> names;
  for (const ArchivedImage& image : images) {
    for (const std::string& name : image.names) {
      if (!wanted.empty() && (ReferenceIn(name) == wanted || name == wanted.tag)) return image;
      names.push_back(name);
    }
  }
  return Error(Reason::kImageNotFound, "the archive has ", images.size(),
               " images; give the reference of one of them: ", Quoted(absl::StrJoin(names, " ")));
}

}  // namespace

absl::StatusOr<ImageSource> FindInArchive(Blob archive, const ImageOrder& order,
                                          const SpoolRoom& room) {
  ASSIGN_OR_RETURN(const Blob tar, PlainTar(std::move(archive), order, room));
  ASSIGN_OR_RETURN(const ArchiveMembers members, ArchiveMembers::Of(tar));
  const bool is_saved = members.Find("manifest.json").ok();
  if (!is_saved && !members.Find("index.json").ok()) {
    return InvalidImage(
        "the archive has neither manifest.json nor index.json; make it with "
        "`docker save`, or as an OCI layout");
  }
  ASSIGN_OR_RETURN(const std::string list, members.Read(is_saved ? "manifest.json" : "index.json"));
  ASSIGN_OR_RETURN(const auto images, is_saved ? ReadSavedImages(list) : ReadLayoutImages(list));
  ASSIGN_OR_RETURN(ArchivedImage image, ChooseArchived(images, order.reference));

  ImageSource source = {.reference = order.reference};
  if (source.reference.empty() && !image.names.empty()) {
    source.reference = ReferenceIn(image.names[0]);
  }
  if (source.reference.empty()) {
    return Error(Reason::kInvalidArgument, "the archive's image has no name; give it a reference");
  }
  std::string config;
  if (is_saved) {
    ASSIGN_OR_RETURN(config, members.Read(image.config));
  } else {
    const auto fetch = [&](const Descriptor& descriptor) { return members.Read(descriptor); };
    ASSIGN_OR_RETURN(const ImageManifest manifest, ReadImageManifest(image.index, fetch));
    ASSIGN_OR_RETURN(config, members.Read(manifest.config));
    for (const Descriptor& layer : manifest.layers) {
      image.layers.push_back(ArchiveMembers::PathOf(layer));
    }
  }
  ASSIGN_OR_RETURN(source.config, ReadImageConfig(config, image.layers.size()));
  for (const std::string& path : image.layers) {
    ASSIGN_OR_RETURN(Blob layer, members.Find(path));
    source.layers.push_back({layer.size, [layer] { return layer; }});
  }
  return source;
}

}  // namespace sandboxd
