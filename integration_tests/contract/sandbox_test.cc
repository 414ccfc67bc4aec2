// SandboxService: making, finding and ending sandboxes, their leases and their events.

#include <future>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/harness/scripts.h"

namespace sandboxd::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::Not;

std::vector<std::string> IdsOf(const std::vector<v1::Sandbox>& sandboxes) {
  std::vector<std::string> ids;
  ids.reserve(sandboxes.size());
  for (const v1::Sandbox& sandbox : sandboxes) ids.push_back(sandbox.id());
  return ids;
}

double Seconds(const google::protobuf::Timestamp& time) {
  return static_cast<double>(time.seconds()) + (time.nanos() / 1e9);
}

v1::WatchEventsResponse Next(Stream<rpc::WatchEvents>& watch) {
  const std::optional<v1::WatchEventsResponse> response = watch.Read();
  EXPECT_TRUE(response) << watch.Finish();
  return response.value_or(v1::WatchEventsResponse());
}

TEST_P(Contract, ListBackendsDescribesTheBackend) {
  RecordProperty("tier", v1::IsolationTier_Name(backend().tier()));
  const std::string required = Variable("SANDBOXD_TEST_REQUIRED");
  for (const std::string_view name : absl::StrSplit(required, ' ', absl::SkipEmpty())) {
    v1::Capability capability{};
    EXPECT_TRUE(v1::Capability_Parse(absl::StrCat("CAPABILITY_", name), &capability) &&
                Has(capability))
        << "the backend must declare " << name;
  }
  for (const int capability : backend().capabilities()) {
    RecordProperty(v1::Capability_Name(capability), 1);
  }
  EXPECT_TRUE(backend().enabled());
  EXPECT_NE(backend().tier(), v1::ISOLATION_TIER_UNSPECIFIED);
  for (const v1::BackendCheck& check : backend().checks()) {
    EXPECT_THAT(check.status(), testing::AnyOf(v1::CHECK_STATUS_OK, v1::CHECK_STATUS_DEGRADED));
    EXPECT_NE(check.detail(), "") << check.name();
    EXPECT_TRUE(check.status() == v1::CHECK_STATUS_OK || !check.remedy().empty()) << check.name();
  }
  const v1::ListBackendsResponse listed = Must(client().Call<rpc::ListBackends>());
  EXPECT_NE(listed.daemon_version(), "");
  EXPECT_TRUE(std::ranges::is_sorted(listed.backends(), {}, &v1::Backend::name));
  EXPECT_EQ(std::ranges::count_if(listed.backends(), &v1::Backend::is_default), 1);
}

TEST_P(Contract, CreateFillsInTheDefaults) {
  const v1::Sandbox made = Must(TryCreate());
  EXPECT_THAT(made.id(), MatchesRegex("sb-[a-z0-9]{20}"));
  EXPECT_EQ(made.state(), v1::SANDBOX_STATE_RUNNING);
  EXPECT_EQ(made.backend(), backend().name());
  EXPECT_EQ(made.tier(), backend().tier());
  EXPECT_NE(made.user(), "");
  EXPECT_THAT(made.working_directory(), testing::StartsWith("/"));
  EXPECT_EQ(made.network().mode(), Has(v1::CAPABILITY_NETWORK_ISOLATION)
                                       ? v1::NETWORK_MODE_NONE
                                       : v1::NETWORK_MODE_UNRESTRICTED);
  const auto lease = static_cast<double>(made.lease().idle_timeout().seconds());
  EXPECT_TRUE(live() ? lease >= 1 : lease == 900) << lease;
  EXPECT_NEAR(Seconds(made.expire_time()) - Seconds(made.create_time()), lease, 120);
  EXPECT_FALSE(made.has_end_time());
  EXPECT_EQ(made.end_reason(), v1::END_REASON_UNSPECIFIED);
}

