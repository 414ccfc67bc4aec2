#include "backends/linux/launcher/layer_copier.h"

#include <linux/limits.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/temporary_name.h"
#include "backends/system/tree_walker.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// Shares the blocks where the file system can.
Result<> CopyRange(int from, int to, off_t offset, off_t end, LayerWriter& writer) {
  constexpr off_t kStepBytes = off_t{8} << 20U;
  RETURN_IF_ERROR(Checked(lseek(to, offset, SEEK_SET), "seek in a copy"));
  while (offset < end) {
    const off_t start = offset;
    const off_t step = std::min(end - offset, kStepBytes);
    RETURN_IF_ERROR(writer.Spend(step));
    ssize_t count = copy_file_range(from, &offset, to, nullptr, step, 0);
    if (count < 0 && errno != ENOSPC) count = sendfile(to, from, &offset, step);
    RETURN_IF_ERROR(Checked(count, "copy a file"));
    if (count == 0) break;
    // The disk works on this part while the next is copied.
    if (count == kStepBytes) sync_file_range(to, start, count, SYNC_FILE_RANGE_WRITE);
  }
  return Ok();
}

// Calls `copy` with the start and the end of each part of the file that is no hole.
Result<> ForEachExtent(int file, off_t size, const std::function<Result<>(off_t, off_t)>& copy) {
  for (off_t end = 0; end < size;) {
    const off_t start = lseek(file, end, SEEK_DATA);
    if (start < 0 && errno == ENXIO) break;
    end = start < 0 ? start : lseek(file, start, SEEK_HOLE);
    RETURN_IF_ERROR(Checked(end, "seek in a file"));
    RETURN_IF_ERROR(copy(start, std::min(end, size)));
  }
  return Ok();
}

// Where a copy goes. The calls mean what LayerWriter's do.
class CopyTarget {
 public:
  virtual ~CopyTarget() = default;

  virtual bool exact() const = 0;
  // `contents` is open for a file that is not empty.
  virtual Result<> Add(const LayerEntry& entry, int contents) = 0;
  virtual Result<> Remove(const std::string& path) = 0;
  virtual Result<> Remember(const std::string& path) = 0;
};

class LayerTarget : public CopyTarget {
 public:
  explicit LayerTarget(LayerWriter& writer) : writer_(writer) {}

  bool exact() const override { return false; }
  Result<> Add(const LayerEntry& entry, int contents) override {
    return writer_.Add(entry, [&](int to) -> Result<> {
      const auto size = static_cast<off_t>(entry.size);
      off_t written = 0;
      RETURN_IF_ERROR(ForEachExtent(contents, size, [&](off_t start, off_t end) {
        written = end;
        return CopyRange(contents, to, start, end, writer_);
      }));
      return written < size ? Checked(ftruncate(to, size), "size", entry.path) : Ok();
    });
  }
  Result<> Remove(const std::string& path) override { return writer_.Remove(path); }
  Result<> Remember(const std::string& path) override { return writer_.Remember(path); }

 private:
  LayerWriter& writer_;
};

class StreamTarget : public CopyTarget {
 public:
  explicit StreamTarget(int stream) : stream_(stream) {}

  bool exact() const override { return true; }
  Result<> Add(const LayerEntry& entry, int contents) override {
    RETURN_IF_ERROR(Write(Encode(entry)));
    if (entry.size == 0) return Ok();
    RETURN_IF_ERROR(ForEachExtent(contents, static_cast<off_t>(entry.size),
                                  std::bind_front(&StreamTarget::WriteExtents, this, contents)));
    return Write(Encode(FileExtent()));
  }
  Result<> Remove(const std::string& /*path*/) override { return Ok(); }
  Result<> Remember(const std::string& /*path*/) override { return Ok(); }

  Result<> Flush() {
    RETURN_IF_ERROR(WriteAll(stream_, pending_, "the daemon"));
    pending_.clear();
    return Ok();
  }

 private:
  static constexpr off_t kBatchBytes = off_t{256} << 10U;

