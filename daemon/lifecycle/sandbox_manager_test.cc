#include "daemon/lifecycle/sandbox_manager.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/fake/control.h"
#include "backends/fake/fake_backend.h"
#include "base/status_macros.h"
#include "daemon/config/config_document.h"
#include "daemon/lifecycle/stand_in_guards.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// What outlives the daemon.
struct Host {
  std::map<std::string, std::unique_ptr<Sandbox>> sandboxes;
  int backstops = 0;
  bool down = false;
  bool attaches_hang = false;
  Condition backstop_set;
  Condition attaches_go_on;
};

class Hold : public Sandbox {
 public:
  Hold(Host& host, const std::string& id) : host_(host), held_(*host.sandboxes.at(id)) {}

  const Placement& placement() const override { return held_.placement(); }
  Processes& processes() override { return held_.processes(); }
  FileSystem& files() override { return held_.files(); }
  Network& network() override { return held_.network(); }
  Task<absl::StatusOr<Usage>> MeasureUsage() override { return held_.MeasureUsage(); }
  Task<Ending> AwaitEnding() override { return held_.AwaitEnding(); }
  void SetBackstop(std::chrono::nanoseconds /*remaining*/) override {
    ++host_.backstops;
    host_.backstop_set.NotifyAll();
  }

 private:
  Host& host_;
  Sandbox& held_;
};

// The fake backend, with sandboxes that survive a restart.
class LastingBackend : public Backend {
 public:
  LastingBackend(Host& host, std::unique_ptr<Backend> fake) : host_(host), fake_(std::move(fake)) {}

  Task<BackendOffer> Probe() override {
    BackendOffer offer = co_await fake_->Probe();
    offer.capabilities.insert(
        {Capability::kEgress, Capability::kNetworkIsolation, Capability::kCpuLimit});
    if (host_.down) {
      offer.checks.push_back(
          {.status = CheckStatus::kFailed, .detail = "it is down", .may_pass = true});
    }
    co_return offer;
  }
  Task<absl::Status> Destroy(std::string id) override {
    if (host_.down) co_return Error(Reason::kBackendUnavailable, "it is down");
    co_return co_await fake_->Destroy(id);
  }
  Task<absl::StatusOr<std::vector<std::string>>> List() override { return fake_->List(); }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    CO_ASSIGN_OR_RETURN(host_.sandboxes[id], co_await fake_->Create(id, spec, backstop));
    co_return std::make_unique<Hold>(host_, id);
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec /*spec*/,
                                                        Placement /*placement*/) override {
    while (host_.attaches_hang) co_await host_.attaches_go_on.Wait();
    if (!host_.sandboxes.contains(id)) co_return absl::NotFoundError("the host was rebooted");
    co_return std::make_unique<Hold>(host_, id);
  }

 private:
  Host& host_;
  std::unique_ptr<Backend> fake_;
};

template <typename T>
Task<> Into(std::optional<T>* result, Task<T> task) {
  result->emplace(co_await task);
}

Task<absl::Status> Forever() {
  co_await Sleep(24h);
  co_return absl::OkStatus();
}

class SandboxManagerTest : public testing::Test {
 protected:
  SandboxManagerTest() {
    policy_.default_backend = "fake";
    const auto document = ConfigDocument::Read(std::nullopt, {}).value();
    const BackendMaker make = FakeBackendFactory(control_).configure(document->top()).value();
    backend_.make = [this, make](const BackendContext& context) {
      return std::make_unique<LastingBackend>(host_, make(context));
    };
    Restart();
  }

  // As after a crash, unless the manager was stopped first.
  void Restart() {
    manager_.reset();
    pulls_.reset();
    catalog_.reset();
    store_.reset();
    store_ = Store::Open(scratch_ / "state.db", Durability::kThrowaway).value();
    registry_.emplace(std::vector{backend_}, scratch_.path(), store_->instance_id());
    Await(registry_->Probe());
    catalog_.emplace(StorageSettings(), *registry_, *store_, guards_, guards_);
    pulls_.emplace(*catalog_, guards_);
    manager_.emplace(policy_, *registry_, *store_, guards_.all(), *catalog_, *pulls_);
    Await(manager_->Recover());
  }

