#ifndef BACKENDS_GUEST_PROGRAM_FILE_CALLS_H_
#define BACKENDS_GUEST_PROGRAM_FILE_CALLS_H_

#include <string>
#include <vector>

#include "backends/guest/program/account.h"
#include "backends/guest/program/defaults.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/task.h"

namespace sandboxd {

// Serves the file calls. The guest has one thread, so long ones work in steps and yield.
class FileCalls {
 public:
  explicit FileCalls(const Defaults& defaults) : defaults_(defaults) {}

  Task<Result<>> Serve(ReadFileCall call, CallStream& stream);
  Task<Result<FileInfo>> Serve(WriteFileCall call, CallStream& stream);
  Task<Result<FileInfo>> Serve(StatCall call);
  Task<Result<DirectoryPage>> Serve(ListDirectoryCall call);
  Task<Result<>> Serve(MakeDirectoryCall call);
  Task<Result<>> Serve(MoveCall call);
  Task<Result<>> Serve(RemoveCall call);
  Task<Result<>> Serve(ChmodCall call);
  Task<Result<>> Serve(ReadTreeCall call, CallStream& stream);
  Task<Result<TreeSummary>> Serve(WriteTreeCall call, CallStream& stream);
  Task<Result<>> Serve(WatchCall call, CallStream& stream);

 private:
  struct Target {
    Account account;
    std::string path;  // Absolute.
  };
  // The names of the directory that is being paged through, so that each page need not read it.
  struct Listing {
    dev_t device = 0;
    ino_t inode = 0;
    std::string next;
    std::vector<std::string> names;
  };

  Result<Target> Resolve(const FileRef& file) const;

  const Defaults& defaults_;
  Listing listing_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_FILE_CALLS_H_
