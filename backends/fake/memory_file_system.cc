#include "backends/fake/memory_file_system.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <string_view>
#include <utility>

#include "backends/fake/trees.h"
#include "backends/fake/watch.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

constexpr uint32_t kNewFileMode = 0644;

std::string_view LastName(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

absl::Status CheckRegular(const Place& place, uint32_t access) {
  if (place.node->is_directory()) return PathError(EISDIR, place.path);
  if (place.node->type != FileType::kRegular) {
    return Error(Reason::kNotARegularFile, Quoted(place.path), " is not a regular file");
  }
  return place.node->Allows(access) ? absl::OkStatus() : PathError(EACCES, place.path);
}

}  // namespace

Task<absl::Status> MemoryFileSystem::Read(FileRef file, ByteRange range, Sink<FileItem> reader) {
  CO_ASSIGN_OR_RETURN(const Place place, volume_.Find(file.path, /*follow_last=*/true));
  CO_RETURN_IF_ERROR(CheckRegular(place, kRead));
  CO_RETURN_IF_ERROR(co_await reader(place.node->Describe(LastName(file.path))));
  const absl::Cord& contents = place.node->contents;
  const absl::Cord wanted = contents.Subcord(range.offset, range.length.value_or(contents.size()));
  for (size_t offset = 0; offset < wanted.size(); offset += kFileChunkBytes) {
    std::string piece(wanted.Subcord(offset, kFileChunkBytes));
    CO_RETURN_IF_ERROR(co_await reader(std::move(piece)));
  }
  co_return absl::OkStatus();
}

absl::StatusOr<Place> MemoryFileSystem::PlaceToWrite(const std::string& path) {
  ASSIGN_OR_RETURN(Place place, volume_.Resolve(path, {.follow_last = true, .make_parents = true}));
  if (place.node != nullptr) RETURN_IF_ERROR(CheckRegular(place, kWrite));
  RETURN_IF_ERROR(Volume::CheckLink(place, FileType::kRegular));
  return place;
}

Task<absl::StatusOr<FileInfo>> MemoryFileSystem::Write(FileRef file, std::optional<uint32_t> mode,
                                                       Source<std::string> contents) {
  // Checked now to fail early, and again at the end because the path may change meanwhile.
  CO_RETURN_IF_ERROR(PlaceToWrite(file.path));
  const std::shared_ptr<Node> node = volume_.NewNode(FileType::kRegular, kNewFileMode);
  while (true) {
    CO_ASSIGN_OR_RETURN(std::optional<std::string> piece, co_await contents());
    if (!piece) break;
    CO_RETURN_IF_ERROR(node->Append(*std::move(piece)));
  }
  CO_ASSIGN_OR_RETURN(const Place place, PlaceToWrite(file.path));
  node->mode = mode.value_or(place.node ? place.node->mode : kNewFileMode);
  node->modify_time = std::chrono::system_clock::now();
  CO_RETURN_IF_ERROR(volume_.Link(place, node));
  co_return node->Describe(LastName(file.path));
}

Task<absl::StatusOr<FileInfo>> MemoryFileSystem::Stat(FileRef file, bool follow_links) {
  CO_ASSIGN_OR_RETURN(const Place place,
                      volume_.Find(file.path, follow_links || file.path.ends_with('/')));
  co_return place.node->Describe(LastName(file.path));
}

Task<absl::StatusOr<DirectoryPage>> MemoryFileSystem::List(FileRef directory,
                                                           DirectoryQuery query) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Node> node, volume_.OpenDirectory(directory.path));
  DirectoryPage page;
  size_t bytes = 0;
  for (auto next = node->entries.upper_bound(query.after); next != node->entries.end(); ++next) {
    if (page.entries.size() == query.limit || bytes >= kMaxDirectoryPageBytes) {
      page.next = page.entries.back().name;
      break;
    }
    const FileInfo& info = page.entries.emplace_back(next->second.node->Describe(next->first));
    bytes += info.name.size() + info.link_target.size();
  }
  co_return page;
}

Task<absl::Status> MemoryFileSystem::MakeDirectory(FileRef directory,
                                                   MakeDirectoryOptions options) {
  if (options.parents) co_return volume_.MakeDirectories(directory.path, options.mode).status();
  CO_ASSIGN_OR_RETURN(const Place place, volume_.Resolve(directory.path, {}));
  if (place.node != nullptr) co_return PathError(EEXIST, directory.path);
  co_return volume_.Link(place, volume_.NewNode(FileType::kDirectory, options.mode));
}

Task<absl::Status> MemoryFileSystem::Move(FileRef file, MoveOptions options) {
  CO_ASSIGN_OR_RETURN(const Place from, volume_.Find(file.path, /*follow_last=*/false));
  CO_ASSIGN_OR_RETURN(const Place to, volume_.Resolve(options.destination, {}));
  if (to.node != nullptr && !options.overwrite) co_return PathError(EEXIST, to.path);
  co_return volume_.Rename(from, to);
}

Task<absl::Status> MemoryFileSystem::Remove(FileRef file, RemoveOptions options) {
  absl::StatusOr<Place> place = volume_.Find(file.path, /*follow_last=*/false);
  if (options.allow_missing && ReasonOf(place.status()) == Reason::kFileNotFound) {
    co_return absl::OkStatus();
  }
  if (!place.ok()) co_return place.status();
  if (options.recursive) co_return co_await RemoveTree(volume_, *std::move(place));
  co_return volume_.Unlink(*place);
}

Task<absl::Status> MemoryFileSystem::Chmod(FileRef file, uint32_t mode) {
  CO_ASSIGN_OR_RETURN(const Place place, volume_.Find(file.path, /*follow_last=*/true));
  co_return volume_.Chmod(place, mode);
}

Task<absl::Status> MemoryFileSystem::ReadTree(FileRef root, std::vector<std::string> exclude,
                                              Sink<TreeItem> reader) {
  return SendTree(volume_, std::move(root.path), std::move(exclude), std::move(reader));
}

Task<absl::StatusOr<TreeSummary>> MemoryFileSystem::WriteTree(FileRef root,
                                                              Source<TreeItem> items) {
  return ReceiveTree(volume_, std::move(root.path), std::move(items));
}

Task<absl::Status> MemoryFileSystem::Watch(FileRef directory, bool recursive,
                                           Sink<std::vector<FileChange>> reader) {
  CO_ASSIGN_OR_RETURN(std::shared_ptr<Node> node, volume_.OpenDirectory(directory.path));
  fake::Watch watch(std::move(node), recursive);
  volume_.Subscribe(watch);
  std::vector<FileChange> changes;
  do {
    CO_RETURN_IF_ERROR(co_await reader(std::move(changes)));
    changes = co_await watch.Take();
  } while (!changes.empty());
  co_return absl::OkStatus();
}

}  // namespace sandboxd::fake
