#include "backends/linux/launcher/layer_writer.h"

#include <linux/openat2.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "backends/system/files.h"
#include "backends/system/tree_walker.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// A link leads where it would if the layer were the root.
constexpr uint64_t kWithinLayer = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV;

constexpr uint64_t kBytesPerEntry = 4096;

constexpr std::array kAccessLists = {"system.posix_acl_access", "system.posix_acl_default"};

std::pair<std::string, std::string> ParentAndName(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {"", path.empty() ? "." : path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

Result<> SetAttribute(int parent, const std::string& name, const std::string& attribute,
                      std::string_view value) {
  const std::string path = PathOfFd(parent) + '/' + name;
  return Checked(lsetxattr(path.c_str(), attribute.c_str(), value.data(), value.size(), 0),
                 "set the attribute " + Quoted(attribute) + " of", name);
}

Result<> SetTime(int parent, const std::string& name, timespec time) {
  const std::array<timespec, 2> times = {time, time};
  return Checked(utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
                 "set the time of", name);
}

// Zero if there is nothing.
mode_t TypeAt(int parent, const std::string& name) {
  struct stat status = {};
  fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status.st_mode & S_IFMT;
}

}  // namespace

bool IsKeptAttribute(std::string_view name, bool exact) {
  if (exact) return name.starts_with("user.") || IsAccessList(name);
  return name.starts_with("user.") && !name.starts_with("user.overlay.");
}

bool IsAccessList(std::string_view attribute) {
  return std::ranges::count(kAccessLists, attribute) > 0;
}

std::string MapAccessList(std::string list, const std::function<uint32_t(uint32_t)>& map) {
  posix_acl_xattr_entry entry = {};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof(entry) <= list.size();
       at += sizeof(entry)) {
    std::memcpy(&entry, &list[at], sizeof(entry));
    if (entry.e_tag == ACL_USER || entry.e_tag == ACL_GROUP) entry.e_id = map(entry.e_id);
    std::memcpy(&list[at], &entry, sizeof(entry));
  }
  return list;
}

Result<LayerWriter> LayerWriter::Begin(IdMode mode, const LayerPlan& plan) {
  umask(0);
  RETURN_IF_ERROR(Checked(mkdir(plan.folder.c_str(), 0755), "make", plan.folder));
  ASSIGN_OR_RETURN(UniqueFd root, OpenAt(AT_FDCWD, plan.folder, O_RDONLY | O_DIRECTORY));
  LayerWriter writer(std::move(root),
                     mode == IdMode::kSingle ? std::nullopt : std::optional(plan.ids), plan);
  RETURN_IF_ERROR(writer.Add({}));
  return writer;
}

LayerWriter::LayerWriter(UniqueFd root, std::optional<IdRange> ids, const LayerPlan& plan)
    : root_(std::move(root)),
      ids_(ids),
      exact_(plan.exact),
      min_free_bytes_(plan.min_free_bytes),
      bytes_left_(plan.max_bytes) {}

Result<> LayerWriter::Add(const LayerEntry& entry, const Fill& fill) {
  RETURN_IF_ERROR(Spend(kBytesPerEntry));
  if (entry.kind == LayerEntry::kOpaque) {
    ASSIGN_OR_RETURN(const int directory, Enter(entry.path));
    return SetAttribute(directory, ".", kOpaqueAttribute, "y");
  }
  const auto [above, name] = ParentAndName(entry.path);
  ASSIGN_OR_RETURN(const int parent, Enter(above));
  if (entry.kind == LayerEntry::kDirectory) return AddDirectory(parent, name, entry);
  if (name == "." || name == "..") return SystemFailure(EISDIR, "make", entry.path);
  if (entry.kind == LayerEntry::kWhiteout) return AddWhiteout(parent, name, entry.path);
  RETURN_IF_ERROR(Clear(parent, name));
  return AddOther(parent, name, entry, fill);
}

Result<> LayerWriter::Remove(const std::string& path) {
  const auto [above, name] = ParentAndName(path);
  ASSIGN_OR_RETURN(const int parent, Enter(above));
  return Clear(parent, name);
}

Result<> LayerWriter::Spend(uint64_t bytes) {
  if (bytes > bytes_left_) {
    return Failure{.message = "it is larger than images.max_size allows", .error_number = EFBIG};
  }
  bytes_left_ -= bytes;
  if (bytes > allowance_) {
    struct statvfs disk = {};
    RETURN_IF_ERROR(Checked(fstatvfs(root_.get(), &disk), "measure the state folder's disk"));
    const uint64_t free = FreeSpace(disk);
    if (free < min_free_bytes_ + bytes) {
      return Failure{Reason::kNoSpace,
                     "the state folder's disk would fall below backends.linux.min_free_space"};
    }
    constexpr uint64_t kBytesBetweenLooks = uint64_t{8} << 20U;
    allowance_ = std::min(free - min_free_bytes_, bytes + kBytesBetweenLooks);
  }
  allowance_ -= bytes;
  return Ok();
}

Result<> LayerWriter::Remember(const std::string& path) {
  constexpr uint64_t kMostBytes = uint64_t{256} << 20U;
  constexpr uint64_t kBytesPerNode = 96;
  remembered_bytes_ += path.size() + kBytesPerNode;
  // Or one tenant's volume could make a whole backup useless.
  if (exact_ || remembered_bytes_ <= kMostBytes) return Ok();
  return Failure{.message = "it has too many directories and hard links", .error_number = EFBIG};
}

Result<> LayerWriter::Finish() {
  for (const auto& [path, time] : directory_times_) {
    const Result<UniqueFd> directory = OpenResolved(root_.get(), "./" + path, O_PATH | O_DIRECTORY,
                                                    kWithinLayer | RESOLVE_NO_SYMLINKS);
    // A later entry may have replaced it.
    if (directory.ok()) RETURN_IF_ERROR(SetTime(directory->get(), ".", time));
  }
  return Ok();
}

