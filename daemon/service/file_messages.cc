#include "daemon/service/file_messages.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "daemon/service/messages.h"

namespace sandboxd {
namespace {

static_assert(Same(FileType::kRegular, v1::FILE_TYPE_REGULAR));
static_assert(Same(FileType::kDirectory, v1::FILE_TYPE_DIRECTORY));
static_assert(Same(FileType::kSymlink, v1::FILE_TYPE_SYMLINK));
static_assert(Same(FileType::kFifo, v1::FILE_TYPE_FIFO));
static_assert(Same(FileType::kSocket, v1::FILE_TYPE_SOCKET));
static_assert(Same(FileType::kDevice, v1::FILE_TYPE_DEVICE));
static_assert(Same(ChangeType::kCreated, v1::CHANGE_TYPE_CREATED));
static_assert(Same(ChangeType::kModified, v1::CHANGE_TYPE_MODIFIED));
static_assert(Same(ChangeType::kRemoved, v1::CHANGE_TYPE_REMOVED));
static_assert(Same(ChangeType::kOverflow, v1::CHANGE_TYPE_OVERFLOW));

constexpr int kMaxExclusions = 1024;

}  // namespace

absl::StatusOr<std::string> ReadPath(std::string_view field, const std::string& text,
                                     const std::string& raw) {
  if (raw.empty()) {
    RETURN_IF_ERROR(CheckPath(field, text));
    return text;
  }
  const std::string raw_field = absl::StrCat("raw_", field);
  if (!text.empty()) return InvalidField(field, "and ", raw_field, " are both set; set only one");
  RETURN_IF_ERROR(CheckPath(raw_field, raw));
  return raw;
}

absl::StatusOr<std::vector<std::string>> ReadExclusions(const v1::ReadTreeRequest& request) {
  if (request.exclude_size() > kMaxExclusions) {
    return InvalidField("exclude", "has ", request.exclude_size(), " patterns, and the most is ",
                        kMaxExclusions);
  }
  for (const std::string& pattern : request.exclude()) {
    RETURN_IF_ERROR(CheckPath("exclude", pattern));
    for (const std::string_view part : absl::StrSplit(pattern, '/')) {
      if (!part.empty() && part != "." && part != "..") continue;
      return InvalidField("exclude", Quoted(pattern),
                          " can match nothing; give a name or a relative path, with no `/` at "
                          "either end and no `./`");
    }
  }
  return std::vector<std::string>(request.exclude().begin(), request.exclude().end());
}

void WriteFileInfo(const FileInfo& info, v1::FileInfo& message) {
  message.set_name(ToUtf8(info.name));
  if (message.name() != info.name) message.set_raw_name(info.name);
  message.set_type(static_cast<v1::FileType>(info.type));
  message.set_size(info.size);
  message.set_mode(info.mode);
  message.set_uid(info.uid);
  message.set_gid(info.gid);
  WriteTime(info.modify_time, *message.mutable_modify_time());
  message.set_link_target(ToUtf8(info.link_target));
  if (message.link_target() != info.link_target) message.set_raw_link_target(info.link_target);
}

v1::WatchFilesResponse ToWatchResponse(const std::vector<FileChange>& changes) {
  v1::WatchFilesResponse response;
  for (const FileChange& change : changes) {
    v1::FileChange& written = *response.add_changes();
    written.set_type(static_cast<v1::ChangeType>(change.type));
    written.set_path(ToUtf8(change.path));
    if (written.path() != change.path) written.set_raw_path(change.path);
    written.set_is_directory(change.is_directory);
  }
  return response;
}

}  // namespace sandboxd
