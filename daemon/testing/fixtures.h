// What the daemon's unit tests share.

#ifndef DAEMON_TESTING_FIXTURES_H_
#define DAEMON_TESTING_FIXTURES_H_

#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "base/async/task_group.h"
#include "daemon/core/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {

absl::Status StatusOf(const auto& result) {
  if constexpr (requires { result.status(); }) {
    return result.status();
  } else {
    return result;
  }
}

// These match an absl::Status or an absl::StatusOr.
MATCHER(IsOk, "is OK") {
  *result_listener << StatusOf(arg);
  return arg.ok();
}

MATCHER_P(FailsSaying, text, "fails with a message that has " + testing::PrintToString(text)) {
  *result_listener << StatusOf(arg);
  return absl::StrContains(StatusOf(arg).message(), text);
}

MATCHER_P2(FailsWith, reason, text, "fails with that reason and " + testing::PrintToString(text)) {
  return ExplainMatchResult(FailsSaying(text), arg, result_listener) &&
         ReasonOf(StatusOf(arg)) == reason;
}

// Runs the loop until `task` has finished. One that hangs ends the test program.
template <typename T>
T Await(Task<T> task) {
  IfFinished<T> result = RunLoopUntilDone(WithTimeout(std::chrono::minutes(2), std::move(task)));
  CHECK(result) << "the task did not finish";
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

inline std::string ContentsOf(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

class ScratchDirectory {
 public:
  ScratchDirectory() {
    // Not gtest's, whose path can be too long for a socket.
    std::string pattern = "/tmp/sandboxd-test-XXXXXX";
    PCHECK(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  std::filesystem::path Write(std::string_view name, std::string_view contents) const {
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

// Yields the result of `work`, during which the kernel refuses this process every write to a file.
auto WithFullDisk(const auto& work) {
  struct Limit {
    Limit() {
      PCHECK(std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &before) == 0);
      const rlimit nothing = {.rlim_cur = 0, .rlim_max = before.rlim_max};
      PCHECK(setrlimit(RLIMIT_FSIZE, &nothing) == 0);
    }
    ~Limit() { setrlimit(RLIMIT_FSIZE, &before); }
    rlimit before = {};
  };
  const Limit limit;
  return work();
}

}  // namespace sandboxd

#endif  // DAEMON_TESTING_FIXTURES_H_
