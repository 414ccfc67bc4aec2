#ifndef BACKENDS_GUEST_PROGRAM_DIRECTORY_WATCH_H_
#define BACKENDS_GUEST_PROGRAM_DIRECTORY_WATCH_H_

#include <sys/inotify.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/guest/program/account.h"
#include "backends/system/result.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

// Changes beneath a directory, as far as an account may see them.
class DirectoryWatch {
 public:
  static Task<Result<std::unique_ptr<DirectoryWatch>>> Start(Account account, std::string root,
                                                             bool recursive);

  // Waits for at least one change. No changes means that the directory is gone.
  Task<Result<std::vector<FileChange>>> Next();

 private:
  DirectoryWatch(Account account, std::string root, bool recursive);

  // Watches the directory at the relative `path`, and queues those in it.
  Result<> Add(const std::string& path, bool report_contents);
  Task<Result<>> AddQueued(bool report_contents);
  void Forget(const std::string& path);
  void Handle(const inotify_event& event);
  void Report(ChangeType type, std::string path, bool is_directory);

  Account account_;
  std::string root_;  // A path, since an open directory would not report its removal.
  bool recursive_;
  bool root_gone_ = false;
  std::unique_ptr<Pollable> inotify_;
  std::map<int, std::string> prefixes_;  // By watch: "" for the root, else "a/b/".
  std::vector<std::string> queued_;
  std::vector<FileChange> changes_;
  size_t changes_bytes_ = 0;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_DIRECTORY_WATCH_H_
