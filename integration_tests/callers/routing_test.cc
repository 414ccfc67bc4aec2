// Which backend a request gets when it names none.

#include "absl/strings/str_cat.h"
#include "integration_tests/callers/callers_fixture.h"

namespace sandboxd::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Routing : public testing::Test {
 protected:
  absl::Status Start(const std::string& config) {
    daemon_.options().config = "backends.host.enabled = true\n" + config;
    return daemon_.Start();
  }

  absl::StatusOr<v1::CreateSandboxResponse> Create(const std::string& request = "") const {
    return daemon_.client().Call<rpc::CreateSandbox>(request);
  }
  std::string BackendFor(const std::string& request = "") const {
    return Must(Create(request)).sandbox().backend();
  }

  void FailTheFakeOnce(const std::string& reason) const {
    ASSERT_OK(daemon_.client().Call<rpc::AddFault>(absl::StrCat(
        "method: 'CreateSandbox' times: 1 message: 'no room' reason: ERROR_REASON_", reason)));
  }

  TestDaemon daemon_;
};

TEST_F(Routing, TakesTheFirstThatMeetsTheNeeds) {
  ASSERT_OK(Start("routing.order = ['fake', 'host', 'linux']"));
  EXPECT_EQ(BackendFor(), "fake");
  EXPECT_EQ(BackendFor("required_capabilities: CAPABILITY_REAL_PROCESSES"), "host");
  EXPECT_EQ(BackendFor("minimum_tier: ISOLATION_TIER_CONTAINER"), "linux");
  EXPECT_EQ(BackendFor("network { mode: NETWORK_MODE_ALLOWLIST }"), "linux");
  EXPECT_EQ(BackendFor("backend: 'linux'"), "linux");
}

TEST_F(Routing, SaysWhyNoneWillDo) {
  ASSERT_OK(Start("routing.order = ['fake', 'linux']"));
  const auto refused = Create("minimum_tier: ISOLATION_TIER_MICROVM");
  EXPECT_THAT(refused, FailsWith("TIER_TOO_LOW"));
  EXPECT_THAT(refused.status().message(), AllOf(HasSubstr("\"fake\""), HasSubstr("\"linux\"")));
  EXPECT_THAT(Create("resources { gpus: 1 }"), FailsWith("CAPABILITY_MISSING", "GPUS"));
  EXPECT_THAT(Create("native { fields { key: 'a' value { bool_value: true } } }"),
              FailsWith("INVALID_ARGUMENT", "name it"));
  EXPECT_THAT(ListSandboxes(daemon_.client()), IsEmpty());
}

TEST_F(Routing, WithoutFailoverAFullOrDownBackendFailsTheCreate) {
  ASSERT_OK(Start("backends.linux.enabled = false\nrouting.order = ['fake', 'linux', 'host']"));
  FailTheFakeOnce("BACKEND_FULL");
  EXPECT_THAT(Create(), FailsWith("BACKEND_FULL", "no room"));
  EXPECT_THAT(Create("required_capabilities: CAPABILITY_REAL_PROCESSES"),
              FailsWith("BACKEND_UNAVAILABLE", "linux"));
}

TEST_F(Routing, FailoverMakesOneSandboxOnTheNextBackend) {
  ASSERT_OK(Start("[routing]\norder = ['fake', 'linux']\nfailover = true"));
  for (const std::string reason : {"BACKEND_FULL", "UNSCHEDULABLE", "BACKEND_UNAVAILABLE"}) {
    FailTheFakeOnce(reason);
    const std::string request = absl::StrCat("request_id: '", reason, "' name: '", reason,
                                             "' manifest { setup { shell: 'echo >>ran' } }");
    const v1::Sandbox made = Must(Create(request)).sandbox();
    EXPECT_EQ(made.backend(), "linux");
    EXPECT_EQ(Must(Create(request)).sandbox().id(), made.id());
    EXPECT_EQ(Must(TestSandbox(daemon_.client(), made.id()).Read("ran")), "\n");
  }
  EXPECT_THAT(ListSandboxes(daemon_.client()), SizeIs(3));
  EXPECT_EQ(BackendFor(), "fake");
}

TEST_F(Routing, FailoverIsNotForANamedBackendOrAnotherFailure) {
  ASSERT_OK(Start("[routing]\norder = ['fake', 'linux']\nfailover = true"));
  FailTheFakeOnce("BACKEND_FULL");
  EXPECT_THAT(Create("backend: 'fake'"), FailsWith("BACKEND_FULL"));
  FailTheFakeOnce("BACKEND_FAILED");
  EXPECT_THAT(Create(), FailsWith("BACKEND_FAILED"));
}

TEST_F(Routing, FailoverStopsAtALimitOfTheWholeDaemon) {
  ASSERT_OK(Start("limits.sandboxes = 1\n[routing]\norder = ['fake', 'linux']\nfailover = true"));
  EXPECT_EQ(BackendFor(), "fake");
  const auto refused = Create();
  EXPECT_THAT(refused, FailsWith("LIMIT_REACHED", "limits.sandboxes"));
  EXPECT_THAT(refused.status().message(), testing::Not(HasSubstr("routing.order")));
}

TEST_F(Routing, FailoverNeverGoesBelowAMinimumTier) {
  const std::string routing =
      "backends.linux.enabled = false\nrouting = {order = ['linux', 'host'], failover = true}\n";
  ASSERT_OK(Start(routing));
  EXPECT_THAT(Create("minimum_tier: ISOLATION_TIER_CONTAINER"),
              FailsWith("BACKEND_UNAVAILABLE", "minimum_tier"));
  EXPECT_EQ(BackendFor(), "host");
  for (const std::string minimum :
       {"minimum_tier = 'container'",
        "tenants.default = {backends = '*', minimum_tier = 'container'}"}) {
    ASSERT_EQ(daemon_.Stop(), 0);
    ASSERT_OK(Start(routing + minimum));
    EXPECT_THAT(Create(), FailsWith("BACKEND_UNAVAILABLE", "minimum_tier")) << minimum;
  }
}

TEST_F(Routing, ProductionPassesOverABackendWithoutTheDefaultLimits) {
  SKIP_IF_MISSING(NeedMode(Mode::kRoot));
  daemon_.options().mode = Mode::kRoot;
  daemon_.options().config =
      "profile = 'production'\nbackends.fake.enabled = true\nrouting.order = ['linux', "
      "'fake']\ntenants.default.backends = 'fake'";
  ASSERT_OK(daemon_.Start());
  EXPECT_THAT(Create(), FailsWith("CAPABILITY_MISSING", "production"));
}

TEST_F(Routing, PassesOverWhatTheTenantMayNotUse) {
  ASSERT_OK(Start("routing.order = ['fake', 'linux']\ntenants.default.backends = 'linux'"));
  EXPECT_EQ(BackendFor(), "linux");
}

}  // namespace
}  // namespace sandboxd::test
