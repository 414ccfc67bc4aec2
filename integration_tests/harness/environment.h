// What the tests take from the machine that runs them: time, programs and files.

#ifndef INTEGRATION_TESTS_HARNESS_ENVIRONMENT_H_
#define INTEGRATION_TESTS_HARNESS_ENVIRONMENT_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace sandboxd::test {

// The variable's value, or an empty string.
std::string Variable(const char* name);

// `duration` times SANDBOXD_TEST_TIME_FACTOR, which slow machines set.
std::chrono::seconds Scaled(std::chrono::seconds duration);

// Polls `condition` until it holds, or until Scaled(`limit`) has passed.
[[nodiscard]] bool WaitUntil(const std::function<bool()>& condition,
                             std::chrono::seconds limit = std::chrono::seconds(30));

// The absolute path of a program that Bazel built, such as "daemon/sandboxd". Works under Bazel and
// from the root of the repository.
std::filesystem::path BuiltProgram(std::string_view path);

// SANDBOXD_TEST_DAEMON, or else the daemon that Bazel built.
std::filesystem::path DaemonProgram();

// Empty if the file cannot be read.
std::string ReadHostFile(const std::filesystem::path& path);
bool WriteHostFile(const std::filesystem::path& path, std::string_view contents);

// A fresh folder, with a path short enough for sockets, that is removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// What a test needs and this machine lacks, if anything.
using Missing = std::optional<std::string>;

Missing NeedRoot();

// A program in /usr/bin, which is where a sandbox without an image finds it.
Missing NeedProgram(std::string_view name);

}  // namespace sandboxd::test

// Leaves the test if something is Missing: as skipped, or as failed when CI is "true".
#define SKIP_IF_MISSING(...)                                            \
  do {                                                                  \
    if (const ::sandboxd::test::Missing missing = (__VA_ARGS__)) {      \
      if (::sandboxd::test::Variable("CI") == "true") {                 \
        FAIL() << "CI skips nothing, and this test needs " << *missing; \
      }                                                                 \
      GTEST_SKIP() << "This test needs " << *missing;                   \
    }                                                                   \
  } while (false)

#endif  // INTEGRATION_TESTS_HARNESS_ENVIRONMENT_H_
