// Fixtures for tests that need a daemon of their own, or that look at it from the host.

#ifndef INTEGRATION_TESTS_SCENARIOS_SCENARIO_H_
#define INTEGRATION_TESTS_SCENARIOS_SCENARIO_H_

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "integration_tests/harness/census.h"
#include "integration_tests/harness/environment.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/mode.h"
#include "integration_tests/harness/scripts.h"
#include "integration_tests/harness/test_daemon.h"
#include "integration_tests/harness/test_sandbox.h"

namespace sandboxd::test {

inline constexpr const char* kHostEnabled = "[backends.host]\nenabled = true\n";

// Has a daemon that is not started yet, in the mode of the parameter.
class Scenario : public testing::TestWithParam<Mode> {
 protected:
  TestDaemon& daemon() { return daemon_; }
  const Client& client() const { return daemon_.client(); }

  absl::Status Start(std::string config = "");
  TestSandbox Create(const Proto<v1::CreateSandboxRequest>& request = {}) const;
  bool Has(v1::Capability capability) const;

  // The sandbox's own user, and root if there is one, each as a `user` field in text format.
  std::vector<std::string> Users() const;

 private:
  TestDaemon daemon_{{.mode = GetParam()}};
};

// Runs the cases of `Suite` once in each mode of `modes`.
#define INSTANTIATE_IN_MODES(Suite, modes) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(modes), testing::PrintToStringParamName())

// Counts after one sandbox has come and gone, so that what the daemon makes once is in the count.
Census SettledCensus(const TestDaemon& daemon);

// The check of that name of the `linux` backend.
v1::BackendCheck LinuxCheck(const Client& client, std::string_view name);

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_SCENARIOS_SCENARIO_H_
