#ifndef BACKENDS_GUEST_CLIENT_GUEST_FILES_H_
#define BACKENDS_GUEST_CLIENT_GUEST_FILES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/guest/client/guest_link.h"
#include "daemon/core/file_system.h"

namespace sandboxd {

class GuestFiles : public FileSystem {
 public:
  explicit GuestFiles(GuestLink& link) : link_(link) {}

  Task<absl::Status> Read(FileRef file, ByteRange range, Sink<FileItem> reader) override;
  Task<absl::StatusOr<FileInfo>> Write(FileRef file, std::optional<uint32_t> mode,
                                       Source<std::string> contents) override;
  Task<absl::StatusOr<FileInfo>> Stat(FileRef file, bool follow_links) override;
  Task<absl::StatusOr<DirectoryPage>> List(FileRef directory, DirectoryQuery query) override;
  Task<absl::Status> MakeDirectory(FileRef directory, MakeDirectoryOptions options) override;
  Task<absl::Status> Move(FileRef file, MoveOptions options) override;
  Task<absl::Status> Remove(FileRef file, RemoveOptions options) override;
  Task<absl::Status> Chmod(FileRef file, uint32_t mode) override;
  Task<absl::Status> ReadTree(FileRef root, std::vector<std::string> exclude,
                              Sink<TreeItem> reader) override;
  Task<absl::StatusOr<TreeSummary>> WriteTree(FileRef root, Source<TreeItem> items) override;
  Task<absl::Status> Watch(FileRef directory, bool recursive,
                           Sink<std::vector<FileChange>> reader) override;

 protected:
  // Gives the frame that opens a call, for a staging path or an empty one.
  using BulkOpener = std::function<Frame(std::string staging)>;

  // As Exchange, for the calls that move a file or a tree. By default nothing is staged.
  virtual Task<absl::StatusOr<Frame>> ExchangeBulk(BulkOpener open, Sink<Frame> from_guest,
                                                   Source<Frame> to_guest);

 private:
  GuestLink& link_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_FILES_H_
