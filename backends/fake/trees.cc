#include "backends/fake/trees.h"

#include <cerrno>
#include <chrono>
#include <climits>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

// Lets other tasks run now and then during a long loop.
class Pacer {
 public:
  Task<> Step() {
    if (++steps_ % kStepsPerTurn == 0) co_await Yield();
  }

 private:
  static constexpr uint64_t kStepsPerTurn = 1024;

  uint64_t steps_ = 0;
};

class TreeSender {
 public:
  explicit TreeSender(Sink<TreeItem> reader) : reader_(std::move(reader)) {}

  Task<absl::Status> Send(const std::string& path, const std::shared_ptr<Node>& node) {
    if (path.size() >= PATH_MAX) co_return PathError(ENAMETOOLONG, path);
    const bool regular = node->type == FileType::kRegular;
    if ((regular && !node->Allows(kRead)) ||
        (node->is_directory() && !node->Allows(kRead | kSearch))) {
      co_return PathError(EACCES, path);
    }
    TreeEntry entry = {.info = node->Describe(path)};
    if (regular && node->links > 1) {
      const auto [first, is_first] = first_names_.emplace(node, path);
      if (!is_first) {
        entry.hard_link = first->second;
        entry.info.size = 0;
      }
    }
    const uint64_t size = regular ? entry.info.size : 0;
    CO_RETURN_IF_ERROR(co_await reader_(std::move(entry)));
    for (uint64_t offset = 0; offset < size; offset += kFileChunkBytes) {
      std::string piece(node->contents.Subcord(offset, kFileChunkBytes));
      CO_RETURN_IF_ERROR(co_await reader_(std::move(piece)));
    }
    co_return absl::OkStatus();
  }

 private:
  Sink<TreeItem> reader_;
  std::map<std::shared_ptr<Node>, std::string> first_names_;
};

class TreeReceiver {
 public:
  TreeReceiver(Volume& volume, std::shared_ptr<Node> root, Source<TreeItem> items)
      : volume_(volume), root_(std::move(root)), items_(std::move(items)) {}

  // A directory gets its mode and time last: the one might forbid its entries, and they would
  // change the other.
  ~TreeReceiver() {
    for (const auto& [directory, wanted] : directories_) {
      directory->mode = wanted.mode;
      directory->modify_time = wanted.modify_time;
    }
  }

  Task<absl::StatusOr<TreeSummary>> Run() {
    Pacer pacer;
    while (true) {
      CO_ASSIGN_OR_RETURN(const std::optional<TreeItem> item, co_await items_());
      if (!item) co_return summary_;
      const auto* const entry = std::get_if<TreeEntry>(&*item);
      if (entry == nullptr) co_return Error(Reason::kInvalidArchive, "contents without an entry");
      if (!entry->hard_link.empty()) {
        CO_RETURN_IF_ERROR(AddHardLink(*entry));
      } else if (entry->info.type == FileType::kDirectory) {
        CO_RETURN_IF_ERROR(AddDirectory(entry->info));
      } else {
        CO_RETURN_IF_ERROR(co_await AddFile(entry->info));
      }
      ++summary_.entries;
      co_await pacer.Step();
    }
  }

 private:
  struct Attributes {
    uint32_t mode;
    std::chrono::system_clock::time_point modify_time;
  };

  absl::StatusOr<Place> PlaceFor(const std::string& name) {
    return volume_.Resolve(name, {.make_parents = true, .beneath = root_});
  }

  absl::Status AddHardLink(const TreeEntry& entry) {
    const absl::StatusOr<Place> target = volume_.Resolve(entry.hard_link, {.beneath = root_});
    if (!target.ok() || target->node == nullptr || target->node->is_directory()) {
      return Error(Reason::kInvalidArchive, "the hard link ", Quoted(entry.info.name), " names ",
                   Quoted(entry.hard_link), ", which is no file in the directory");
    }
    ASSIGN_OR_RETURN(const Place place, PlaceFor(entry.info.name));
    return volume_.Link(place, target->node);
  }

  absl::Status AddDirectory(const FileInfo& info) {
    ASSIGN_OR_RETURN(Place place, PlaceFor(info.name));
    if (place.node != nullptr && !place.node->is_directory()) {
      RETURN_IF_ERROR(volume_.Unlink(place));
      place.node = nullptr;
    }
    const uint32_t open_mode = info.mode | S_IRWXU;
    std::shared_ptr<Node> directory = place.node;
    if (directory != nullptr) {
      RETURN_IF_ERROR(volume_.Chmod(place, open_mode));
    } else {
      directory = volume_.NewNode(FileType::kDirectory, open_mode);
      RETURN_IF_ERROR(volume_.Link(place, directory));
    }
    directories_[directory] = {.mode = info.mode, .modify_time = info.modify_time};
    return absl::OkStatus();
  }

