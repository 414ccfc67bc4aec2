#include "daemon/service/tar_parser.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <clocale>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/service/tree_path.h"

namespace sandboxd {
namespace {

constexpr size_t kMagicBytes = 8;
constexpr auto kOtherFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\x1F\x8B", "gzip"},
    {"BZh", "bzip2"},
    {"\xFD\x37zXZ", "xz"},
    {"\x28\xB5\x2F\xFD", "zstd"},
    {"\x04\x22\x4D\x18", "lz4"},
    {"PK\x03\x04", "zip"},
});

// In this locale libarchive cannot convert a name that is not ASCII, so it warns and keeps the
// bytes. In a UTF-8 locale it would normalise them.
locale_t PlainLocale() {
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "C", nullptr);
  return locale;
}

absl::Status RefuseEntry(std::string_view name, std::string_view why) {
  return Error(Reason::kInvalidArchive, "the archive's entry ", Quoted(name), " ", why);
}

absl::StatusOr<TreeEntry> ReadEntry(archive_entry* header) {
  const std::string_view name = absl::NullSafeStringView(archive_entry_pathname(header));
  TreeEntry entry;
  FileInfo& info = entry.info;
  ASSIGN_OR_RETURN(info.name, NormalTreePath(name));
  info.mode = archive_entry_perm(header) & 07777U;
  info.modify_time = absl::ToChronoTime(absl::TimeFromTimespec(
      {.tv_sec = archive_entry_mtime(header), .tv_nsec = archive_entry_mtime_nsec(header)}));
  if (const char* const target = archive_entry_hardlink(header)) {
    ASSIGN_OR_RETURN(entry.hard_link, NormalTreePath(target));
    if (entry.hard_link.empty()) return RefuseEntry(name, "is a hard link to the root");
  } else if (archive_entry_filetype(header) == AE_IFREG) {
    info.size = std::max<int64_t>(archive_entry_size(header), 0);
  } else if (archive_entry_filetype(header) == AE_IFDIR) {
    info.type = FileType::kDirectory;
  } else if (archive_entry_filetype(header) == AE_IFIFO) {
    info.type = FileType::kFifo;
  } else if (archive_entry_filetype(header) == AE_IFLNK) {
    info.type = FileType::kSymlink;
    info.link_target = absl::NullSafeStringView(archive_entry_symlink(header));
    if (info.link_target.empty() || info.link_target.size() >= PATH_MAX) {
      return RefuseEntry(name, "is a link whose target is empty or too long");
    }
  } else {
    return RefuseEntry(name, "is a device or a socket, which cannot be unpacked");
  }
  if (info.name.empty() && info.type != FileType::kDirectory) {
    return RefuseEntry(name, "names the root, but is no directory");
  }
  return entry;
}

class Parser {
 public:
  Parser(absl::FunctionRef<std::optional<std::string>()> read,
         absl::FunctionRef<bool(TreeItem)> emit)
      : read_(read), emit_(emit) {}

  absl::Status Run() {
    archive_read_support_format_tar(archive());
    if (archive_read_open(archive(), this, nullptr, Supply, nullptr) != ARCHIVE_OK)
      return Unrecognised();
    while (true) {
      archive_entry* header = nullptr;
      const int code = archive_read_next_header(archive(), &header);
      if (code == ARCHIVE_EOF) return CheckEnd();
      const bool kept_name =
          code == ARCHIVE_WARN && absl::StrContains(LastError(), "can't be converted");
      if (code != ARCHIVE_OK && !kept_name) return Damaged(LastError());
      ASSIGN_OR_RETURN(TreeEntry entry, ReadEntry(header));
      if (entry.info.name.empty()) continue;
      const uint64_t size = entry.info.size;
      RETURN_IF_ERROR(Emit(std::move(entry)));
      if (size != 0) RETURN_IF_ERROR(EmitContents(size));
    }
  }

 private:
  static ssize_t Supply(struct archive* /*reader*/, void* self, const void** bytes) {
    auto& parser = *static_cast<Parser*>(self);
    parser.ReadMore();
    *bytes = parser.input_.data();
    return std::ssize(parser.input_);
  }

