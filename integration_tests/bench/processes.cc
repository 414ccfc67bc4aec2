#include "integration_tests/bench/processes.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/programs.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"

namespace sandboxd::bench {

// A yardstick, so it does no more than it must.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> argv) {
  std::vector<char*> words(argv.size() + 1);
  std::ranges::transform(argv, words.begin(), [](std::string& word) { return word.data(); });
  pid_t pid = 0;
  const int error = posix_spawn(&pid, words[0], nullptr, nullptr, words.data(), environ);
  if (error != 0) return absl::ErrnoToStatus(error, "start " + argv[0]);
  return pid;
}

absl::Status SpawnAndWait(const std::vector<std::string>& argv) {
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(argv));
  int status = 0;
  if (waitpid(pid, &status, 0) == pid && status == 0) return absl::OkStatus();
  return absl::InternalError(argv[0] + " failed");
}

absl::StatusOr<std::unique_ptr<Companion>> Companion::Start(const std::vector<std::string>& argv,
                                                            const std::string& log_file) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "make a socket pair");
  }
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const UniqueFd log(log_file.empty()
                         ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(log_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!log.valid()) return absl::ErrnoToStatus(errno, "open the log of " + argv[0]);
  const pid_t pid = StartProgram({.path = argv[0],
                                  .argv = argv,
                                  .environment = OwnEnvironment(),
                                  .descriptors = {{STDIN_FILENO, theirs.get()},
                                                  {STDOUT_FILENO, theirs.get()},
                                                  {STDERR_FILENO, log.get()}},
                                  .own_session = true,
                                  .default_signals = true});
  if (pid < 0) return absl::ErrnoToStatus(-pid, "start " + argv[0]);
  return std::make_unique<Companion>(pid, fdopen(ours.Release(), "r"));
}

Companion::~Companion() {
  shutdown(fileno(socket_), SHUT_WR);
  waitpid(pid_, nullptr, 0);
  std::fclose(socket_);
}

void Companion::WriteLine(const std::string& line) {
  dprintf(fileno(socket_), "%s\n", line.c_str());
}

absl::StatusOr<std::string> Companion::ReadLine() {
  std::string line;
  for (int byte = 0; (byte = std::fgetc(socket_)) != EOF; line += static_cast<char>(byte)) {
    if (byte == '\n') return line;
  }
  return absl::UnavailableError("a program that the benchmark started has ended early");
}

}  // namespace sandboxd::bench