  absl::StatusOr<SandboxView> Create(SandboxRequest request = {}) {
    return Await(manager_->Create(caller_, std::move(request)));
  }
  std::string Made(SandboxRequest request = {}) {
    return Create(std::move(request)).value()->record.id;
  }
  SandboxRecord Get(const std::string& which) {
    return Await(manager_->Get(caller_, which)).value()->record;
  }
  absl::StatusOr<bool> Delete(const std::string& which) {
    return Await(manager_->Delete(caller_, which));
  }

  void Fault(std::string method, absl::Status error, std::chrono::nanoseconds delay = 0s) {
    ASSERT_THAT(control_->faults().Add({.pattern = std::move(method), .times = 1},
                                       {.charge = fake::Charge(control_->memory()),
                                        .delay = delay,
                                        .error = std::move(error)}),
                IsOk());
  }

  Event AwaitEvent(EventType type, const std::string& id = "") {
    for (uint64_t seen = 0;; ++seen) {
      Await(store_->events().AwaitAfter(seen));
      const Event& event = *store_->events().Find(seen + 1);
      if (event.type == type && (id.empty() || event.sandbox_id == id)) return event;
    }
  }
  EndReason AwaitEnd(const std::string& id) {
    return AwaitEvent(EventType::kEnded, id).ending->reason;
  }

  std::vector<std::string> Listed(SandboxQuery query = {}, size_t page_size = 2) {
    std::vector<std::string> ids;
    do {
      const size_t page_end = ids.size() + page_size;
      query.after = manager_->List(caller_, query, [&](const SandboxEntry& entry) {
        if (ids.size() == page_end) return false;
        ids.push_back(entry.record.id);
        return true;
      });
    } while (query.after != 0);
    return ids;
  }

  ScratchDirectory scratch_;
  std::shared_ptr<fake::Control> control_ = std::make_shared<fake::Control>();
  Host host_;
  StandInGuards guards_;
  Caller caller_ = {.name = "uid:7", .tenant = "a"};
  Policy policy_;
  BackendConfig backend_ = {.name = "fake"};
  std::unique_ptr<Store> store_;
  std::optional<Registry> registry_;
  std::optional<Catalog> catalog_;
  std::optional<ImagePulls> pulls_;
  std::optional<SandboxManager> manager_;
};

TEST_F(SandboxManagerTest, ListsInOrderByLabelAcrossPages) {
  std::vector<std::string> odd;
  for (int i = 0; i < 10; ++i) {
    const std::string id = Made({.labels = {{"a", "b"}, {"odd", i % 2 == 1 ? "yes" : "no"}}});
    if (i % 2 == 1) odd.push_back(id);
  }
  EXPECT_EQ(Listed({.labels = {{"odd", "yes"}}}), odd);
  EXPECT_THAT(Listed(), SizeIs(10));
}

TEST_F(SandboxManagerTest, ALabelFollowsItsSandboxesThroughEndsDeletesAndRestarts) {
  const Labels rare = {{"job", "7"}};
  const std::string ended = Made({.labels = rare});
  const std::string deleted = Made({.labels = rare});
  const std::string both = Made({.labels = {{"job", "7"}, {"team", "a"}}});
  for (int i = 0; i < 40; ++i) Made({.labels = {{"team", "a"}}});
  control_->FindSandbox(ended)->End({EndReason::kDiskPressure, "it grew"});
  EXPECT_EQ(AwaitEnd(ended), EndReason::kDiskPressure);
  EXPECT_TRUE(Delete(deleted).value());
  EXPECT_THAT(Listed({.labels = rare}), ElementsAre(both));
  EXPECT_THAT(Listed({.labels = rare, .include_ended = true}), ElementsAre(ended, both));
  Restart();
  EXPECT_THAT(Listed({.labels = {{"job", "7"}, {"team", "a"}}, .include_ended = true}),
              ElementsAre(both));
  EXPECT_THAT(Listed({.labels = {{"job", "8"}, {"team", "a"}}}), SizeIs(0));
  for (const std::string& id : Listed()) EXPECT_THAT(manager_->Use(caller_, id), IsOk());
}

