// libarchive reads the format, but does not write the files: its writer guards against links by
// path, not by descriptor, and cannot drop a half-written file.

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "clients/cli/copy/archive.h"
#include "clients/cli/copy/replacement.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {
namespace {

// The parts of a path beneath the destination.
using Parts = std::vector<std::string>;

absl::Status Refused(std::string_view name, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("refused ", Quoted(name), ", which ", why));
}

absl::StatusOr<Parts> Split(const char* name) {
  if (name == nullptr) return Refused("", "has no name");
  Parts parts = absl::StrSplit(name, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  if (name[0] == '/' || std::ranges::count(parts, "..") > 0) {
    return Refused(name, "would land outside the destination");
  }
  return parts;
}

timespec ModifyTime(archive_entry* entry) {
  return {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

class Unpacker {
 public:
  Unpacker(const Source& source, std::string root) : source_(source), root_(std::move(root)) {
    archive_read_support_format_tar(tar_.get());
  }

  absl::Status Unpack() {
    root_fd_.Reset(open(root_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!root_fd_.valid()) return FileError("open", root_);
    if (archive_read_open(tar_.get(), this, nullptr, Receive, nullptr) != ARCHIVE_OK) {
      return Failure();
    }
    while (true) {
      archive_entry* entry = nullptr;
      const int found = archive_read_next_header(tar_.get(), &entry);
      if (found == ARCHIVE_EOF) break;
      // A warning is about a name that is not in the locale's encoding. The name is intact.
      if (found != ARCHIVE_OK && found != ARCHIVE_WARN) return Failure();
      RETURN_IF_ERROR(Add(entry));
    }
    // Only the end of the source tells whether all went well on the other side.
    RETURN_IF_ERROR(Pour(source_, [](std::string_view) { return absl::OkStatus(); }));
    return FinishDirectories();
  }

 private:
  struct DirectoryMetadata {
    mode_t mode;
    timespec modify_time;
  };

  static la_ssize_t Receive(archive* /*tar*/, void* self, const void** data) {
    Unpacker& unpacker = *static_cast<Unpacker*>(self);
    const absl::StatusOr<std::string_view> piece = unpacker.source_();
    unpacker.received_.Update(piece.status());
    if (!piece.ok()) return -1;
    *data = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  }

  std::string Shown(std::span<const std::string> parts) const {
    std::string path = root_;
    for (const std::string& part : parts) absl::StrAppend(&path, "/", part);
    return path;
  }

  // Opens the directory that holds the last part, and makes those that are missing.
  absl::StatusOr<UniqueFd> OpenParent(const Parts& parts) const {
    UniqueFd directory(fcntl(root_fd_.get(), F_DUPFD_CLOEXEC, 0));
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto enter = [&] {
        return UniqueFd(openat(directory.get(), parts[i].c_str(),
                               O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
      };
      UniqueFd next = enter();
      if (!next.valid() && errno == ENOENT &&
          mkdirat(directory.get(), parts[i].c_str(), 0755) == 0) {
        next = enter();
      }
      if (!next.valid() && errno == ENOTDIR) {
        return Refused(Shown(parts), "lies beneath a link or a file");
      }
      if (!next.valid()) return FileError("enter the directories above", Shown(parts));
      directory = std::move(next);
    }
    return directory;
  }

  absl::Status Add(archive_entry* entry) {
    ASSIGN_OR_RETURN(const Parts parts, Split(archive_entry_pathname(entry)));
    if (parts.empty()) return absl::OkStatus();  // The destination keeps its own mode.
    ASSIGN_OR_RETURN(const UniqueFd parent, OpenParent(parts));
    if (archive_entry_filetype(entry) == AE_IFDIR) return AddDirectory(entry, parent, parts);
    Replacement replacement(parent, parts.back(), Shown(parts));
    RETURN_IF_ERROR(Make(entry, parent, replacement, Shown(parts)));
    const bool shares_time = archive_entry_hardlink(entry) != nullptr;
    return replacement.Commit(shares_time ? timespec{.tv_nsec = UTIME_OMIT} : ModifyTime(entry));
  }

  absl::Status Make(archive_entry* entry, const UniqueFd& parent, Replacement& replacement,
                    const std::string& shown) {
    const char* name = replacement.temporary_name();
    const mode_t type = archive_entry_filetype(entry);
    int made = 0;
    if (const char* linked = archive_entry_hardlink(entry)) {
      ASSIGN_OR_RETURN(const Parts original, Split(linked));
      if (original.empty()) return Refused(shown, "is a hard link to a directory");
      ASSIGN_OR_RETURN(const UniqueFd from, OpenParent(original));
      made = linkat(from.get(), original.back().c_str(), parent.get(), name, 0);
    } else if (type == AE_IFREG) {
      return replacement.WriteFile(archive_entry_perm(entry), [this](int file) {
        return Pour([this] { return NextContents(); },
                    [file](std::string_view piece) { return WriteAll(file, piece); });
      });
    } else if (type == AE_IFLNK && archive_entry_symlink(entry) != nullptr) {
      made = symlinkat(archive_entry_symlink(entry), parent.get(), name);
    } else if (type == AE_IFIFO) {
      made = mkfifoat(parent.get(), name, SafeMode(archive_entry_perm(entry)));
    } else {
      return Refused(shown, "is no file, directory, link or FIFO");
    }
    return made == 0 ? absl::OkStatus() : FileError("create", shown);
  }

  absl::StatusOr<std::string_view> NextContents() {
    const la_ssize_t count = archive_read_data(tar_.get(), buffer_.data(), buffer_.size());
    if (count < 0) return Failure();
    return std::string_view(buffer_.data(), count);
  }

  // Its own mode and time wait until all of its entries are in it. One that exists keeps its mode.
  absl::Status AddDirectory(archive_entry* entry, const UniqueFd& parent, const Parts& parts) {
    const char* name = parts.back().c_str();
    mode_t mode = LocalMode(archive_entry_perm(entry));
    if (mkdirat(parent.get(), name, S_IRWXU) != 0) {
      struct stat found = {};
      if (errno != EEXIST || fstatat(parent.get(), name, &found, AT_SYMLINK_NOFOLLOW) != 0) {
        return FileError("create", Shown(parts));
      }
      if (!S_ISDIR(found.st_mode)) return Refused(Shown(parts), "is a link or a file here");
      mode = found.st_mode;
      RETURN_IF_ERROR(SetMode(parent, parts, mode | S_IRWXU));
    }
    directories_.emplace(parts, DirectoryMetadata{mode, ModifyTime(entry)});
    return absl::OkStatus();
  }

  absl::Status FinishDirectories() {
    for (const auto& [parts, metadata] : directories_) {
      ASSIGN_OR_RETURN(const UniqueFd parent, OpenParent(parts));
      SetModifyTime(parent.get(), parts.back().c_str(), metadata.modify_time);
      RETURN_IF_ERROR(SetMode(parent, parts, metadata.mode));
    }
    return absl::OkStatus();
  }

  // A directory of another user keeps its mode.
  absl::Status SetMode(const UniqueFd& parent, const Parts& parts, mode_t mode) const {
    if (fchmodat(parent.get(), parts.back().c_str(), mode, AT_SYMLINK_NOFOLLOW) == 0 ||
        errno == EPERM) {
      return absl::OkStatus();
    }
    return FileError("set the mode of", Shown(parts));
  }

  absl::Status Failure() const {
    RETURN_IF_ERROR(received_);
    const char* detail = archive_error_string(tar_.get());
    return absl::DataLossError(
        absl::StrCat("the archive is broken: ", Printable(detail == nullptr ? "" : detail)));
  }

  const Source& source_;
  const std::string root_;
  UniqueFd root_fd_;
  absl::Status received_;
  std::map<Parts, DirectoryMetadata, std::greater<>> directories_;  // Children first.
  std::vector<char> buffer_ = std::vector<char>(256 << 10);
  const std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
};

}  // namespace

absl::Status Unpack(const Source& source, const std::string& directory) {
  return Unpacker(source, directory).Unpack();
}

}  // namespace sandboxd::cli
