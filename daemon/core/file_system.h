#ifndef DAEMON_CORE_FILE_SYSTEM_H_
#define DAEMON_CORE_FILE_SYSTEM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"
#include "daemon/core/stream.h"

namespace sandboxd {

// What a reader of a file gets: its metadata once, then pieces of at most kFileChunkBytes.
using FileItem = std::variant<FileInfo, std::string>;

// The files of one sandbox, with the meaning and errors that file.proto gives them. Arguments have
// been validated. A write whose source fails, or that is cancelled, leaves the old file.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual Task<absl::Status> Read(FileRef file, ByteRange range, Sink<FileItem> reader) = 0;
  virtual Task<absl::StatusOr<FileInfo>> Write(FileRef file, std::optional<uint32_t> mode,
                                               Source<std::string> contents) = 0;
  virtual Task<absl::StatusOr<FileInfo>> Stat(FileRef file, bool follow_links) = 0;
  virtual Task<absl::StatusOr<DirectoryPage>> List(FileRef directory, DirectoryQuery query) = 0;
  virtual Task<absl::Status> MakeDirectory(FileRef directory, MakeDirectoryOptions options) = 0;
  virtual Task<absl::Status> Move(FileRef file, MoveOptions options) = 0;
  virtual Task<absl::Status> Remove(FileRef file, RemoveOptions options) = 0;
  virtual Task<absl::Status> Chmod(FileRef file, uint32_t mode) = 0;

  // A directory comes before what it holds.
  virtual Task<absl::Status> ReadTree(FileRef root, std::vector<std::string> exclude,
                                      Sink<TreeItem> reader) = 0;

  // Entries may come in any order; missing directories are made.
  virtual Task<absl::StatusOr<TreeSummary>> WriteTree(FileRef root, Source<TreeItem> items) = 0;

  // The first batch is empty. Returns once the directory has been removed.
  virtual Task<absl::Status> Watch(FileRef directory, bool recursive,
                                   Sink<std::vector<FileChange>> reader) = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_FILE_SYSTEM_H_
