#ifndef INTEGRATION_TESTS_HARNESS_TEST_CGROUP_H_
#define INTEGRATION_TESTS_HARNESS_TEST_CGROUP_H_

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "integration_tests/harness/environment.h"

namespace sandboxd::test {

// A cgroup for one daemon, beneath the test's own: one folder on v2, one per hierarchy on v1.
class TestCgroup {
 public:
  // What stands in the way of making one that has the cpu, memory and pids controllers.
  static Missing Need();

  // "v1" or "v2".
  static std::string Version();

  // Makes the cgroup and delegates it to `owner`.
  TestCgroup(const std::string& name, uid_t owner);
  TestCgroup(const TestCgroup&) = delete;
  TestCgroup& operator=(const TestCgroup&) = delete;

  // Removes it and all beneath it. Its processes must have been killed.
  ~TestCgroup();

  // The files to which a daemon's process writes "0" before it starts.
  std::vector<std::filesystem::path> JoinFiles() const;

  // The cgroups beneath this one, parents first.
  std::vector<std::filesystem::path> Descendants() const;

 private:
  std::vector<std::filesystem::path> folders_;
};

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_TEST_CGROUP_H_