  Result<> WriteExtents(int file, off_t offset, off_t end) {
    while (offset < end) {
      const ssize_t count =
          pread(file, buffer_.data(), std::min(end - offset, kBatchBytes), offset);
      if (count <= 0) return Checked(count, "read a file");
      pending_ += Encode(FileExtent{static_cast<uint64_t>(offset), static_cast<uint64_t>(count)});
      RETURN_IF_ERROR(Write({buffer_.data(), static_cast<size_t>(count)}));
      offset += count;
    }
    return Ok();
  }

  Result<> Write(std::string_view bytes) {
    pending_ += bytes;
    return std::ssize(pending_) < kBatchBytes ? Ok() : Flush();
  }

  int stream_;
  std::string pending_;
  std::vector<char> buffer_ = std::vector<char>(kBatchBytes);
};

class LayerCopier {
 public:
  // The first `prefix_length` bytes of the walker's paths are no part of the copy's.
  LayerCopier(const LayerSource& source, TreeWalker walker, size_t prefix_length,
              CopyTarget& target, LayerReport& report)
      : source_(source),
        walker_(std::move(walker)),
        prefix_length_(prefix_length),
        target_(target),
        report_(report) {}

  Result<> Run() {
    while (true) {
      ASSIGN_OR_RETURN(const TreeWalker::Step step, walker_.Next());
      if (step == TreeWalker::Step::kDone) return Ok();
      if (step == TreeWalker::Step::kLeaveDirectory) continue;
      const Result<> copied = CopyEntry();
      if (copied.ok()) continue;
      // The File API can remove from a volume even while its commands are frozen.
      if (!target_.exact() || !copied.FailedWith(ENOENT)) return copied;
      const auto first = linked_.find(walker_.status().st_ino);
      if (first != linked_.end() && first->second == Path()) linked_.erase(first);
      walker_.Skip();
    }
  }

 private:
  std::string Path() const {
    return walker_.path().substr(std::min(prefix_length_, walker_.path().size()));
  }