TEST_P(Contract, ADefaultLimitIsInForceOrShownAsUnenforced) {
  const v1::Sandbox made = box().Get();
  const v1::Resources& limits = made.resources();
  const std::vector<std::tuple<v1::Capability, double, double>> defaults = {
      {v1::CAPABILITY_MEMORY_LIMIT, limits.memory_bytes(), 2 * kGiB},
      {v1::CAPABILITY_PROCESS_LIMIT, limits.max_processes(), 1024},
      {v1::CAPABILITY_CPU_LIMIT, limits.cpus(), 0},
      {v1::CAPABILITY_DISK_LIMIT, limits.disk_bytes(), 0},
  };
  for (const auto& [limit, in_force, usual] : defaults) {
    SCOPED_TRACE(v1::Capability_Name(limit));
    const bool unenforced = std::ranges::count(made.unenforced_defaults(), limit) > 0;
    EXPECT_TRUE(Has(limit) ? !unenforced : in_force == 0);
    if (live()) continue;
    EXPECT_EQ(in_force, Has(limit) ? usual : 0);
    EXPECT_EQ(unenforced, !Has(limit) && usual != 0);
  }
}

TEST_P(Contract, EachCapabilityIsGrantedOrRefused) {
  static_assert(v1::Capability_MAX == v1::CAPABILITY_CLEAN_ENVIRONMENT,
                "a new capability needs a case that fails if a backend claims it falsely");
  v1::CreateSandboxRequest declared;
  for (int number = 1; number <= v1::Capability_MAX; ++number) {
    const auto capability = static_cast<v1::Capability>(number);
    SCOPED_TRACE(v1::Capability_Name(capability));
    Has(capability) ? declared.add_required_capabilities(capability) : ExpectRefused(capability);
  }
  EXPECT_OK(TryCreate(declared));
}

TEST_P(Contract, ARefusedCreateMakesNothing) {
  EXPECT_THAT(TryCreate("backend: 'no-such'"), FailsWith("BACKEND_NOT_FOUND", "no-such"));
  for (int tier = v1::ISOLATION_TIER_NONE; tier <= v1::IsolationTier_MAX; ++tier) {
    if (tier <= backend().tier()) continue;
    EXPECT_THAT(TryCreate(absl::StrCat("minimum_tier: ", tier)), FailsWith("TIER_TOO_LOW"));
  }
  if (Has(v1::CAPABILITY_NETWORK_ISOLATION)) {
    EXPECT_THAT(TryCreate("network { mode: NETWORK_MODE_UNRESTRICTED }"),
                FailsWith("CAPABILITY_MISSING"));
  }
  EXPECT_THAT(ListSandboxes(client(), OwnLabel() + "include_ended: true"), IsEmpty());
  if (backend().tier() != v1::ISOLATION_TIER_UNKNOWN) {
    EXPECT_OK(TryCreate(absl::StrCat("minimum_tier: ", backend().tier())));
  }
}

TEST_P(Contract, ANativeOptionIsNeverIgnored) {
  REQUIRE_CAPABILITY(NATIVE_OPTIONS);
  const absl::StatusOr<v1::Sandbox> made =
      TryCreate("native { fields { key: 'no_such_option' value { bool_value: true } } }");
  if (live() && ReasonOf(made.status()) == "POLICY_DENIED") {
    GTEST_SKIP() << "This test needs a tenant that may set native options";
  }
  EXPECT_THAT(made, FailsWith("INVALID_ARGUMENT"));
}

TEST_P(ExecContract, ASandboxAndItsCommandsAreFoundAgainAfterARestart) {
  REQUIRE_CAPABILITY(SURVIVES_RESTART);
  REQUIRE_OWN_DAEMON();
  ASSERT_OK(UseOwnDaemon());
  const v1::Sandbox before = box().Get();
  EXPECT_OK(box().Write("file", "kept\n"));
  Stream<rpc::Start> stream = box().Start("echo before; " + Gate() + "cat file; exit 7");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, "before\n"));

  ASSERT_OK(RestartOwnDaemon());
  ASSERT_OK(box().Write("go", ""));
  EXPECT_EQ(box().Get().native_id(), before.native_id());
  EXPECT_OK(transcript.ReadToEnd(box().Attach(transcript.exec.id(), transcript.out.offset)));
  EXPECT_EQ(transcript.out.data, "before\nkept\n");
  EXPECT_THAT(transcript.exec, Exited(7));
  EXPECT_TRUE(Must(box().Call<rpc::DeleteSandbox>()).existed());
}