  static absl::Status Damaged(std::string_view why) {
    return Error(Reason::kInvalidArchive, "the tar archive is damaged or cut short: ", why);
  }

  // As many as libarchive may have looked at beyond an end marker.
  static std::string_view LastBytes(std::string_view bytes) {
    return bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 1024));
  }

  struct archive* archive() const { return archive_.get(); }
  std::string_view LastError() const {
    return absl::NullSafeStringView(archive_error_string(archive()));
  }

  // Leaves `input_` empty only at the end.
  void ReadMore() {
    earlier_ += LastBytes(input_);
    earlier_ = std::string(LastBytes(earlier_));
    input_.clear();
    while (input_.empty() && !ended_) {
      std::optional<std::string> more = read_();
      ended_ = !more;
      if (more) input_ = *std::move(more);
    }
    magic_.append(input_, 0, kMagicBytes - magic_.size());
    bytes_read_ += input_.size();
  }

  absl::Status Emit(TreeItem item) {
    return emit_(std::move(item)) ? absl::OkStatus() : absl::CancelledError();
  }

  absl::Status EmitContents(uint64_t size) {
    uint64_t position = 0;
    while (position < size) {
      const void* block = nullptr;
      size_t length = 0;
      int64_t start = 0;
      const int code = archive_read_data_block(archive(), &block, &length, &start);
      if (code != ARCHIVE_OK && code != ARCHIVE_EOF) return Damaged(LastError());
      const uint64_t offset = code == ARCHIVE_EOF ? size : start;
      if (offset < position || offset > size || length > size - offset) {
        return Damaged("a sparse file's map is wrong");
      }
      for (uint64_t hole = offset - position; hole > 0;) {
        const size_t piece = std::min<uint64_t>(hole, kFileChunkBytes);
        RETURN_IF_ERROR(Emit(std::string(piece, '\0')));
        hole -= piece;
      }
      const std::string_view data(static_cast<const char*>(block), length);
      for (size_t done = 0; done < length; done += kFileChunkBytes) {
        RETURN_IF_ERROR(Emit(std::string(data.substr(done, kFileChunkBytes))));
      }
      position = offset + length;
    }
    return absl::OkStatus();
  }

  // libarchive takes an archive that stops between two entries for a whole one, and does not look
  // at what follows the end marker.
  absl::Status CheckEnd() {
    const int64_t consumed = archive_filter_bytes(archive(), -1);
    if (consumed == archive_read_header_position(archive()))
      return Damaged("its end marker is missing");
    input_.insert(0, earlier_);
    input_.erase(0, input_.size() - std::min<uint64_t>(input_.size(), bytes_read_ - consumed));
    for (; !input_.empty() || !ended_; ReadMore()) {
      if (input_.find_first_not_of('\0') != std::string::npos)
        return Damaged("data follows its end marker");
    }
    return absl::OkStatus();
  }

  absl::Status Unrecognised() const {
    for (const auto& [magic, format] : kOtherFormats) {
      if (!magic_.starts_with(magic)) continue;
      return Error(Reason::kInvalidArchive, "the data is compressed with ", format,
                   "; send an uncompressed tar archive");
    }
    return Error(Reason::kInvalidArchive, magic_.empty()
                                              ? "the data is empty, so it is no tar archive"
                                              : "the data is no tar archive, or is cut short");
  }

  absl::FunctionRef<std::optional<std::string>()> read_;
  absl::FunctionRef<bool(TreeItem)> emit_;
  std::string input_;
  std::string earlier_;  // The end of what came before `input_`.
  std::string magic_;
  uint64_t bytes_read_ = 0;
  bool ended_ = false;
  std::unique_ptr<struct archive, decltype(&archive_read_free)> archive_{archive_read_new(),
                                                                         archive_read_free};
};

}  // namespace

absl::Status ParseTar(absl::FunctionRef<std::optional<std::string>()> read,
                      absl::FunctionRef<bool(TreeItem)> emit) {
  const absl::Cleanup restore_locale = [before = uselocale(PlainLocale())] { uselocale(before); };
  return Parser(read, emit).Run();
}

}  // namespace sandboxd
