// Starting processes of the host.

#ifndef INTEGRATION_TESTS_BENCH_PROCESSES_H_
#define INTEGRATION_TESTS_BENCH_PROCESSES_H_

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace sandboxd::bench {

// The first of `argv` is a path.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> argv);

// Fails unless the program exits with 0.
absl::Status SpawnAndWait(const std::vector<std::string>& argv);

// A program whose stdin and stdout are talked to in lines. It has a session of its own, so that
// Ctrl-C leaves it to its owner.
class Companion {
 public:
  // Its stderr is appended to `log_file`, if that is given.
  static absl::StatusOr<std::unique_ptr<Companion>> Start(const std::vector<std::string>& argv,
                                                          const std::string& log_file = "");

  Companion(pid_t pid, FILE* socket) : pid_(pid), socket_(socket) {}
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  // Ends its input, and waits for it to exit.
  ~Companion();

  pid_t pid() const { return pid_; }

  void WriteLine(const std::string& line);
  absl::StatusOr<std::string> ReadLine();

 private:
  const pid_t pid_;
  FILE* const socket_;
};

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_PROCESSES_H_