TEST_F(SandboxManagerTest, ANameIsFreeOnceItsSandboxHasEnded) {
  const std::string first = Made({.name = "n"});
  EXPECT_THAT(Create({.name = "n"}), FailsWith(Reason::kNameTaken, first));
  control_->FindSandbox(first)->End({EndReason::kDiskPressure, "it grew\n"});
  EXPECT_EQ(AwaitEnd(first), EndReason::kDiskPressure);
  EXPECT_THAT(manager_->Use(caller_, "n"), FailsWith(Reason::kSandboxEnded, "it grew\\x0a"));
  const std::string second = Made({.name = "n"});
  EXPECT_EQ(Get("n").id, second);
  EXPECT_THAT(Listed(), ElementsAre(second));
  EXPECT_THAT(Listed({.include_ended = true}), ElementsAre(first, second));
  EXPECT_THAT(control_->ListSandboxes(), ElementsAre(second));
}

TEST_F(SandboxManagerTest, RetriesJoinAndNeverMakeASecondSandbox) {
  const SandboxRequest request = {.key = {"r", 1}, .name = "n"};
  std::optional<absl::StatusOr<SandboxView>> twin;
  TaskGroup group;
  group.Spawn(Into(&twin, manager_->Create(caller_, request)));
  const std::string id = Made(request);
  Await(group.Join());
  EXPECT_EQ(twin->value()->record.id, id);
  EXPECT_THAT(Create({.key = {"r", 2}}), FailsWith(Reason::kRequestIdReused, "\"r\""));
  Restart();
  EXPECT_EQ(Made(request), id);
  EXPECT_TRUE(Delete(id).value());
  EXPECT_FALSE(Delete(id).value());
  Restart();
  EXPECT_THAT(Create(request), FailsWith(Reason::kSandboxNotFound, "since been deleted"));
  EXPECT_THAT(Create({.key = {"r", 2}}), FailsWith(Reason::kRequestIdReused, "\"r\""));
}

TEST_F(SandboxManagerTest, AFailedCreateFreesItsIdItsNameAndItsPlace) {
  policy_.limits.sandboxes = 1;
  Restart();
  Fault("CreateSandbox", absl::UnknownError("boom"));
  EXPECT_THAT(Create({.key = {"r", 1}, .name = "n"}), FailsWith(Reason::kBackendFailed, "boom"));
  EXPECT_THAT(Create({.key = {"r", 2}, .name = "n"}), IsOk());
  EXPECT_THAT(Create(), FailsWith(Reason::kLimitReached, "limits.sandboxes"));
}

TEST_F(SandboxManagerTest, CancelledCallsAreFinishedAllTheSame) {
  std::optional<absl::StatusOr<SandboxView>> created;
  TaskGroup().Spawn(Into(&created, manager_->Create(caller_, {})));
  const std::string id = AwaitEvent(EventType::kCreated).sandbox_id;
  std::optional<absl::StatusOr<bool>> deleted;
  TaskGroup().Spawn(Into(&deleted, manager_->Delete(caller_, Get(id).id)));
  EXPECT_EQ(AwaitEnd(id), EndReason::kDeleted);
  EXPECT_FALSE(created || deleted);
  EXPECT_THAT(control_->ListSandboxes(), IsEmpty());
}

TEST_F(SandboxManagerTest, AHalfMadeSandboxIsHiddenCountsAndGoesAtTheNextStart) {
  policy_.limits.pending_creates = 1;
  Restart();
  Fault("CreateSandbox", absl::OkStatus(), 1h);
  std::optional<absl::StatusOr<SandboxView>> created;
  TaskGroup().Spawn(Into(&created, manager_->Create(caller_, {.name = "n"})));
  EXPECT_THAT(Create(), FailsWith(Reason::kLimitReached, "limits.pending_creates"));
  EXPECT_THAT(Listed(), IsEmpty());
  // Once this has been stored too, the create has reached the backend, which has made a part of it.
  Await(store_->CommitEventually({}));
  Await(store_->CommitEventually({}));
  control_->AddSandbox(control_->calls().List("", 0, 1).calls.at(0).sandbox_id);
  control_->AddSandbox("sb-orphan");
  Restart();
  EXPECT_THAT(control_->ListSandboxes(), IsEmpty());
  EXPECT_THAT(Create({.name = "n"}), IsOk());
}

