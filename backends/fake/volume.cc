#include "backends/fake/volume.h"

#include <cerrno>
#include <chrono>
#include <climits>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "backends/system/result.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

// About the memory that a name and its node take. The same for every name, so that a move works on
// a full disk.
constexpr uint64_t kEntryBytes = 512;
constexpr int kMaxLinksFollowed = 40;

absl::Status CheckChangeable(const Place& place) {
  if (place.name.empty()) return PathError(EBUSY, place.path);
  if (place.directory->parent.expired()) return PathError(ENOENT, place.path);
  if (!place.directory->Allows(kWrite | kSearch)) return PathError(EACCES, place.path);
  return absl::OkStatus();
}

bool Holds(const Node& ancestor, std::shared_ptr<Node> directory) {
  while (directory.get() != &ancestor) {
    std::shared_ptr<Node> parent = directory->parent.lock();
    if (parent == nullptr || parent == directory) return false;
    directory = std::move(parent);
  }
  return true;
}

}  // namespace

absl::Status PathError(int error_number, std::string_view path) {
  const Failure failure = SystemFailure(error_number, Quoted(path), /*operand=*/"");
  return Error(failure.reason, failure.message);
}

// The resolution of one path, name by name.
class Volume::Walk {
 public:
  Walk(Volume& volume, std::string_view path, const Lookup& lookup)
      : volume_(volume),
        lookup_(lookup),
        place_{.path = std::string(path), .node = lookup.beneath ? lookup.beneath : volume.root_} {
    Push(path, /*may_make=*/lookup.make_parents);
    if (!lookup.beneath && !path.starts_with('/')) {
      Push(volume.working_directory_, /*may_make=*/false);
    }
  }

  absl::StatusOr<Place> Run() && {
    while (!steps_.empty()) {
      const Step step = std::move(steps_.back());
      steps_.pop_back();
      RETURN_IF_ERROR(Enter(step.name));
      const bool last = steps_.empty();
      if (place_.node == nullptr) {
        if (last) break;
        if (!step.may_make) return PathError(ENOENT, place_.path);
        auto made = volume_.NewNode(FileType::kDirectory, MakeDirectoryOptions().mode);
        RETURN_IF_ERROR(volume_.Link(place_, made));
        place_.node = std::move(made);
      } else if (place_.node->type == FileType::kSymlink && (!last || lookup_.follow_last)) {
        RETURN_IF_ERROR(FollowLink());
      }
    }
    if (place_.path.ends_with('/') && place_.node && !place_.node->is_directory()) {
      return PathError(ENOTDIR, place_.path);
    }
    return std::move(place_);
  }

 private:
  struct Step {
    std::string name;
    bool may_make;
  };

  void Push(std::string_view path, bool may_make) {
    const std::vector<std::string_view> names = absl::StrSplit(path, '/', absl::SkipEmpty());
    for (const std::string_view name : std::views::reverse(names)) {
      steps_.push_back({.name = std::string(name), .may_make = may_make});
    }
  }

  absl::Status Enter(const std::string& name) {
    if (!place_.node->is_directory()) return PathError(ENOTDIR, place_.path);
    if (!place_.node->Allows(kSearch)) return PathError(EACCES, place_.path);
    if (name.size() > NAME_MAX) return PathError(ENAMETOOLONG, place_.path);
    place_.directory = place_.node;
    place_.name.clear();
    if (name == "..") {
      if (place_.directory == lookup_.beneath) return LeadsOutside();
      place_.node = place_.directory->parent.lock();
    } else if (name != ".") {
      place_.name = name;
      place_.node = place_.directory->Find(name);
    }
    return absl::OkStatus();
  }

  absl::Status FollowLink() {
    if (++links_followed_ > kMaxLinksFollowed) return PathError(ELOOP, place_.path);
    const std::string target(place_.node->contents);
    const bool absolute = target.starts_with('/');
    if (absolute && lookup_.beneath) return LeadsOutside();
    place_.node = absolute ? volume_.root_ : place_.directory;
    place_.name.clear();
    Push(target, /*may_make=*/false);
    return absl::OkStatus();
  }

  absl::Status LeadsOutside() const {
    return Error(Reason::kInvalidArchive, "the entry ", Quoted(place_.path),
                 " leads outside the directory, through a symbolic link");
  }

  Volume& volume_;
  const Lookup& lookup_;
  Place place_;
  std::vector<Step> steps_;  // The next one is last.
  int links_followed_ = 0;
};

Volume::Volume(Quota& quota) : quota_(quota), root_(NewNode(FileType::kDirectory, 0755)) {
  root_->owner = 0;
  root_->parent = root_;
  const auto add = [&](const std::shared_ptr<Node>& parent, const char* name, uint32_t owner,
                       uint32_t mode) {
    auto directory = NewNode(FileType::kDirectory, mode);
    directory->owner = owner;
    Insert({.directory = parent, .name = name}, {.node = directory, .charge = Charge(quota)});
    return directory;
  };
  add(root_, "etc", 0, 0755);
  add(add(root_, "home", 0, 0755), "user", kUserId, 0755);
  add(root_, "tmp", 0, 01777);
  add(root_, "usr", 0, 0755);
  add(root_, "workspace", kUserId, 0755);
}

