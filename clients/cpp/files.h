#ifndef CLIENTS_CPP_FILES_H_
#define CLIENTS_CPP_FILES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/connection.h"
#include "sandboxd/v1/file.pb.h"

namespace sandboxd::client {

// Bytes on their way out of a sandbox.
class Download {
 public:
  virtual ~Download() = default;

  // The next piece, valid until the next call. Empty only once all has arrived.
  virtual absl::StatusOr<std::string_view> Next() = 0;
};

// Bytes on their way into a sandbox. A file that is not finished keeps its old contents.
class Upload {
 public:
  virtual ~Upload() = default;

  virtual absl::Status Write(std::string_view data) = 0;
  virtual absl::Status Finish() = 0;
};

struct ReadOptions {
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

struct WriteOptions {
  // If unset, an existing file keeps its mode and a new one gets 0644.
  std::optional<uint32_t> mode;
};

struct StatOptions {
  bool follow_links = false;
};

struct MakeDirectoryOptions {
  bool parents = false;
  std::optional<uint32_t> mode;
};

struct MoveOptions {
  bool overwrite = false;
};

struct RemoveOptions {
  bool recursive = false;
  bool allow_missing = false;
};

struct ReadTreeOptions {
  std::vector<std::string> exclude;
};

struct WatchOptions {
  bool recursive = false;
};

// A sandbox's files, from Sandbox::files. file.proto gives the meaning of each call. Paths are any
// bytes. Thread-safe.
class Files {
 public:
  using ChangeHandler = std::function<absl::Status(const v1::WatchFilesResponse&)>;

  absl::StatusOr<std::string> Read(std::string_view path, const ReadOptions& options = {}) const;

  // Continues after a lost connection, or gives ABORTED if the file changed meanwhile.
  absl::StatusOr<std::unique_ptr<Download>> StartRead(std::string_view path,
                                                      const ReadOptions& options = {}) const;

  absl::Status Write(std::string_view path, std::string_view contents,
                     const WriteOptions& options = {}) const;

  // Does not outlive its connection, and neither do the calls for trees and watches.
  absl::StatusOr<std::unique_ptr<Upload>> StartWrite(std::string_view path,
                                                     const WriteOptions& options = {}) const;

  // The contents of a directory, as a tar archive.
  absl::StatusOr<std::unique_ptr<Download>> StartReadTree(
      std::string_view path, const ReadTreeOptions& options = {}) const;
  absl::StatusOr<std::unique_ptr<Upload>> StartWriteTree(std::string_view path) const;

  absl::StatusOr<v1::FileInfo> Stat(std::string_view path, const StatOptions& options = {}) const;
  absl::StatusOr<std::vector<v1::FileInfo>> List(std::string_view path) const;
  absl::Status MakeDirectory(std::string_view path, const MakeDirectoryOptions& options = {}) const;
  absl::Status Move(std::string_view path, std::string_view destination,
                    const MoveOptions& options = {}) const;
  absl::Status Remove(std::string_view path, const RemoveOptions& options = {}) const;
  absl::Status Chmod(std::string_view path, uint32_t mode) const;

  // Runs until the directory is removed, a stop is requested or `handler` returns an error. Its
  // first call has no changes, and says that the watch is in place.
  absl::Status Watch(std::string_view path, const ChangeHandler& handler,
                     const WatchOptions& options = {}) const;

 private:
  friend class Sandbox;

  Files(Connection connection, std::string sandbox_id, std::string user)
      : connection_(std::move(connection)),
        sandbox_id_(std::move(sandbox_id)),
        user_(std::move(user)) {}

  template <typename Request>
  Request NewRequest(std::string_view path) const;

  Connection connection_;
  std::string sandbox_id_;
  std::string user_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_FILES_H_