TEST_F(SandboxManagerTest, AFailedDeleteIsFinishedByARepeatByItselfOrByTheNextDaemon) {
  for (const std::string_view by : {"repeat", "itself", "next daemon"}) {
    const std::string id = Made();
    Fault("DeleteSandbox", absl::UnknownError("busy"));
    EXPECT_THAT(Delete(id), FailsWith(Reason::kBackendFailed, "busy"));
    EXPECT_THAT(Listed(), ElementsAre(id));
    if (by == "next daemon") Restart();
    EXPECT_TRUE(by != "repeat" || Delete(id).value());
    EXPECT_EQ(AwaitEnd(id), EndReason::kDeleted);
    EXPECT_THAT(Await(manager_->Get(caller_, id)), FailsWith(Reason::kSandboxNotFound, id));
    EXPECT_THAT(control_->ListSandboxes(), IsEmpty());
  }
}

TEST_F(SandboxManagerTest, ACallInFlightLearnsWhyItsSandboxEnded) {
  const SandboxUse use = manager_->Use(caller_, Made({.name = "n"})).value();
  std::optional<absl::Status> result;
  TaskGroup group;
  group.Spawn(Into(&result, use.UnlessEnded(Forever())));
  EXPECT_TRUE(Delete("n").value());
  Await(group.Join());
  EXPECT_THAT(*result, FailsWith(Reason::kSandboxEnded, "it was deleted"));
}

TEST_F(SandboxManagerTest, UseKeepsAnIdleLeaseAndItsBackstopGoingButNotAFixedOne) {
  policy_.leases.grace = 1s;
  Restart();
  const std::string idle = Made({.lease = Lease{LeaseKind::kIdle, 1s}});
  std::optional<SandboxUse> idle_use = manager_->Use(caller_, idle).value();
  const std::string fixed = Made({.lease = Lease{LeaseKind::kFixed, 2s}});
  const SandboxUse fixed_use = manager_->Use(caller_, fixed).value();
  EXPECT_EQ(AwaitEnd(fixed), EndReason::kLeaseExpired);
  EXPECT_EQ(Get(idle).phase, Phase::kRunning);
  Await(NextNotification(host_.backstop_set));
  const Time released = Now();
  idle_use.reset();
  EXPECT_EQ(AwaitEnd(idle), EndReason::kLeaseExpired);
  EXPECT_GE(Get(idle).end_time, released + 1s);
}

TEST_F(SandboxManagerTest, UseAloneTellsNobodyYetNoRestartShortensTheLease) {
  const std::string id = Made();
  const int backstops = host_.backstops;
  for (int i = 0; i < 1000; ++i) ASSERT_THAT(manager_->Use(caller_, id), IsOk());
  EXPECT_EQ(host_.backstops, backstops);
  const Time before_crash = Get(id).expire_time;
  Restart();
  EXPECT_GE(Get(id).expire_time, before_crash);

  ASSERT_THAT(manager_->Use(caller_, id), IsOk());
  const Time before_stop = Get(id).expire_time;
  Await(manager_->Stop(1min));
  Restart();
  EXPECT_EQ(Get(id).expire_time, before_stop);
}

TEST_F(SandboxManagerTest, ARenewalSurvivesACrash) {
  const std::string id = Made();
  const Time promised =
      Await(manager_->Renew(caller_, id, Lease{LeaseKind::kFixed, 2h})).value()->record.expire_time;
  EXPECT_GT(promised, Now() + 1h);
  Restart();
  EXPECT_EQ(Get(id).expire_time, promised);
  EXPECT_EQ(AwaitEvent(EventType::kRenewed).sandbox_id, id);
}

TEST_F(SandboxManagerTest, ASandboxThatIsGoneAtTheStartIsLostAndThenForgotten) {
  const std::string id = Made();
  manager_.reset();
  host_.sandboxes.clear();
  Restart();
  EXPECT_EQ(Get(id).ending.reason, EndReason::kLost);
  EXPECT_THAT(Get(id).ending.message, testing::HasSubstr("rebooted"));
  policy_.leases.keep_ended = 0s;
  Restart();
  AwaitEnd(Made({.lease = Lease{LeaseKind::kFixed, 1s}}));
  EXPECT_THAT(Await(manager_->Get(caller_, id)), FailsWith(Reason::kSandboxNotFound, id));
}

