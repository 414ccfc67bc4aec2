// The daemon that is measured.

#ifndef INTEGRATION_TESTS_BENCH_DAEMON_H_
#define INTEGRATION_TESTS_BENCH_DAEMON_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "integration_tests/bench/folder.h"
#include "integration_tests/bench/processes.h"

namespace sandboxd::bench {

// A sandboxd as an operator runs it: it syncs its state, and logs to a file.
class Daemon {
 public:
  // `config` is the text of its config file.
  static absl::StatusOr<Daemon> Start(std::string program, std::string_view config = "");

  Daemon(Daemon&&) = default;
  Daemon& operator=(Daemon&&) = delete;
  ~Daemon() { Stop().IgnoreError(); }

  // Its channel is open. There is another after Resume.
  const client::Client& client() const { return *client_; }
  absl::StatusOr<client::Client> Connect() const;

  pid_t pid() const { return process_->pid(); }
  std::string address() const { return "unix:" + PathOf("socket"); }
  std::string log_file() const { return PathOf("log"); }

  // Returns once it has exited.
  void Kill(int signal);
  // Starts it on the same state, and returns once it serves.
  absl::Status Resume();

  // Deletes all that it holds, stops it, and removes its folder.
  absl::Status Stop();

 private:
  Daemon(std::string program, std::unique_ptr<Folder> folder)
      : program_(std::move(program)), folder_(std::move(folder)) {}

  std::string PathOf(std::string_view name) const { return folder_->path() / name; }
  absl::Status Launch(std::vector<std::string> argv);
  absl::Status DeleteAll();

  std::string program_;
  std::unique_ptr<Folder> folder_;  // Null after Stop.
  std::unique_ptr<Companion> process_;
  std::optional<client::Client> client_;
};

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_DAEMON_H_