  Task<absl::Status> AddFile(const FileInfo& info) {
    const bool is_link = info.type == FileType::kSymlink;
    const std::shared_ptr<Node> file =
        volume_.NewNode(info.type, is_link ? ACCESSPERMS : info.mode);
    file->modify_time = info.modify_time;
    if (is_link) {
      if (info.link_target.empty()) co_return PathError(ENOENT, info.name);
      CO_RETURN_IF_ERROR(file->Append(info.link_target));
    } else if (info.type == FileType::kRegular) {
      while (file->contents.size() < info.size) {
        CO_ASSIGN_OR_RETURN(std::optional<TreeItem> item, co_await items_());
        auto* const piece = item ? std::get_if<std::string>(&*item) : nullptr;
        if (piece == nullptr) {
          co_return Error(Reason::kInvalidArchive, Quoted(info.name), " is cut short");
        }
        CO_RETURN_IF_ERROR(file->Append(std::move(*piece)));
      }
      summary_.content_bytes += info.size;
    }
    CO_ASSIGN_OR_RETURN(const Place place, PlaceFor(info.name));
    co_return volume_.Link(place, file);
  }

  Volume& volume_;
  std::shared_ptr<Node> root_;
  Source<TreeItem> items_;
  std::map<std::shared_ptr<Node>, Attributes> directories_;
  TreeSummary summary_;
};

}  // namespace

Task<absl::Status> SendTree(Volume& volume, std::string path, std::vector<std::string> exclude,
                            Sink<TreeItem> reader) {
  struct Level {
    std::shared_ptr<Node> directory;
    std::string prefix;
    std::string last_sent;
  };
  std::vector<Level> levels(1);
  CO_ASSIGN_OR_RETURN(levels.front().directory, volume.OpenDirectory(path));
  TreeSender sender(std::move(reader));
  Pacer pacer;
  while (!levels.empty()) {
    co_await pacer.Step();
    Level& level = levels.back();
    const auto next = level.directory->entries.upper_bound(level.last_sent);
    if (next == level.directory->entries.end()) {
      levels.pop_back();
      continue;
    }
    level.last_sent = next->first;
    const std::string name = level.prefix + next->first;
    if (IsExcluded(name, exclude)) continue;
    const std::shared_ptr<Node> node = next->second.node;
    CO_RETURN_IF_ERROR(co_await sender.Send(name, node));
    if (node->is_directory()) levels.push_back({.directory = node, .prefix = name + "/"});
  }
  co_return absl::OkStatus();
}

Task<absl::StatusOr<TreeSummary>> ReceiveTree(Volume& volume, std::string path,
                                              Source<TreeItem> items) {
  absl::StatusOr<std::shared_ptr<Node>> root =
      volume.MakeDirectories(path, MakeDirectoryOptions().mode);
  if (ReasonOf(root.status()) == Reason::kFileExists) co_return PathError(ENOTDIR, path);
  if (!root.ok()) co_return root.status();
  TreeReceiver receiver(volume, *std::move(root), std::move(items));
  co_return co_await receiver.Run();
}

Task<absl::Status> RemoveTree(Volume& volume, Place root) {
  // Learns before anything is removed whether the root itself may go.
  const absl::Status attempt = volume.Unlink(root);
  if (ReasonOf(attempt) != Reason::kDirectoryNotEmpty) co_return attempt;
  std::vector<Place> pending = {std::move(root)};
  Pacer pacer;
  while (!pending.empty()) {
    const Place& place = pending.back();
    if (place.directory->Find(place.name) != place.node) {
      pending.pop_back();  // Another call has moved or removed it.
    } else if (place.node->entries.empty()) {
      CO_RETURN_IF_ERROR(volume.Unlink(place));
      pending.pop_back();
    } else {
      if (!place.node->Allows(kRead | kSearch)) co_return PathError(EACCES, place.path);
      const auto& [name, entry] = *place.node->entries.begin();
      // Messages show only the start of a path, and depth has no bound.
      constexpr size_t kMaxShownBytes = 256;
      pending.push_back({.path = absl::StrCat(place.path.substr(0, kMaxShownBytes), "/", name),
                         .directory = place.node,
                         .name = name,
                         .node = entry.node});
    }
    co_await pacer.Step();
  }
  co_return absl::OkStatus();
}

}  // namespace sandboxd::fake