TEST_F(SandboxManagerTest, SandboxesOfABackendThatIsOffAreKept) {
  const std::string id = Made();
  backend_.switched_off = {"enabled", CheckStatus::kFailed, "it is off", "switch it on"};
  Restart();
  const auto unavailable = FailsWith(Reason::kBackendUnavailable, "it is off; switch it on");
  EXPECT_THAT(Create(), unavailable);
  EXPECT_THAT(manager_->Use(caller_, id), unavailable);
  EXPECT_THAT(Delete(id), unavailable);
  EXPECT_THAT(Create({.backend = "other"}), FailsWith(Reason::kBackendNotFound, "has fake"));
  backend_.switched_off.reset();
  Restart();
  EXPECT_THAT(manager_->Use(caller_, id), IsOk());
}

TEST_F(SandboxManagerTest, AFullDiskStopsCreatesAndRenewalsButNotDeletes) {
  const std::string id = Made();
  const auto unavailable = FailsWith(Reason::kStateUnavailable, "free space");
  EXPECT_THAT(WithFullDisk([&] { return Create({.name = "n"}); }), unavailable);
  EXPECT_THAT(
      WithFullDisk([&] { return Await(manager_->Renew(caller_, id, Lease{.length = 1h})); }),
      unavailable);
  EXPECT_EQ(Get(id).lease.length, 15min);
  EXPECT_THAT(WithFullDisk([&] { return Delete(id); }), IsOk());
  EXPECT_THAT(control_->ListSandboxes(), IsEmpty());
  EXPECT_EQ(AwaitEnd(id), EndReason::kDeleted);
  const std::string later = Made({.name = "n"});
  Restart();
  EXPECT_THAT(Listed({.include_ended = true}), ElementsAre(later));
}

TEST_F(SandboxManagerTest, TenantsShareNeitherIdsNorNamesNorRequestIds) {
  const SandboxRequest request = {.key = {"r", 1}, .name = "n"};
  const std::string first = Made(request);
  caller_.tenant = "b";
  EXPECT_THAT(manager_->Use(caller_, first), FailsWith(Reason::kSandboxNotFound, first));
  EXPECT_FALSE(Delete(first).value());
  const std::string second = Made(request);
  Restart();
  EXPECT_THAT(Listed(), ElementsAre(second));
  EXPECT_THAT(Await(manager_->DeleteTenant("b")), IsOk());
  EXPECT_THAT(control_->ListSandboxes(), ElementsAre(first));
  EXPECT_EQ(manager_->UsedBy("b").sandboxes, 0);
  EXPECT_EQ(manager_->UsedBy("a").sandboxes, 1);
}

TEST_F(SandboxManagerTest, AQuotaOfFractionsIsMetExactlyAndComesBack) {
  guards_.tenant.quota.cpus = 0.3;
  const SandboxRequest tenth = {.resources = {.cpus = 0.1}};
  EXPECT_THAT(Create(), FailsWith(Reason::kQuotaExceeded, "set resources.cpus"));
  const std::vector<std::string> ids = {Made(tenth), Made(tenth), Made(tenth)};
  EXPECT_THAT(Create(tenth), FailsWith(Reason::kQuotaExceeded, "holds 0.3"));
  for (const std::string& id : ids) EXPECT_TRUE(Delete(id).value());
  EXPECT_EQ(manager_->UsedBy("a").cpus, 0);
}

TEST_F(SandboxManagerTest, CreatesThatWereHeldMeetTheirRetriesAndTheQuotaAgain) {
  const auto held_together = [&](const std::string& one_id, const std::string& other_id) {
    std::optional<absl::StatusOr<SandboxView>> one;
    std::optional<absl::StatusOr<SandboxView>> other;
    guards_.holding = true;
    guards_.proposals = 0;
    TaskGroup group;
    group.Spawn(Into(&one, manager_->Create(caller_, {.key = {one_id, 1}})));
    group.Spawn(Into(&other, manager_->Create(caller_, {.key = {other_id, 1}})));
    Await(guards_.UntilProposals(2));
    guards_.Release();
    Await(group.Join());
    return std::vector{*one, *other};
  };
  guards_.tenant.quota.sandboxes = 2;
  const auto twins = held_together("r", "r");
  EXPECT_EQ(twins[0].value(), twins[1].value());
  EXPECT_THAT(held_together("s", "t"),
              testing::UnorderedElementsAre(IsOk(), FailsWith(Reason::kQuotaExceeded, "is 2")));
  EXPECT_THAT(control_->ListSandboxes(), SizeIs(2));
}

