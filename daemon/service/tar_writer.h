#ifndef DAEMON_SERVICE_TAR_WRITER_H_
#define DAEMON_SERVICE_TAR_WRITER_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"
#include "daemon/core/stream.h"

struct archive;

namespace sandboxd {

// Turns a tree into a pax archive, in pieces of at most 1 MiB. The tree comes from a sandbox, so
// one that breaks TreeItem's rules is an error, and never an archive that unpacks outside its root.
class TarWriter {
 public:
  explicit TarWriter(Sink<std::string> output);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter();

  Task<absl::Status> Add(TreeItem item);
  Task<absl::Status> Finish();

 private:
  static ssize_t Collect(archive* writer, void* self, const void* bytes, size_t size);

  absl::Status WriteHeader(const TreeEntry& entry);
  absl::Status WriteContents(const std::string& contents);
  Task<absl::Status> Flush();

  Sink<std::string> output_;
  archive* const archive_;
  std::string buffer_;
  uint64_t contents_due_ = 0;
  bool abandoned_ = false;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TAR_WRITER_H_
