#include "integration_tests/harness/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "integration_tests/harness/environment.h"

namespace sandboxd::test {
namespace {

std::string PathOf(const UniqueFd& fd) { return "/proc/self/fd/" + std::to_string(fd.get()); }

UniqueFd MemoryFile(std::string_view contents = "") {
  UniqueFd file(memfd_create("subprocess", MFD_CLOEXEC));
  EXPECT_TRUE(WriteHostFile(PathOf(file), contents));
  return file;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

void CheckInChild(bool succeeded, const char* step) {
  if (succeeded) return;
  dprintf(STDERR_FILENO, "test set-up: %s: %m\n", step);
  _exit(99);
}

Subprocess::Subprocess(const Program& program) : out_(MemoryFile()), err_(MemoryFile()) {
  const UniqueFd input = MemoryFile(program.input);
  std::vector<std::string> arguments = program.argv;
  std::vector<std::string> variables;
  if (!program.environment.contains("PATH")) {
    variables.emplace_back("PATH=/usr/sbin:/usr/bin:/sbin:/bin");
  }
  for (const auto& [name, value] : program.environment) variables.push_back(name + "=" + value);
  const std::vector<char*> argv = NullTerminated(arguments);
  const std::vector<char*> envp = NullTerminated(variables);

  pid_ = fork();
  if (pid_ < 0) {
    ADD_FAILURE() << "cannot fork for " << arguments[0];
    exit_code_ = -1;
  }
  if (pid_ != 0) return;
  CheckInChild(dup2(input.get(), 0) == 0 && dup2(out_.get(), 1) == 1 && dup2(err_.get(), 2) == 2,
               "redirect");
  // Shared offsets of memory files are not atomic, so parallel writers would overwrite each other.
  CheckInChild(fcntl(1, F_SETFL, O_APPEND) == 0 && fcntl(2, F_SETFL, O_APPEND) == 0, "append");
  if (program.prepare) program.prepare();
  // After `prepare`, since a change of user clears it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execve(argv[0], argv.data(), envp.data());
  CheckInChild(false, argv[0]);
}

Subprocess::~Subprocess() {
  Signal(SIGKILL);
  Wait();
}

bool Subprocess::Running() {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !exit_code_;
}

void Subprocess::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

int Subprocess::Wait() {
  const auto exited = [this] { return !Running(); };
  if (!WaitUntil(exited, std::chrono::seconds(120))) {
    ADD_FAILURE() << "process " << pid_ << " does not exit; its stderr:\n" << err();
    Signal(SIGKILL);
    EXPECT_TRUE(WaitUntil(exited));
  }
  return exit_code_.value_or(-1);
}

std::string Subprocess::out() const { return ReadHostFile(PathOf(out_)); }
std::string Subprocess::err() const { return ReadHostFile(PathOf(err_)); }

ProgramResult RunProgram(const Program& program) {
  Subprocess process(program);
  return {.exit_code = process.Wait(), .out = process.out(), .err = process.err()};
}

}  // namespace sandboxd::test