  Result<> CopyEntry() {
    const struct stat& status = walker_.status();
    if (IsTemporaryName(walker_.name())) {
      walker_.Skip();
      return Ok();
    }
    if (walker_.path().size() >= PATH_MAX - 2 + prefix_length_) {
      walker_.Skip();
      Note("its path is too long");
      return Ok();
    }
    LayerEntry entry = {.path = Path(),
                        .mode = status.st_mode,
                        .uid = status.st_uid - source_.first_id,
                        .gid = status.st_gid - source_.first_id,
                        .modify_seconds = status.st_mtim.tv_sec,
                        .modify_nanoseconds = status.st_mtim.tv_nsec};
    if (S_ISDIR(status.st_mode)) return CopyDirectory(std::move(entry));
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode) && !S_ISFIFO(status.st_mode)) {
      const bool is_whiteout = source_.is_layer && S_ISCHR(status.st_mode);
      if (!is_whiteout) Note(S_ISSOCK(status.st_mode) ? "a socket" : "a device");
      // Either way, what it replaced stays gone.
      RETURN_IF_ERROR(target_.Remove(entry.path));
      const bool hides = target_.exact() ? is_whiteout : source_.is_layer;
      return hides ? target_.Add({LayerEntry::kWhiteout, entry.path}, -1) : Ok();
    }
    if (status.st_nlink > 1) {
      const auto [first, is_new] = linked_.emplace(status.st_ino, entry.path);
      if (!is_new) return target_.Add({LayerEntry::kHardLink, entry.path, first->second}, -1);
      RETURN_IF_ERROR(target_.Remember(entry.path));
    }
    return CopyLeaf(std::move(entry));
  }

  Result<> CopyDirectory(LayerEntry entry) {
    ASSIGN_OR_RETURN(entry.attributes, ReadAttributes());
    const auto mark = entry.attributes.find(kOpaqueAttribute);
    const bool opaque = source_.is_layer && mark != entry.attributes.end() && mark->second == "y";
    if (opaque) RETURN_IF_ERROR(target_.Remove(entry.path));
    RETURN_IF_ERROR(target_.Add(entry, -1));
    return opaque ? target_.Add({LayerEntry::kOpaque, entry.path}, -1) : Ok();
  }

  Result<> CopyLeaf(LayerEntry entry) {
    const struct stat& status = walker_.status();
    UniqueFd contents;
    if (S_ISREG(status.st_mode)) {
      entry.kind = LayerEntry::kFile;
      if (status.st_size > 0) {
        ASSIGN_OR_RETURN(
            contents, OpenAt(walker_.parent(), walker_.name(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
        // Another file may have taken the name since the walker saw it.
        const off_t size = lseek(contents.get(), 0, SEEK_END);
        RETURN_IF_ERROR(Checked(size, "seek in", entry.path));
        entry.size = size;
      }
      ASSIGN_OR_RETURN(entry.attributes, ReadAttributes());
    } else if (S_ISLNK(status.st_mode)) {
      entry.kind = LayerEntry::kSymlink;
      const ssize_t length =
          readlinkat(walker_.parent(), walker_.name(), buffer_.data(), buffer_.size());
      RETURN_IF_ERROR(Checked(length, "read the link", entry.path));
      entry.target.assign(buffer_.data(), length);
    } else {
      entry.kind = LayerEntry::kFifo;
    }
    return target_.Add(entry, contents.get());
  }

  Result<std::map<std::string, std::string>> ReadAttributes() {
    std::map<std::string, std::string> attributes;
    const std::string path = PathOfFd(walker_.parent()) + '/' + walker_.name();
    // Asking for the size alone spares the kernel a large buffer.
    if (llistxattr(path.c_str(), nullptr, 0) <= 0) return attributes;
    const ssize_t listed = llistxattr(path.c_str(), buffer_.data(), buffer_.size());
    RETURN_IF_ERROR(Checked(listed, "list the attributes of", walker_.path()));
    const std::string names(buffer_.data(), listed);
    for (const std::string_view name : Tokens(names, '\0')) {
      if (!target_.exact() && IsAccessList(name)) Note("its access control list");
      if (target_.exact() && name == "security.capability") Note("its file capabilities");
      if (!IsKeptAttribute(name, target_.exact()) && name != kOpaqueAttribute) continue;
      const std::string key(name);
      const ssize_t length = lgetxattr(path.c_str(), key.c_str(), buffer_.data(), buffer_.size());
      RETURN_IF_ERROR(Checked(length, "read an attribute of", walker_.path()));
      std::string& value = attributes[key].assign(buffer_.data(), length);
      if (!IsAccessList(name)) continue;
      value = MapAccessList(value, [this](uint32_t id) { return id - source_.first_id; });
    }
    return attributes;
  }

  void Note(std::string_view what) {
    constexpr size_t kMaxListed = 100;
    constexpr size_t kMaxShownBytes = 256;
    if (++report_.skipped_count > kMaxListed) return;
    report_.skipped.push_back('/' + Printable(Path().substr(0, kMaxShownBytes)) + ": " +
                              std::string(what));
  }

  const LayerSource& source_;
  TreeWalker walker_;
  const size_t prefix_length_;
  CopyTarget& target_;
  LayerReport& report_;
  std::map<ino_t, std::string> linked_;
  std::vector<char> buffer_ = std::vector<char>(XATTR_SIZE_MAX);
};

}  // namespace

Result<> CopyIntoLayer(int directory, const LayerSource& source, LayerWriter& writer,
                       LayerReport& report) {
  ASSIGN_OR_RETURN(UniqueFd top, OpenAt(directory, source.folder, O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names = source.names;
  if (names.empty()) {
    ASSIGN_OR_RETURN(names, ListNames(top.get(), source.folder));
  }
  LayerTarget target(writer);
  return LayerCopier(source, TreeWalker(std::move(top), std::move(names)), 0, target, report).Run();
}

Result<> CopyIntoStream(const LayerSource& source, int stream, LayerReport& report) {
  ASSIGN_OR_RETURN(UniqueFd top, OpenAt(AT_FDCWD, source.folder, O_RDONLY | O_DIRECTORY));
  const std::string& tree = source.names.at(0);
  // The walker would pass over one that is missing.
  RETURN_IF_ERROR(OpenAt(top.get(), tree, O_PATH | O_DIRECTORY));
  StreamTarget target(stream);
  RETURN_IF_ERROR(
      LayerCopier(source, TreeWalker(std::move(top), {tree}), tree.size() + 1, target, report)
          .Run());
  return target.Flush();
}

}  // namespace sandboxd
