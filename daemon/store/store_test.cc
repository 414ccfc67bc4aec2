#include "daemon/store/store.h"

#include <array>
#include <memory>
#include <string>

#include "daemon/store/schema.h"
#include "daemon/store/sqlite.h"
#include "daemon/store/state_directory.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using std::filesystem::perms;
using ::testing::IsEmpty;

// A row as schema version 1 wrote it. Every later version must still read it.
constexpr std::string_view kFirstFormat = R"sql(
  PRAGMA application_id = 1935833188;
  PRAGMA user_version = 1;
  INSERT INTO sandboxes VALUES (7, 'sb-a', 30, x'00ff', '{
    "name": "n", "request_id": "r", "request_fingerprint": 18446744073709551615, "phase": 4,
    "backend": "linux", "tier": 3, "labels": {"k": "v"}, "cpus": 0.5, "memory_bytes": 1,
    "max_processes": 2, "disk_bytes": 3, "network_mode": 2, "requested_user": "root",
    "requested_directory": "w", "environment": {"A": "b"}, "max_commands": 4,
    "unenforced_defaults": [5], "native_id": "99", "user": "u", "working_directory": "/w",
    "lease_kind": 2, "lease_length": 10, "create_time": 20, "end_time": 40, "end_reason": 5,
    "end_message": "m"}');
  INSERT INTO requests VALUES ('r', 1, 'sb-a', 20);
  INSERT INTO events VALUES (1, '{"type": 1, "time": 20, "sandbox_id": "sb-a", "labels": {}}');
)sql";

Change EventOf(std::string sandbox_id) {
  return {.event = Event{.sandbox_id = std::move(sandbox_id)}};
}

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Store>> Open() { return Store::Open(file_, Durability::kDurable); }

  void Edit(const std::string& sql) {
    ASSERT_THAT(Sqlite::Open(file_)->ExecuteScript(sql), IsOk());
  }

  void ExpectRefusedUntouched(std::string_view cause) {
    const std::string before = ContentsOf(file_);
    EXPECT_THAT(Open(), FailsSaying(cause));
    EXPECT_EQ(ContentsOf(file_), before);
    EXPECT_FALSE(std::filesystem::exists(scratch_ / "state.db-wal"));
  }

  ScratchDirectory scratch_;
  std::filesystem::path file_ = scratch_ / "state.db";
};

TEST_F(StoreTest, ReadsTheFirstFormatAndWritesBackWhatItRead) {
  Edit(std::string(AllMigrations()[0]) + std::string(kFirstFormat));
  for (int round = 0; round < 2; ++round) {
    const std::unique_ptr<Store> store = Open().value();
    const SandboxRecord r = store->TakeSandboxes().at(0);
    EXPECT_EQ(std::tie(r.sequence, r.id, r.name, r.backend, r.request.id),
              std::tuple(7, "sb-a", "n", "linux", "r"));
    EXPECT_EQ(r.request.fingerprint, UINT64_MAX);
    EXPECT_EQ(std::tie(r.phase, r.tier, r.spec.network.mode, r.lease.kind, r.ending.reason),
              std::tuple(Phase::kEnded, IsolationTier::kContainer, NetworkMode::kUnrestricted,
                         LeaseKind::kFixed, EndReason::kDiskPressure));
    const auto& [cpus, memory, processes, disk, gpus] = r.spec.resources;
    EXPECT_EQ(std::tie(cpus, memory, processes, disk, gpus, r.spec.max_commands),
              std::tuple(0.5, 1, 2, 3, 0, 4));
    EXPECT_EQ(std::tie(r.spec.user, r.spec.working_directory, r.labels.at("k"),
                       r.spec.environment.at("A"), r.ending.message),
              std::tuple("root", "w", "v", "b", "m"));
    EXPECT_EQ(r.unenforced_defaults, Capabilities{Capability::kProcessLimit});
    const auto& [native_id, user, directory, handle] = r.placement;
    EXPECT_EQ(std::tie(native_id, user, directory, handle),
              std::tuple("99", "u", "/w", std::string("\0\xFF", 2)));
    EXPECT_EQ(std::tie(r.lease.length, r.create_time, r.expire_time, r.end_time),
              std::tuple(10ns, Time(20ns), Time(30ns), Time(40ns)));
    ASSERT_THAT(Await(store->Commit({.put = r})), IsOk());
  }
}

TEST_F(StoreTest, KeepsItsInstanceIdAndIsPrivate) {
  const std::string id = Open().value()->instance_id();
  EXPECT_THAT(id, testing::MatchesRegex("[0-9a-z]{12}"));
  EXPECT_EQ(Open().value()->instance_id(), id);
  EXPECT_EQ(std::filesystem::status(file_).permissions(), perms::owner_read | perms::owner_write);
}