TEST_P(Contract, ANameStandsForTheIdAndIsUniqueWhileItRuns) {
  const std::string named = absl::StrCat("name: '", unique(), "'");
  const TestSandbox first = Create(named);
  const TestSandbox by_name(client(), unique());
  EXPECT_EQ(by_name.Get().id(), first.id());
  EXPECT_OK(by_name.Write("file", "text"));
  EXPECT_EQ(Must(first.Read("file")), "text");
  EXPECT_THAT(TryCreate(named), FailsWith("NAME_TAKEN", unique()));
  by_name.Delete();
  EXPECT_NE(Create(named).id(), first.id());
  EXPECT_THAT(by_name.Read("file"), FailsWith("FILE_NOT_FOUND"));
}

TEST_P(Contract, RetriesOfACreateMakeOneSandbox) {
  const std::string request = absl::StrCat("request_id: '", unique(), "' ");
  std::vector<std::future<std::string>> racers(8);
  for (auto& racer : racers) {
    racer = std::async(std::launch::async, [&] { return Create(request).id(); });
  }
  const TestSandbox made = Create(request);
  for (auto& racer : racers) EXPECT_EQ(racer.get(), made.id());
  EXPECT_THAT(TryCreate(request + "working_directory: 'other'"), FailsWith("REQUEST_ID_REUSED"));
  EXPECT_THAT(IdsOf(ListSandboxes(client(), OwnLabel())), ElementsAre(made.id()));

  made.Delete();
  EXPECT_THAT(TryCreate(request), Not(IsOk()));
  EXPECT_THAT(ListSandboxes(client(), OwnLabel()), IsEmpty());
}

TEST_P(Contract, ParallelCreatesGetSeparateSandboxes) {
  std::vector<std::future<TestSandbox>> racers(local() ? 12 : 3);
  for (auto& racer : racers) {
    racer = std::async(std::launch::async, [&] {
      TestSandbox made = Create();
      EXPECT_OK(made.Write(made.id(), ""));
      return made;
    });
  }
  for (auto& racer : racers) racer.wait();
  for (auto& racer : racers) {
    const TestSandbox made = racer.get();
    EXPECT_THAT(made.List("."), ElementsAre(made.id()));
  }
}

TEST_P(Contract, ListFiltersByAllLabelsAndPagesOldestFirst) {
  const std::string red = "labels { key: 'a.b/colour' value: \"r'ed %\" } ";
  const std::string big = "labels { key: 'size' value: '' } ";
  const std::vector<std::string> ids = {Create(red).id(), Create(big).id(), Create(red + big).id()};
  EXPECT_THAT(IdsOf(ListSandboxes(client(), OwnLabel() + red)), ElementsAre(ids[0], ids[2]));
  EXPECT_THAT(IdsOf(ListSandboxes(client(), OwnLabel() + red + big)), ElementsAre(ids[2]));
  EXPECT_EQ(IdsOf(ListSandboxes(client(), OwnLabel() + "page_size: 1")), ids);
  EXPECT_EQ(IdsOf(ListSandboxes(client(), OwnLabel() + "page_size: 4000000000")), ids);

  const auto page = Must(client().Call<rpc::ListSandboxes>(OwnLabel() + "page_size: 1"));
  ASSERT_EQ(page.sandboxes_size(), 1);
  TestSandbox(client(), ids[0]).Delete();
  const std::string rest = absl::StrCat(OwnLabel(), "page_token: '", page.next_page_token(), "'");
  EXPECT_THAT(IdsOf(ListSandboxes(client(), rest)), ElementsAre(ids[1], ids[2]));
}

TEST_P(Contract, DeleteForgetsTheSandboxAndSucceedsTwice) {
  UseFreshBox();
  EXPECT_TRUE(Must(box().Call<rpc::DeleteSandbox>()).existed());
  EXPECT_FALSE(Must(box().Call<rpc::DeleteSandbox>()).existed());
  const StatusMatcher gone = FailsWith("SANDBOX_NOT_FOUND", box().id());
  EXPECT_THAT(box().Call<rpc::GetSandbox>(), gone);
  EXPECT_THAT(box().Call<rpc::RenewSandbox>(), gone);
  EXPECT_THAT(box().Call<rpc::GetUsage>(), gone);
  EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' }"), gone);
  EXPECT_THAT(box().Call<rpc::ListExecs>(), gone);
  EXPECT_THAT(box().Read("file"), gone);
  EXPECT_THAT(box().Write("file", ""), gone);
  EXPECT_THAT(ListSandboxes(client(), OwnLabel() + "include_ended: true"), IsEmpty());
}

