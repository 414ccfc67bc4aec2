#ifndef DAEMON_SERVICE_TAR_READER_H_
#define DAEMON_SERVICE_TAR_READER_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"
#include "daemon/core/stream.h"

namespace sandboxd {

// Bounds how many TarReaders have a thread. The others wait, and fail with kLimitReached after
// `patience`.
struct TarThreads {
  int free = 64;
  std::chrono::nanoseconds patience = std::chrono::minutes(1);
  Condition freed;
};

// ParseTar for the event loop. libarchive pulls its input, so it gets a thread, which takes turns
// with the loop: it parses one batch of what has arrived, and then sleeps until Next wants another.
class TarReader {
 public:
  TarReader(Source<std::string> input, TarThreads& threads);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;
  ~TarReader();

  // A Source. An error comes after the items before it.
  Task<absl::StatusOr<std::optional<TreeItem>>> Next();

 private:
  class Turns;

  Task<absl::Status> StartThread();

  Source<std::string> input_;
  TarThreads& threads_;
  std::shared_ptr<Turns> turns_;
  std::thread thread_;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TAR_READER_H_