TEST_F(StoreTest, KeepsTheNewestEventsAndNumbersThemOn) {
  {
    const std::vector<Change> changes(kMaxEvents + 5, EventOf("old"));
    ASSERT_THAT(Database::Open(file_, Durability::kThrowaway)->Apply(changes), IsOk());
  }
  const std::unique_ptr<Store> store = Open().value();
  EXPECT_EQ(store->events().Find(5), nullptr);
  EXPECT_NE(store->events().Find(6), nullptr);
  ASSERT_THAT(Await(store->Commit(EventOf("new"))), IsOk());
  EXPECT_EQ(store->events().Find(6), nullptr);
  EXPECT_EQ(store->events().Find(kMaxEvents + 6)->sandbox_id, "new");
  EXPECT_EQ(store->events().Find(kMaxEvents + 7), nullptr);
}

TEST_F(StoreTest, WhatTheFirstFormatHeldBelongsToTheDefaultTenant) {
  Edit(std::string(AllMigrations()[0]) + std::string(kFirstFormat));
  const std::unique_ptr<Store> store = Open().value();
  const SandboxRecord record = store->TakeSandboxes().at(0);
  EXPECT_EQ(record.tenant, "default");
  EXPECT_EQ(record.policy.exec.otherwise, Effect::kAllow);
  EXPECT_EQ(store->events().Find(1)->tenant, "default");
  EXPECT_TRUE(Await(store->FindRequest("default", "r")).value());
  EXPECT_FALSE(Await(store->FindRequest("other", "r")).value());
}