TEST_P(Contract, TheWorkingDirectoryIsMadeAndAnchorsRelativePaths) {
  const TestSandbox nested = Create("working_directory: 'a/b'");
  const std::string directory = nested.Get().working_directory();
  EXPECT_THAT(directory, testing::EndsWith("/a/b"));
  EXPECT_OK(nested.Write("file", "text"));
  EXPECT_EQ(Must(nested.Read(directory + "/file")), "text");
}

TEST_P(Contract, UsageCountsFiles) {
  REQUIRE_CAPABILITY(DISK_USAGE);
  UseFreshBox();
  const uint64_t before = box().Usage().disk_bytes();
  EXPECT_OK(box().Write("file", Noise(8 * kMiB)));
  EXPECT_THAT(box().Usage().disk_bytes() - before,
              testing::AllOf(testing::Ge(7 * kMiB), testing::Le(12 * kMiB)));
}

TEST_P(Contract, AnExpiredSandboxSaysWhyAndFreesItsName) {
  const std::string named = absl::StrCat("name: '", unique(), "' ");
  const TestSandbox brief = Create(named + "lease { ttl { seconds: 1 } }");
  const v1::Sandbox ended = brief.AwaitEnd();
  EXPECT_EQ(ended.end_reason(), v1::END_REASON_LEASE_EXPIRED);
  EXPECT_NE(ended.end_message(), "");
  EXPECT_GE(Seconds(ended.end_time()) - Seconds(ended.create_time()), 0.99);
  EXPECT_THAT(brief.Stat("."), FailsWith("SANDBOX_ENDED", "lease"));
  EXPECT_THAT(brief.Call<rpc::Run>("command { shell: 'true' }"), FailsWith("SANDBOX_ENDED"));
  EXPECT_THAT(brief.Call<rpc::RenewSandbox>(), FailsWith("SANDBOX_ENDED"));
  EXPECT_THAT(ListSandboxes(client(), OwnLabel()), IsEmpty());
  EXPECT_THAT(IdsOf(ListSandboxes(client(), OwnLabel() + "include_ended: true")),
              ElementsAre(brief.id()));
  const TestSandbox successor = Create(named);
  EXPECT_EQ(TestSandbox(client(), unique()).Get().id(), successor.id());
  EXPECT_TRUE(Must(brief.Call<rpc::DeleteSandbox>()).existed());
}

TEST_P(Contract, RenewRestartsOrReplacesTheLease) {
  const TestSandbox leased = Create("lease { ttl { seconds: 120 } }");
  const double first = Seconds(leased.Get().expire_time());
  EXPECT_TRUE(WaitUntil([&] {
    const v1::Sandbox renewed = Must(leased.Call<rpc::RenewSandbox>()).sandbox();
    EXPECT_EQ(renewed.lease().ttl().seconds(), 120);
    return Seconds(renewed.expire_time()) > first;
  }));
  EXPECT_OK(leased.Call<rpc::RenewSandbox>("lease { idle_timeout { seconds: 300 } }"));
  EXPECT_GT(Seconds(leased.Get().expire_time()), first + 150);
  EXPECT_OK(leased.Call<rpc::RenewSandbox>("lease { ttl { seconds: 1 } }"));
  EXPECT_EQ(leased.AwaitEnd().end_reason(), v1::END_REASON_LEASE_EXPIRED);
}