absl::StatusOr<Place> Volume::Resolve(std::string_view path, const Lookup& lookup) {
  return Walk(*this, path, lookup).Run();
}

absl::StatusOr<Place> Volume::Find(std::string_view path, bool follow_last) {
  ASSIGN_OR_RETURN(Place place, Resolve(path, {.follow_last = follow_last}));
  if (place.node == nullptr) return PathError(ENOENT, path);
  return place;
}

absl::StatusOr<std::shared_ptr<Node>> Volume::OpenDirectory(std::string_view path) {
  ASSIGN_OR_RETURN(const Place place, Find(path, /*follow_last=*/true));
  if (!place.node->is_directory()) return PathError(ENOTDIR, path);
  if (!place.node->Allows(kRead | kSearch)) return PathError(EACCES, path);
  return place.node;
}

absl::StatusOr<std::shared_ptr<Node>> Volume::MakeDirectories(std::string_view path,
                                                              uint32_t mode) {
  const absl::StatusOr<Place> existing = Find(path, /*follow_last=*/true);
  if (existing.ok() && existing->node->is_directory()) return existing->node;
  ASSIGN_OR_RETURN(const Place place, Resolve(path, {.make_parents = true}));
  if (place.node != nullptr) {
    if (place.node->is_directory()) return place.node;
    return PathError(EEXIST, path);
  }
  auto directory = NewNode(FileType::kDirectory, mode);
  RETURN_IF_ERROR(Link(place, directory));
  return directory;
}

std::shared_ptr<Node> Volume::NewNode(FileType type, uint32_t mode) {
  return std::make_shared<Node>(type, mode, quota_);
}

absl::Status Volume::CheckLink(const Place& place, FileType type) {
  const bool directory = type == FileType::kDirectory;
  const bool onto_directory = place.node ? place.node->is_directory() : place.path.ends_with('/');
  if (onto_directory && !directory) return PathError(EISDIR, place.path);
  RETURN_IF_ERROR(CheckChangeable(place));
  if (place.node == nullptr) return absl::OkStatus();
  if (directory && !onto_directory) return PathError(ENOTDIR, place.path);
  if (!place.node->entries.empty()) return PathError(ENOTEMPTY, place.path);
  return absl::OkStatus();
}

absl::Status Volume::Link(const Place& place, const std::shared_ptr<Node>& node) {
  RETURN_IF_ERROR(CheckLink(place, node->type));
  Charge charge = place.node ? Extract(place).charge : Charge(quota_);
  if (place.node == nullptr) RETURN_IF_ERROR(charge.Add(kEntryBytes));
  Insert(place, {.node = node, .charge = std::move(charge)});
  return absl::OkStatus();
}

absl::Status Volume::Unlink(const Place& place) {
  RETURN_IF_ERROR(CheckChangeable(place));
  if (!place.node->entries.empty()) return PathError(ENOTEMPTY, place.path);
  Announce(ChangeType::kRemoved, place, *place.node);
  Extract(place);
  return absl::OkStatus();
}

absl::Status Volume::Rename(const Place& from, const Place& to) {
  if (from.node == to.node) return absl::OkStatus();
  RETURN_IF_ERROR(CheckChangeable(from));
  if (from.node->is_directory() && to.directory && to.directory != from.directory) {
    if (Holds(*from.node, to.directory)) {
      return Error(Reason::kFileOperationFailed, "cannot move ", Quoted(from.path), " into itself");
    }
    // Linux rewrites its ".." entry.
    if (!from.node->Allows(kWrite)) return PathError(EACCES, from.path);
  }
  RETURN_IF_ERROR(CheckLink(to, from.node->type));
  if (to.node != nullptr) {
    if (to.node->is_directory()) Announce(ChangeType::kRemoved, to, *to.node);
    Extract(to);
  }
  Announce(ChangeType::kRemoved, from, *from.node);
  Insert(to, Extract(from));
  return absl::OkStatus();
}

absl::Status Volume::Chmod(const Place& place, uint32_t mode) {
  Node& node = *place.node;
  if (node.owner != kUserId) return PathError(EPERM, place.path);
  node.mode = mode;
  const Place named = {.directory = node.parent.lock(), .name = node.name};
  Announce(ChangeType::kModified, named.directory ? named : place, node);
  return absl::OkStatus();
}

void Volume::Insert(const Place& place, Node::Entry entry) {
  Node& node = *entry.node;
  ++node.links;
  if (node.is_directory()) {
    node.parent = place.directory;
    node.name = place.name;
  }
  place.directory->entries.emplace(place.name, std::move(entry));
  place.directory->modify_time = std::chrono::system_clock::now();
  Announce(ChangeType::kCreated, place, node);
}

Node::Entry Volume::Extract(const Place& place) {
  Node::Entry entry = std::move(place.directory->entries.extract(place.name).mapped());
  --entry.node->links;
  entry.node->parent.reset();
  place.directory->modify_time = std::chrono::system_clock::now();
  return entry;
}

void Volume::Announce(ChangeType type, const Place& place, const Node& node) {
  for (Watch& watch : watches_) watch.Notice(type, *place.directory, place.name, node);
}

}  // namespace sandboxd::fake
