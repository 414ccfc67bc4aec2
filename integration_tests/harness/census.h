#ifndef INTEGRATION_TESTS_HARNESS_CENSUS_H_
#define INTEGRATION_TESTS_HARNESS_CENSUS_H_

#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "integration_tests/harness/test_daemon.h"

namespace sandboxd::test {

// What a running daemon holds on the host: processes, mounts, cgroups, loop devices, files in its
// state folder, descriptors and threads. It stays comparable across a restart.
class Census {
 public:
  // Takes the count that later ones are compared with.
  explicit Census(const TestDaemon& daemon);

  // What is held now and was not then, one line each, such as "process sleep".
  std::vector<std::string> Additions() const;

  // Waits for there to be no additions.
  testing::AssertionResult NothingRemains() const;

 private:
  const TestDaemon& daemon_;
  std::multiset<std::string> baseline_;
};

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_CENSUS_H_