// Leases are shortened once all sandboxes stand, however long that takes. Those that must live come
// first, so their leases would have run out first.
TEST_P(Contract, OnlyUseKeepsAnIdleLeaseAlive) {
  const bool real = Has(v1::CAPABILITY_REAL_PROCESSES);
  const TestSandbox attached = Create();
  Stream<rpc::Start> command = attached.Start(Gate() + "echo done");
  const TestSandbox uploading = Create();
  Stream<rpc::WriteFile> upload = uploading.Open<rpc::WriteFile>("path: 'file'");
  const TestSandbox used = Create();
  const TestSandbox fixed = Create();
  const TestSandbox observed = Create();
  Stream<rpc::WatchFiles> watch = observed.Open<rpc::WatchFiles>("path: '.'");
  if (real) observed.Spawn("sleep 600");
  for (const TestSandbox* each : {&attached, &uploading, &used, &fixed, &observed}) {
    EXPECT_OK(each->Call<rpc::RenewSandbox>(ShortLease(each == &fixed ? "ttl" : "idle_timeout")));
  }

  EXPECT_TRUE(WaitUntil([&] {
    EXPECT_OK(used.Stat("."));
    const bool fixed_runs = fixed.Stat(".").ok();
    return !observed.Call<rpc::GetUsage>().ok() && !fixed_runs;
  }));
  EXPECT_EQ(fixed.AwaitEnd().end_reason(), v1::END_REASON_LEASE_EXPIRED);
  EXPECT_EQ(observed.AwaitEnd().end_reason(), v1::END_REASON_LEASE_EXPIRED);
  EXPECT_THAT(watch.Finish(), FailsWith("SANDBOX_ENDED"));
  upload.Write(Proto<v1::WriteFileRequest>("finish: true").message);
  EXPECT_OK(upload.Result());
  if (!real) return;
  EXPECT_OK(attached.Write("go", ""));
  Transcript transcript;
  EXPECT_OK(transcript.ReadToEnd(command));
  EXPECT_EQ(transcript.out.data, "done\n");
}

TEST_P(Contract, EventsComeInOrderAndResumeAtACursor) {
  Stream<rpc::WatchEvents> watch = client().Open<rpc::WatchEvents>(OwnLabel());
  const v1::WatchEventsResponse in_place = Next(watch);
  EXPECT_FALSE(in_place.has_event());
  UseFreshBox();
  EXPECT_OK(box().Call<rpc::RenewSandbox>());
  box().Delete();

  std::vector<v1::WatchEventsResponse> steps;
  for (const auto type : {v1::EVENT_TYPE_CREATED, v1::EVENT_TYPE_RENEWED, v1::EVENT_TYPE_ENDED}) {
    const v1::Event event = steps.emplace_back(Next(watch)).event();
    EXPECT_EQ(event.type(), type);
    EXPECT_EQ(event.sandbox_id(), box().id());
    EXPECT_THAT(event.labels(), Contains(testing::Pair("contract", unique())));
    EXPECT_TRUE(event.has_time());
  }
  EXPECT_EQ(steps.back().event().end_reason(), v1::END_REASON_DELETED);

  for (const auto& [cursor, type] : {std::pair(in_place.cursor(), v1::EVENT_TYPE_CREATED),
                                     std::pair(steps[1].cursor(), v1::EVENT_TYPE_ENDED)}) {
    auto resumed = client().Open<rpc::WatchEvents>(OwnLabel() + "cursor: '" + cursor + "'");
    EXPECT_FALSE(Next(resumed).has_event());
    EXPECT_EQ(Next(resumed).event().type(), type);
  }
}

TEST_P(Contract, AWatchOfOneSandboxSeesNoOther) {
  Stream<rpc::WatchEvents> watch = box().Open<rpc::WatchEvents>();
  Next(watch);
  Create().Delete();
  box().Delete();
  const v1::Event event = Next(watch).event();
  EXPECT_EQ(event.sandbox_id(), box().id());
  EXPECT_EQ(event.type(), v1::EVENT_TYPE_ENDED);
}

TEST_P(Contract, TheEndIsAnnouncedOnce) {
  Stream<rpc::WatchEvents> watch = client().Open<rpc::WatchEvents>(OwnLabel());
  Next(watch);
  const TestSandbox brief = Create("lease { ttl { seconds: 1 } }");
  EXPECT_EQ(Next(watch).event().type(), v1::EVENT_TYPE_CREATED);
  EXPECT_EQ(Next(watch).event().end_reason(), v1::END_REASON_LEASE_EXPIRED);
  brief.Delete();
  const std::string later = Create().id();
  EXPECT_EQ(Next(watch).event().sandbox_id(), later);
}

}  // namespace
}  // namespace sandboxd::test