Result<int> LayerWriter::Enter(const std::string& directory) {
  if (entered_path_ == directory) return entered_.get();
  Result<UniqueFd> opened =
      OpenResolved(root_.get(), "./" + directory, O_PATH | O_DIRECTORY, kWithinLayer);
  if (opened.FailedWith(ENOENT) && !directory.empty()) {
    const auto [above, name] = ParentAndName(directory);
    ASSIGN_OR_RETURN(const int parent, Enter(above));
    RETURN_IF_ERROR(Spend(kBytesPerEntry));
    RETURN_IF_ERROR(Checked(mkdirat(parent, name.c_str(), 0755), "make", directory));
    RETURN_IF_ERROR(Describe(parent, name, {}));
    opened = OpenResolved(root_.get(), directory, O_PATH | O_DIRECTORY, kWithinLayer);
  }
  ASSIGN_OR_RETURN(entered_, std::move(opened));
  entered_path_ = directory;
  return entered_.get();
}

Result<> LayerWriter::Clear(int parent, const std::string& name) {
  if (TypeAt(parent, name) == 0) return Ok();
  entered_path_.reset();  // It may have led through what goes now.
  return RemoveTree(parent, name);
}

Result<> LayerWriter::AddDirectory(int parent, const std::string& name, const LayerEntry& entry) {
  if (name == "..") return SystemFailure(EINVAL, "make", entry.path);
  if (const mode_t before = TypeAt(parent, name); before != S_IFDIR) {
    RETURN_IF_ERROR(Clear(parent, name));
    RETURN_IF_ERROR(Checked(mkdirat(parent, name.c_str(), 0700), "make", entry.path));
    // What it replaces hid the lower layers' directory.
    if (before != 0) RETURN_IF_ERROR(SetAttribute(parent, name, kOpaqueAttribute, "y"));
  }
  RETURN_IF_ERROR(Remember(entry.path));
  directory_times_[entry.path] = {entry.modify_seconds, entry.modify_nanoseconds};
  return Describe(parent, name, entry);
}

Result<> LayerWriter::AddWhiteout(int parent, const std::string& name, const std::string& path) {
  // It holds only for the lower layers.
  const mode_t own = TypeAt(parent, name);
  if (own == S_IFDIR) return SetAttribute(parent, name, kOpaqueAttribute, "y");
  if (own != 0) return Ok();
  RETURN_IF_ERROR(Checked(mknodat(parent, name.c_str(), S_IFCHR, 0), "hide", path));
  RETURN_IF_ERROR(Describe(parent, name, {.mode = 0}));
  if (exact_) return Ok();
  // Or overlayfs would list the whiteouts of a directory that no other layer has.
  return SetAttribute(parent, ".", "user.overlay.origin", "");
}

Result<> LayerWriter::AddOther(int parent, const std::string& name, const LayerEntry& entry,
                               const Fill& fill) {
  if (entry.kind == LayerEntry::kHardLink) {
    const auto [above, original] = ParentAndName(entry.target);
    ASSIGN_OR_RETURN(const UniqueFd directory,
                     OpenResolved(root_.get(), "./" + above, O_PATH | O_DIRECTORY, kWithinLayer));
    return Checked(linkat(directory.get(), original.c_str(), parent, name.c_str(), 0),
                   "link " + Quoted(entry.path) + " to", entry.target);
  }
  if (entry.kind == LayerEntry::kSymlink) {
    RETURN_IF_ERROR(
        Checked(symlinkat(entry.target.c_str(), parent, name.c_str()), "make", entry.path));
  } else if (entry.kind == LayerEntry::kFifo) {
    RETURN_IF_ERROR(Checked(mkfifoat(parent, name.c_str(), 0600), "make", entry.path));
  } else {
    ASSIGN_OR_RETURN(const UniqueFd file, OpenAt(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    if (entry.size > 0) RETURN_IF_ERROR(fill(file.get()));
  }
  RETURN_IF_ERROR(Describe(parent, name, entry));
  return SetTime(parent, name, {entry.modify_seconds, entry.modify_nanoseconds});
}

// The owner comes first, since changing it clears the setuid bit.
Result<> LayerWriter::Describe(int parent, const std::string& name, const LayerEntry& entry) const {
  if (ids_) {
    RETURN_IF_ERROR(Checked(
        fchownat(parent, name.c_str(), HostId(entry.uid), HostId(entry.gid), AT_SYMLINK_NOFOLLOW),
        "chown", name));
  }
  if (entry.kind == LayerEntry::kSymlink) return Ok();
  if (exact_) {
    // It may have inherited them from its directory.
    const std::string path = PathOfFd(parent) + '/' + name;
    for (const char* const list : kAccessLists) lremovexattr(path.c_str(), list);
  }
  const auto host_id = [this](uint32_t id) { return ids_ ? HostId(id) : id; };
  for (const auto& [attribute, value] : entry.attributes) {
    if (!IsKeptAttribute(attribute, exact_) || entry.kind == LayerEntry::kFifo) continue;
    RETURN_IF_ERROR(SetAttribute(parent, name, attribute,
                                 IsAccessList(attribute) ? MapAccessList(value, host_id) : value));
  }
  return Checked(fchmodat(parent, name.c_str(), entry.mode & ALLPERMS, 0), "chmod", name);
}

// An id that sandboxes lack becomes `nobody`.
uint32_t LayerWriter::HostId(uint32_t id) const {
  constexpr uint32_t kNobody = 65534;
  return ids_->first + (id < ids_->count ? id : std::min(kNobody, ids_->count - 1));
}

}  // namespace sandboxd