TEST_F(SandboxManagerTest, ANewNetworkAndARenewalAtOnceBothSurviveACrash) {
  const std::string id = Made({.network = {.mode = NetworkMode::kOpen}});
  std::optional<absl::StatusOr<SandboxView>> narrowed;
  TaskGroup group;
  group.Spawn(
      Into(&narrowed, manager_->SetNetwork(caller_, id, {.mode = NetworkMode::kAllowlist})));
  EXPECT_THAT(Await(manager_->Renew(caller_, id, Lease{LeaseKind::kFixed, 2h})), IsOk());
  Await(group.Join());
  Restart();
  EXPECT_EQ(Get(id).lease.length, 2h);
  EXPECT_EQ(guards_.in_force.at(id), NetworkMode::kAllowlist);
  EXPECT_TRUE(Delete(id).value());
  EXPECT_THAT(guards_.in_force, IsEmpty());
}

TEST_F(SandboxManagerTest, ALimitedCallerCannotUndoANarrowingThatIsBeingStored) {
  const std::string id = Made({.network = {.mode = NetworkMode::kOpen}});
  std::optional<absl::StatusOr<SandboxView>> narrowed;
  TaskGroup group;
  group.Spawn(Into(&narrowed, manager_->SetNetwork(caller_, id, {.mode = NetworkMode::kNone})));
  const Caller limited = {.tenant = "a", .sandbox_id = id};
  EXPECT_THAT(Await(manager_->SetNetwork(limited, id, {.mode = NetworkMode::kOpen})),
              FailsWith(Reason::kPolicyDenied, "only narrow"));
  EXPECT_EQ(guards_.in_force.at(id), NetworkMode::kNone);
  EXPECT_EQ(guards_.proposals, 1);
}

TEST_F(SandboxManagerTest, ABackendThatWasDownAtTheStartIsTakenBack) {
  const std::string kept = Made();
  const std::string lost = Made();
  host_.down = true;
  Restart();
  EXPECT_THAT(manager_->Use(caller_, kept), FailsWith(Reason::kBackendUnavailable, "it is down"));
  host_.sandboxes.erase(lost);
  control_->AddSandbox("sb-orphan");

  host_.down = false;
  Await(registry_->AwaitReturns(std::bind_front(&SandboxManager::TakeBack, &*manager_)));
  EXPECT_EQ(AwaitEnd(lost), EndReason::kLost);
  EXPECT_THAT(manager_->Use(caller_, kept), IsOk());
  EXPECT_THAT(control_->ListSandboxes(), ElementsAre(kept));
  EXPECT_THAT(Create(), IsOk());
}

TEST_F(SandboxManagerTest, ASandboxThatIsOutOfReachCanBeFollowedToItsEnd) {
  const std::string id = Made();
  host_.down = true;
  Restart();
  EXPECT_TRUE(IsOutOfReach(manager_->Use(caller_, id).status()));
  EXPECT_THAT(manager_->Follow(caller_, id), IsOk());

  host_.down = false;
  host_.attaches_hang = true;
  Await(registry_->AwaitReturns(std::bind_front(&SandboxManager::TakeBack, &*manager_)));
  EXPECT_THAT(manager_->Use(caller_, id), FailsWith(Reason::kSandboxUnreachable, "not yet"));
  EXPECT_TRUE(IsOutOfReach(manager_->Use(caller_, id).status()));
  const SandboxUse followed = manager_->Follow(caller_, id).value();

  host_.sandboxes.erase(id);
  host_.attaches_hang = false;
  host_.attaches_go_on.NotifyAll();
  EXPECT_THAT(Await(followed.UnlessEnded(Forever())), FailsWith(Reason::kSandboxEnded, "lost"));
  EXPECT_THAT(manager_->Follow(caller_, id), FailsWith(Reason::kSandboxEnded, "lost"));
}

TEST_F(SandboxManagerTest, CreatesThatFindTheirBackendDownUseNoQuota) {
  guards_.tenant.quota.sandboxes = 1;
  host_.down = true;
  Fault("CreateSandbox", Error(Reason::kBackendUnavailable, "it is down"));
  EXPECT_THAT(Create(), FailsWith(Reason::kBackendUnavailable, "it is down"));
  EXPECT_THAT(Create(), IsOk());
}

}  // namespace
}  // namespace sandboxd