TEST_F(StoreTest, ReadsTheRulesAndRefusalsOfTheSecondFormat) {
  Edit(std::string(AllMigrations()[0]) + std::string(kFirstFormat));
  ASSERT_THAT(Open(), IsOk());
  Edit(R"sql(
    UPDATE sandboxes SET record = json_patch(record, '{"secrets": ["s"], "write_default": 3,
      "egress_rules": [{"effect": 2, "name": "n", "hosts": ["h"], "presets": ["p"],
                        "methods": ["GET"], "paths": ["/"]}],
      "exec_rules": [{"effect": 3, "name": "x", "patterns": ["rm *"], "users": ["u"]}]}');
    INSERT INTO events VALUES (2, '{"type": 5, "time": 1, "sandbox_id": "sb-a", "tenant": "t",
      "labels": {}, "message": "m", "refusal": {"host": "h", "port": 1, "method": "GET",
      "path": "/", "rule": "r", "skipped": 2}}');)sql");
  const std::unique_ptr<Store> store = Open().value();
  const SandboxRecord r = store->TakeSandboxes().at(0);
  EXPECT_EQ(r.spec.network.rules.at(0),
            EgressRule(Effect::kAsk, "n", {"h"}, {"p"}, {"GET"}, {"/"}));
  const ActionRule& rule = r.policy.exec.rules.at(0);
  EXPECT_EQ(std::tie(rule.effect, rule.patterns.at(0), rule.users.at(0), r.secrets.at(0),
                     r.policy.write.otherwise),
            std::tuple(Effect::kDeny, "rm *", "u", "s", Effect::kDeny));
  EXPECT_EQ(store->events().Find(2)->refusal.value().skipped, 2);
}

TEST_F(StoreTest, KeepsDocumentsByKindAndKey) {
  {
    const std::unique_ptr<Store> store = Open().value();
    Change change = {.put_documents = {{"x", "b", "old"}, {"x", "a", "1"}, {"y", "a", "2"}}};
    ASSERT_THAT(Await(store->Commit(change)), IsOk());
    change = {.put_documents = {{"x", "b", "new"}}, .erase_documents = {{"x", "a"}}};
    ASSERT_THAT(Await(store->Commit(change)), IsOk());
  }
  const std::unique_ptr<Store> store = Open().value();
  EXPECT_THAT(store->TakeDocuments("x"), testing::ElementsAre(testing::FieldsAre("x", "b", "new")));
  EXPECT_EQ(store->TakeDocuments("y").size(), 1);
}

TEST_F(StoreTest, KeepsRequestIdsForAnHour) {
  const std::unique_ptr<Store> store = Open().value();
  const Time now = Now();
  for (const auto& [id, age] : {std::pair{"old", 61min}, {"recent", 59min}, {"new", 0min}}) {
    const RequestRecord request = {
        .tenant = "a", .key = {id, UINT64_MAX}, .sandbox_id = "sb-a", .time = now - age};
    ASSERT_THAT(Await(store->Commit({.request = request})), IsOk());
  }
  EXPECT_FALSE(Await(store->FindRequest("a", "old")).value());
  EXPECT_EQ(Await(store->FindRequest("a", "recent")).value().value().key.fingerprint, UINT64_MAX);
}

TEST_F(StoreTest, KeepsOnlyTheNewestRequestIds) {
  const Time now = Now();
  const auto request = [&](size_t number) {
    return Change{.request = RequestRecord{.tenant = "a",
                                           .key = {std::to_string(number)},
                                           .time = now + std::chrono::microseconds(number)}};
  };
  std::vector<Change> changes;
  for (size_t i = 0; i <= kMaxRequests; ++i) changes.push_back(request(i));
  changes.push_back(request(7));  // One that is stored again counts once.
  ASSERT_THAT(Database::Open(file_, Durability::kThrowaway)->Apply(changes), IsOk());

  const std::unique_ptr<Store> store = Open().value();
  EXPECT_TRUE(Await(store->FindRequest("a", "0")).value());
  ASSERT_THAT(Await(store->Commit(request(kMaxRequests + 1))), IsOk());
  EXPECT_FALSE(Await(store->FindRequest("a", "0")).value());
  EXPECT_TRUE(Await(store->FindRequest("a", "1")).value());
}

TEST_F(StoreTest, OnAFullDiskOnlyWhatHasHappenedIsStoredLater) {
  const std::unique_ptr<Store> store = Open().value();
  const absl::Status refused = WithFullDisk([&] {
    Await(store->CommitEventually(EventOf("happened")));
    return Await(store->Commit({.put = SandboxRecord{.id = "sb-a"}, .event = Event()}));
  });
  EXPECT_THAT(refused, FailsWith(Reason::kStateUnavailable, "state.db"));
  EXPECT_EQ(store->events().last_sequence(), 0);
  Await(store->events().AwaitAfter(0));
  EXPECT_EQ(store->events().last_sequence(), 1);
  EXPECT_EQ(store->events().Find(1)->sandbox_id, "happened");
  EXPECT_THAT(Open().value()->TakeSandboxes(), IsEmpty());
}

TEST_F(StoreTest, RefusesANewerDatabase) {
  ASSERT_THAT(Open(), IsOk());
  Edit("PRAGMA user_version = 999");
  ExpectRefusedUntouched("newer sandboxd");
}

TEST_F(StoreTest, RefusesAnotherProgramsDatabase) {
  Edit("CREATE TABLE recipes (name)");
  ExpectRefusedUntouched("another program");
}

TEST_F(StoreTest, RefusesCorruption) {
  ASSERT_THAT(Open(), IsOk());
  Edit("INSERT INTO sandboxes VALUES (1, 'sb-a', 0, x'', '{\"name\": 5}')");
  ExpectRefusedUntouched("corrupt");
  scratch_.Write("state.db", ContentsOf(file_).replace(8192, 4096, 4096, 'x'));
  ExpectRefusedUntouched("corrupt");
  scratch_.Write("state.db", std::string(5000, 'x'));
  ExpectRefusedUntouched("corrupt");
}

TEST_F(StoreTest, MigrationsRunOnceAndAllOrNone) {
  constexpr auto kScripts = std::to_array<std::string_view>(
      {"CREATE TABLE t (n); INSERT INTO t VALUES (1)", "UPDATE t SET n = n + 10", "NOT SQL"});
  const Migrations all = kScripts;
  Sqlite sqlite = Sqlite::Open(file_).value();
  ASSERT_THAT(Migrate(sqlite, all.first(1)), IsOk());
  EXPECT_THAT(Migrate(sqlite, all), FailsSaying("syntax"));
  EXPECT_EQ(sqlite.QueryInteger("SELECT n FROM t").value(), 1);
  for (int i = 0; i < 2; ++i) ASSERT_THAT(Migrate(sqlite, all.first(2)), IsOk());
  EXPECT_EQ(sqlite.QueryInteger("SELECT n FROM t").value(), 11);
  EXPECT_THAT(CheckSchema(sqlite, all.first(2)), IsOk());
  EXPECT_THAT(CheckSchema(sqlite, all.first(1)), FailsSaying("schema version 2"));
}

TEST_F(StoreTest, TheStateFolderIsPrivateAndHasOneDaemon) {
  const std::filesystem::path path = scratch_ / "a/b/";
  {
    const StateDirectory first = StateDirectory::Acquire(path).value();
    EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_all);
    EXPECT_THAT(StateDirectory::Acquire(path), FailsSaying("a/b\" is in use by another sandboxd"));
  }
  std::filesystem::permissions(path, perms::all);
  EXPECT_THAT(StateDirectory::Acquire(path), IsOk());
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_all);
}

TEST_F(StoreTest, AFolderWithOtherUsesIsNotTakenOver) {
  EXPECT_THAT(StateDirectory::Acquire(scratch_.Write("notes", "x")),
              FailsSaying("Not a directory"));
  std::filesystem::permissions(scratch_.path(), perms::all);
  EXPECT_THAT(StateDirectory::Acquire(scratch_.path()), FailsSaying("has other uses"));
  EXPECT_EQ(std::filesystem::status(scratch_.path()).permissions(), perms::all);
}

}  // namespace
}  // namespace sandboxd
