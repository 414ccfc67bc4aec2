#ifndef INTEGRATION_TESTS_HARNESS_SUBPROCESS_H_
#define INTEGRATION_TESTS_HARNESS_SUBPROCESS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace sandboxd::test {

struct Program {
  std::vector<std::string> argv;                   // The first is a path.
  std::map<std::string, std::string> environment;  // All of it, but for a default PATH.
  std::string input;
  std::function<void()> prepare;  // Runs in the child, just before exec.
};

// For Program::prepare: unless `succeeded`, prints `step` and errno, and exits with 99.
void CheckInChild(bool succeeded, const char* step);

// A child process with captured output. It is killed when this object, or the thread that made it,
// goes away.
class Subprocess {
 public:
  explicit Subprocess(const Program& program);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  pid_t pid() const { return pid_; }
  bool Running();
  void Signal(int signal);

  // Returns the status as a shell reports it. Fails the test and kills a process that hangs.
  int Wait();

  // What it has printed so far.
  std::string out() const;
  std::string err() const;

 private:
  UniqueFd out_;
  UniqueFd err_;
  pid_t pid_ = -1;
  std::optional<int> exit_code_;
};

struct ProgramResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

ProgramResult RunProgram(const Program& program);

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_SUBPROCESS_H_
