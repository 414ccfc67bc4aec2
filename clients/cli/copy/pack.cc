#include <archive.h>
#include <archive_entry.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/copy/archive.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {
namespace {

template <auto Free>
struct Freer {
  void operator()(auto* handle) const { Free(handle); }
};

template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<Free>>;

class Packer {
 public:
  explicit Packer(const Sink& sink) : sink_(sink) {
    archive_read_disk_set_symlink_physical(disk_.get());
    archive_read_disk_set_behavior(disk_.get(),
                                   ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                       ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE);
    archive_write_set_format_pax(tar_.get());
    archive_write_set_options(tar_.get(), "hdrcharset=BINARY");
    archive_write_set_bytes_per_block(tar_.get(), 0);
    archive_entry_linkresolver_set_strategy(links_.get(), ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
  }

  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;

  // Freeing the archive would pad a half-written file, which must not pass for the whole.
  ~Packer() { sent_ = absl::CancelledError("cancelled"); }

  absl::Status Pack(const std::string& root, const std::set<std::string>& left_out) {
    path_ = root;
    RETURN_IF_ERROR(Check(archive_read_disk_open(disk_.get(), root.c_str()), disk_.get()));
    RETURN_IF_ERROR(
        Check(archive_write_open(tar_.get(), this, nullptr, Send, nullptr), tar_.get()));
    while (true) {
      path_ = root;  // Until an entry has been read, an error is not the last one's.
      archive_entry* entry = nullptr;
      const int found = archive_read_next_header(disk_.get(), &entry);
      if (found == ARCHIVE_EOF) return Check(archive_write_close(tar_.get()), tar_.get());
      RETURN_IF_ERROR(Check(found, disk_.get()));
      path_ = archive_entry_pathname(entry);
      std::string name = path_.substr(root.size());
      name.erase(0, name.find_first_not_of('/'));
      if (left_out.contains(name)) continue;
      archive_read_disk_descend(disk_.get());
      if (!name.empty()) RETURN_IF_ERROR(Add(entry, name));
    }
  }

 private:
  static la_ssize_t Send(archive* /*tar*/, void* self, const void* data, size_t size) {
    Packer& packer = *static_cast<Packer*>(self);
    if (packer.sent_.ok()) packer.sent_ = packer.sink_({static_cast<const char*>(data), size});
    return packer.sent_.ok() ? static_cast<la_ssize_t>(size) : -1;
  }

  absl::Status Add(archive_entry* entry, const std::string& name) {
    const mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFSOCK || type == AE_IFCHR || type == AE_IFBLK) {
      Warn(absl::StrCat("left out ", Quoted(path_), ", which is a socket or a device"));
      return absl::OkStatus();
    }
    archive_entry_copy_pathname(entry, name.c_str());
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    archive_entry* deferred = nullptr;  // Only for other formats.
    archive_entry_linkify(links_.get(), &entry, &deferred);
    RETURN_IF_ERROR(Check(archive_write_header(tar_.get(), entry), tar_.get()));
    if (type != AE_IFREG || archive_entry_hardlink(entry) != nullptr) return absl::OkStatus();
    return AddContents(archive_entry_size(entry));
  }

  absl::Status AddContents(int64_t size) {
    while (size > 0) {
      const la_ssize_t count = archive_read_data(disk_.get(), buffer_.data(), buffer_.size());
      if (count < 0) return Failure(disk_.get());
      if (count == 0) return absl::AbortedError(Quoted(path_) + " shrank while it was read");
      if (archive_write_data(tar_.get(), buffer_.data(), count) < 0) return Failure(tar_.get());
      size -= count;
    }
    return absl::OkStatus();
  }

  absl::Status Check(int result, archive* from) const {
    return result >= ARCHIVE_WARN ? absl::OkStatus() : Failure(from);
  }

  absl::Status Failure(archive* from) const {
    RETURN_IF_ERROR(sent_);
    const char* detail = archive_error_string(from);
    const std::string what = absl::StrCat("cannot pack ", Quoted(path_), ": ",
                                          Printable(detail == nullptr ? "it failed" : detail));
    return archive_errno(from) > 0 ? absl::ErrnoToStatus(archive_errno(from), what)
                                   : absl::InternalError(what);
  }

  const Sink& sink_;
  absl::Status sent_;
  std::string path_;
  std::vector<char> buffer_ = std::vector<char>(256 << 10);
  const Owned<archive, archive_read_free> disk_{archive_read_disk_new()};
  const Owned<archive, archive_write_free> tar_{archive_write_new()};
  const Owned<archive_entry_linkresolver, archive_entry_linkresolver_free> links_{
      archive_entry_linkresolver_new()};
};

}  // namespace

absl::Status Pack(const std::string& directory, const Sink& sink) {
  return PackWithout(directory, {}, sink);
}

absl::Status PackWithout(const std::string& directory, const std::set<std::string>& left_out,
                         const Sink& sink) {
  std::error_code error;
  const std::filesystem::path root = std::filesystem::canonical(directory, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + Quoted(directory));
  return Packer(sink).Pack(root, left_out);
}

}  // namespace sandboxd::cli
