#include "backends/local/helper_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "backends/system/files.h"
#include "base/programs.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// Long enough to remove a tree of millions of files.
constexpr timeval kPatience = {.tv_sec = 600};

Result<pid_t> Execute(const HelperProcess::Options& options, std::map<int, int> descriptors) {
  std::string path = options.argv[0];
  if (options.program >= 0) {
    const int last = descriptors.rbegin()->first + 1;
    descriptors[last] = options.program;
    path = PathOfFd(last);
  }
  const pid_t pid = StartProgram({.path = path,
                                  .argv = options.argv,
                                  .environment = options.environment,
                                  .descriptors = std::move(descriptors),
                                  .directory = options.directory,
                                  .directory_path = "/",
                                  .own_session = true,
                                  .default_signals = true});
  if (pid < 0) return SystemFailure(-pid, "start", options.argv[0]);
  return pid;
}

Result<> Feed(const HelperProcess::Options& options, int input) {
  if (options.input) {
    ASSIGN_OR_RETURN(const std::string bytes, options.input());
    RETURN_IF_ERROR(WriteAll(input, bytes, options.argv[0]));
  }
  // Not left to close(): another thread's child may have a copy for a moment.
  shutdown(input, SHUT_WR);
  return Ok();
}

Result<pid_t> ReadPid(int socket, const std::string& name) {
  pid_t pid = 0;
  if (TEMP_FAILURE_RETRY(recv(socket, &pid, sizeof(pid), MSG_WAITALL)) != sizeof(pid)) {
    return Failure{.message = "the process that was to start " + name + " did not answer"};
  }
  if (pid < 0) return SystemFailure(-pid, "start", name);
  return pid;
}

}  // namespace

Result<SocketPair> MakeSocketPair() {
  std::array<int, 2> ends{};
  RETURN_IF_ERROR(Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                          "make a socket pair"));
  SocketPair pair = {UniqueFd(ends[0]), UniqueFd(ends[1])};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    RETURN_IF_ERROR(Checked(setsockopt(ends[0], SOL_SOCKET, option, &kPatience, sizeof(kPatience)),
                            "set a socket's timeout"));
  }
  return pair;
}

Result<HelperProcess> HelperProcess::Start(const Options& options) {
  ASSIGN_OR_RETURN(SocketPair input, MakeSocketPair());
  ASSIGN_OR_RETURN(SocketPair output, MakeSocketPair());
  ASSIGN_OR_RETURN(SocketPair errors, MakeSocketPair());
  std::map<int, int> descriptors = options.descriptors;
  descriptors.insert({{STDIN_FILENO, input.theirs.get()},
                      {STDOUT_FILENO, output.theirs.get()},
                      {STDERR_FILENO, errors.theirs.get()}});
  HelperProcess process(options.argv[0], 0, std::move(output.ours), std::move(errors.ours));
  UniqueFd answer;
  if (options.spawn) {
    ASSIGN_OR_RETURN(answer, options.spawn(options.directory, descriptors));
  } else {
    ASSIGN_OR_RETURN(process.pid_, Execute(options, std::move(descriptors)));
  }
  input.theirs.Reset();
  const Result<> fed = Feed(options, input.ours.get());
  if (answer.valid()) {
    ASSIGN_OR_RETURN(process.pid_, ReadPid(answer.get(), process.name_));
  }
  RETURN_IF_ERROR(fed);
  return process;
}

Result<std::string> HelperProcess::Run(const Options& options) {
  ASSIGN_OR_RETURN(HelperProcess process, Start(options));
  ASSIGN_OR_RETURN(std::string output, process.ReadOutput());
  RETURN_IF_ERROR(process.Wait());
  return output;
}

HelperProcess::HelperProcess(std::string name, pid_t pid, UniqueFd output, UniqueFd errors)
    : name_(std::move(name)), pid_(pid), output_(std::move(output)), errors_(std::move(errors)) {}

HelperProcess::HelperProcess(HelperProcess&& other) noexcept
    : HelperProcess(std::move(other.name_), std::exchange(other.pid_, 0), std::move(other.output_),
                    std::move(other.errors_)) {}

HelperProcess::~HelperProcess() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

Result<std::string> HelperProcess::ReadOutput() { return ReadAll(output_.get(), name_); }

Result<> HelperProcess::ExpectNoComplaint() {
  ASSIGN_OR_RETURN(std::string complaint, ReadAll(errors_.get(), name_));
  if (complaint.empty()) return Ok();
  // Later lines tell of what followed from the first.
  complaint.erase(std::min({complaint.find('\n', 1), complaint.size(), size_t{1024}}));
  return Failure{Reason::kBackendFailed, Printable(complaint)};
}

Result<> HelperProcess::Wait() {
  int status = 0;
  const pid_t pid = std::exchange(pid_, 0);
  RETURN_IF_ERROR(Checked(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), "wait for", name_));
  if (status == 0) return Ok();
  RETURN_IF_ERROR(ExpectNoComplaint());
  return Failure{Reason::kBackendFailed,
                 name_ + " failed with wait status " + std::to_string(status)};
}

Result<std::string> FindSystemProgram(const std::string& name) {
  for (const char* folder :
       {"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/"}) {
    if (access((folder + name).c_str(), X_OK) == 0) return folder + name;
  }
  return Failure{Reason::kBackendFailed, name + " is not installed"};
}

}  // namespace sandboxd
