#ifndef BACKENDS_FAKE_FAKE_FIXTURE_H_
#define BACKENDS_FAKE_FAKE_FIXTURE_H_

#include <string>

#include "gtest/gtest.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/test_daemon.h"
#include "integration_tests/harness/test_sandbox.h"
#include "sandboxd/v1/fake.pb.h"

namespace sandboxd::test {
namespace rpc {

SANDBOXD_TEST_RPC(AddScript);
SANDBOXD_TEST_RPC(AddFault);
SANDBOXD_TEST_RPC(LoseSandbox);
SANDBOXD_TEST_RPC(ListCalls);
SANDBOXD_TEST_RPC(Reset);

}  // namespace rpc

// The real daemon, with one fake sandbox.
class FakeFixture : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start());
    box_ = NewBox();
  }

  void RestartWith(const std::string& config) {
    ASSERT_EQ(daemon_.Stop(), 0);
    daemon_.options().config = config;
    ASSERT_OK(daemon_.Start());
    box_ = box_.Via(client());
  }

  const Client& client() const { return daemon_.client(); }

  TestSandbox NewBox(const std::string& options = "") const {
    return TestSandbox::Create(client(), "backend: 'fake' " + options);
  }

  // For every sandbox.
  void AddScript(const Proto<v1::AddScriptRequest>& script) const {
    ASSERT_OK(client().Call<rpc::AddScript>(script));
  }

  TestDaemon daemon_{{.config = "default_backend = 'fake'"}};
  TestSandbox box_{daemon_.client(), ""};
};

}  // namespace sandboxd::test

#endif  // BACKENDS_FAKE_FAKE_FIXTURE_H_
