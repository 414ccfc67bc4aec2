#include "daemon/service/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <chrono>
#include <clocale>
#include <limits>
#include <memory>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/service/tree_path.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxPieceBytes = size_t{1} << 20U;

absl::Status Broken(std::string_view what) {
  return Error(Reason::kFileOperationFailed, "the tree cannot be packed: ", what);
}

absl::Status CheckEntry(const TreeEntry& entry) {
  const auto is_normal = [](const std::string& path) {
    const absl::StatusOr<std::string> normal = NormalTreePath(path);
    return normal.ok() && *normal == path;
  };
  const FileInfo& info = entry.info;
  if (!info.name.empty() && is_normal(info.name) && is_normal(entry.hard_link) &&
      !absl::StrContains(info.link_target, '\0') && info.link_target.size() < PATH_MAX &&
      info.size <= std::numeric_limits<int64_t>::max()) {
    return absl::OkStatus();
  }
  return Broken(
      absl::StrCat("the entry ", Quoted(info.name), " is malformed, or its path is too long"));
}

absl::StatusOr<unsigned> TypeBits(const FileInfo& info) {
  switch (info.type) {
    case FileType::kRegular:
      return AE_IFREG;
    case FileType::kDirectory:
      return AE_IFDIR;
    case FileType::kSymlink:
      return AE_IFLNK;
    case FileType::kFifo:
      return AE_IFIFO;
    default:
      return Broken(Quoted(info.name) + " is a socket or a device");
  }
}

// libarchive takes names to be in the thread's locale. Under UTF-8 it writes them as they are, and
// marks only those that are not UTF-8 as binary. If this locale is missing it marks more of them.
locale_t Utf8Locale() {
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return locale;
}

}  // namespace

TarWriter::TarWriter(Sink<std::string> output)
    : output_(std::move(output)), archive_(archive_write_new()) {
  // If one of these fails, so does every later call.
  archive_write_set_format_pax(archive_);
  archive_write_set_bytes_per_block(archive_, 0);
  archive_write_open(archive_, this, nullptr, Collect, nullptr);
}

TarWriter::~TarWriter() {
  // Otherwise libarchive would pad an unfinished file to its full size.
  abandoned_ = true;
  archive_write_free(archive_);
}

Task<absl::Status> TarWriter::Add(TreeItem item) {
  const TreeEntry* const entry = std::get_if<TreeEntry>(&item);
  CO_RETURN_IF_ERROR(entry != nullptr ? WriteHeader(*entry)
                                      : WriteContents(std::get<std::string>(item)));
  if (buffer_.size() < kFileChunkBytes) co_return absl::OkStatus();
  co_return co_await Flush();
}

Task<absl::Status> TarWriter::Finish() {
  if (contents_due_ != 0) co_return Broken("a file is shorter than its size");
  if (archive_write_close(archive_) != ARCHIVE_OK)
    co_return Broken(absl::NullSafeStringView(archive_error_string(archive_)));
  co_return co_await Flush();
}

ssize_t TarWriter::Collect(archive* /*writer*/, void* self, const void* bytes, size_t size) {
  auto& writer = *static_cast<TarWriter*>(self);
  if (writer.abandoned_) return -1;
  writer.buffer_.append(static_cast<const char*>(bytes), size);
  return static_cast<ssize_t>(size);
}

absl::Status TarWriter::WriteHeader(const TreeEntry& entry) {
  if (contents_due_ != 0) return Broken("a file is shorter than its size");
  RETURN_IF_ERROR(CheckEntry(entry));
  const FileInfo& info = entry.info;
  ASSIGN_OR_RETURN(const unsigned type, TypeBits(info));
  if (info.type == FileType::kRegular && entry.hard_link.empty()) contents_due_ = info.size;

  const absl::Cleanup restore_locale = [before = uselocale(Utf8Locale())] { uselocale(before); };
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header(archive_entry_new(),
                                                                             archive_entry_free);
  archive_entry_copy_pathname(header.get(), info.name.c_str());
  archive_entry_set_mode(header.get(), type | (info.mode & 07777U));
  archive_entry_set_uid(header.get(), info.uid);
  archive_entry_set_gid(header.get(), info.gid);
  archive_entry_set_size(header.get(), static_cast<int64_t>(contents_due_));
  const timespec modified = absl::ToTimespec(absl::FromChrono(info.modify_time));
  archive_entry_set_mtime(header.get(), modified.tv_sec, modified.tv_nsec);
  if (!entry.hard_link.empty()) {
    archive_entry_copy_hardlink(header.get(), entry.hard_link.c_str());
  } else if (info.type == FileType::kSymlink) {
    archive_entry_copy_symlink(header.get(), info.link_target.c_str());
  }
  // It warns of a name that it marks as binary.
  const int code = archive_write_header(archive_, header.get());
  if (code == ARCHIVE_OK || code == ARCHIVE_WARN) return absl::OkStatus();
  return Broken(absl::NullSafeStringView(archive_error_string(archive_)));
}

absl::Status TarWriter::WriteContents(const std::string& contents) {
  if (contents.size() > contents_due_) return Broken("a file is longer than its size");
  contents_due_ -= contents.size();
  if (contents.empty() ||
      archive_write_data(archive_, contents.data(), contents.size()) == std::ssize(contents)) {
    return absl::OkStatus();
  }
  return Broken(absl::NullSafeStringView(archive_error_string(archive_)));
}

Task<absl::Status> TarWriter::Flush() {
  std::string bytes = std::exchange(buffer_, {});
  while (bytes.size() > kMaxPieceBytes) {
    CO_RETURN_IF_ERROR(co_await output_(bytes.substr(0, kMaxPieceBytes)));
    bytes.erase(0, kMaxPieceBytes);
  }
  co_return co_await output_(std::move(bytes));
}

}  // namespace sandboxd
