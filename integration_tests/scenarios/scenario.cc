#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {

absl::Status Scenario::Start(std::string config) {
  daemon_.options().config = std::move(config);
  return daemon_.Start();
}

TestSandbox Scenario::Create(const Proto<v1::CreateSandboxRequest>& request) const {
  return TestSandbox::Create(client(), request);
}

bool Scenario::Has(v1::Capability capability) const {
  return Declares(DescribeBackend(client(), "linux"), capability);
}

std::vector<std::string> Scenario::Users() const {
  if (Has(v1::CAPABILITY_MULTIPLE_USERS)) return {"user: 'user'", "user: 'root'"};
  return {"user: 'user'"};
}

Census SettledCensus(const TestDaemon& daemon) {
  const TestSandbox first = TestSandbox::Create(daemon.client());
  first.Output("true");
  first.Delete();
  EXPECT_TRUE(WaitUntil([&] { return daemon.Descendants().empty(); }));
  return Census(daemon);
}

v1::BackendCheck LinuxCheck(const Client& client, std::string_view name) {
  const v1::Backend backend = DescribeBackend(client, "linux");
  for (const v1::BackendCheck& check : backend.checks()) {
    if (check.name() == name) return check;
  }
  ADD_FAILURE() << "no check " << name << " in " << testing::PrintToString(backend);
  return {};
}

}  // namespace sandboxd::test
