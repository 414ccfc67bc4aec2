#include "daemon/policy/approvals.h"

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/policy/policy_fixture.h"

namespace sandboxd {
namespace {

using std::chrono::hours;
using std::chrono::milliseconds;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

Question About(const std::string& text, const std::string& sandbox = "sb-1",
               const std::string& tenant = "acme") {
  return {.action = "exec",
          .summary = text,
          .details = {{"argv", text}},
          .rule = "the rule",
          .requester = "alice",
          .accountable = "alice",
          .sandbox = {.id = sandbox, .tenant = tenant}};
}

Task<> WaitFor(std::function<bool()> condition) {
  while (!condition()) co_await Sleep(milliseconds(1));
}

// A call that is under way.
struct Waiting {
  absl::Status Result() {
    Await(task.Join());
    return result.value();
  }

  std::string id;
  std::optional<absl::Status> result;
  std::vector<std::string> seen;  // By a watch.
  TaskGroup task;
};

Task<> Keep(Task<absl::Status> call, Waiting& waiting) { waiting.result = co_await call; }

Task<absl::Status> See(Waiting* waiting, std::optional<Approval> approval) {
  waiting->seen.push_back(
      approval ? absl::StrCat(approval->request->summary, " ", NameOf(approval->state)) : "-");
  co_return absl::OkStatus();
}

class ApprovalsTest : public testing::Test {
 protected:
  Approvals& approvals() {
    if (!approvals_) approvals_.emplace(settings_, audit_, limits_);
    return *approvals_;
  }

  Waiting& Ask(Question question) {
    Waiting& waiting = calls_.emplace_back();
    question.approval_id = &waiting.id;
    waiting.task.Spawn(Keep(approvals().Ask(std::move(question)), waiting));
    return waiting;
  }

  Waiting& Watch(const Caller& caller) {
    Waiting& waiting = calls_.emplace_back();
    waiting.task.Spawn(
        Keep(approvals().board().Watch(caller, "", std::bind_front(See, &waiting)), waiting));
    return waiting;
  }

  absl::StatusOr<Approval> Approve(const Waiting& held, const Caller& caller = CallerNamed("bob"),
                                   std::chrono::nanoseconds remember = {}) {
    return approvals().Decide(caller, {held.id, true, "", remember});
  }
  absl::StatusOr<Approval> Deny(const Waiting& held, const Caller& caller = CallerNamed("bob")) {
    return approvals().Decide(caller, {held.id, false, "not\ntoday"});
  }

  std::vector<std::string> List(const Caller& caller = CallerNamed("bob"),
                                const ApprovalQuery& query = {.include_settled = true}) {
    std::vector<std::string> listed;
    approvals().board().List(caller, query, [&](const Approval& approval) {
      listed.push_back(absl::StrCat(approval.request->summary, " ", NameOf(approval.state)));
      return true;
    });
    return listed;
  }

  PolicySettings settings_;
  ApprovalLimits limits_;
  MemoryAuditLog audit_;

 private:
  std::optional<Approvals> approvals_;
  std::deque<Waiting> calls_;
};

TEST_F(ApprovalsTest, HoldsUntilApprovedAndRecordsNothingConfidential) {
  Question question = About("a");
  question.confidential = {{"stdin", "hunter2\xff"}};
  Waiting& held = Ask(question);
  EXPECT_FALSE(held.result);
  const Approval approval = Approve(held).value();
  EXPECT_THAT(approval.request->details.at(1).values, ElementsAre("hunter2\\xff"));
  EXPECT_THAT(held.Result(), IsOk());
  EXPECT_THAT(audit_.lines, ElementsAre(StartsWith("approval.ask allowed alice approval=ap-"),
                                        StartsWith("approval.decide allowed bob")));
  EXPECT_THAT(audit_.lines, Each(Not(HasSubstr("hunter2"))));
}

TEST_F(ApprovalsTest, ADecisionCanBeRepeatedButNotChanged) {
  Waiting& held = Ask(About("a"));
  EXPECT_THAT(Deny(held), IsOk());
  EXPECT_THAT(held.Result(),
              FailsWith(Reason::kApprovalDenied, R"(bob denied it: "not\x0atoday")"));
  EXPECT_THAT(Deny(held), IsOk());
  EXPECT_THAT(Approve(held), FailsWith(Reason::kApprovalSettled, "already denied"));
  EXPECT_THAT(audit_.lines, SizeIs(2));
}

TEST_F(ApprovalsTest, NoAnswerInTimeIsADenial) {
  settings_.approval_timeout = milliseconds(1);
  Waiting& held = Ask(About("a"));
  EXPECT_THAT(held.Result(), FailsWith(Reason::kApprovalDenied, "nobody answered within 1ms"));
  EXPECT_THAT(Approve(held), FailsWith(Reason::kApprovalSettled, "expired"));
  EXPECT_THAT(audit_.lines.back(), AllOf(HasSubstr("denied daemon"), HasSubstr("state=expired")));
}

TEST_F(ApprovalsTest, ASharedQuestionLastsWhileAnyoneWaits) {
  Question question = About("a");
  question.shared = true;
  Waiting& first = Ask(question);
  Waiting& second = Ask(question);
  Waiting& third = Ask(question);
  first.task.Cancel();
  EXPECT_THAT(List(), ElementsAre("a pending"));
  EXPECT_THAT(Approve(first), IsOk());
  EXPECT_THAT(second.Result(), IsOk());
  EXPECT_THAT(third.Result(), IsOk());

  Ask(question).task.Cancel();
  Ask(About("b"));
  Ask(About("b"));
  EXPECT_THAT(List(), ElementsAre("a approved", "a withdrawn", "b pending", "b pending"));
}

TEST_F(ApprovalsTest, NobodyApprovesTheirOwnActionByWayOfAToken) {
  Caller alices_token = CallerNamed("token:2");
  alices_token.accountable = "alice";
  Question by_token = About("a");
  by_token.requester = "token:1";
  for (const Question& question : {About("a"), by_token}) {
    Waiting& held = Ask(question);
    for (const Caller& caller :
         {CallerNamed("alice"), alices_token, CallerNamed(question.requester)}) {
      EXPECT_THAT(Approve(held, caller), FailsWith(Reason::kSelfApproval, "another approver"));
    }
    EXPECT_THAT(audit_.lines.back(), AllOf(HasSubstr("denied"), HasSubstr("state=pending")));
    EXPECT_THAT(Deny(held, CallerNamed("alice")), IsOk());
  }
}

TEST_F(ApprovalsTest, OnlyAnAdminSeesAnotherTenant) {
  const Caller stranger = CallerNamed("eve", "other");
  Waiting& watch = Watch(stranger);
  const Waiting& held = Ask(About("a"));
  EXPECT_THAT(List(stranger), IsEmpty());
  EXPECT_THAT(Approve(held, stranger), FailsWith(Reason::kApprovalNotFound, ""));
  EXPECT_THAT(Deny(held, stranger), FailsWith(Reason::kApprovalNotFound, ""));
  Ask(About("b", "sb-2", "other"));
  Await(WaitFor([&] { return watch.seen.size() >= 2; }));
  EXPECT_THAT(watch.seen, ElementsAre("-", "b pending"));

  Caller admin = CallerNamed("root", "default");
  admin.roles.insert(Role::kAdmin);
  EXPECT_THAT(List(admin, {.sandbox_id = "sb-2"}), ElementsAre("b pending"));
  EXPECT_THAT(Approve(held, admin), IsOk());
}

TEST_F(ApprovalsTest, WhatCannotBeRecordedIsNeitherAskedNorApproved) {
  Waiting& held = Ask(About("a"));
  audit_.broken = true;
  EXPECT_THAT(Ask(About("b")).Result(), FailsWith(Reason::kAuditUnavailable, ""));
  EXPECT_THAT(Approve(held, CallerNamed("bob"), hours(1)),
              FailsWith(Reason::kAuditUnavailable, ""));
  EXPECT_THAT(List(), ElementsAre("a pending"));
  EXPECT_THAT(Deny(held), IsOk());
  audit_.broken = false;
  EXPECT_FALSE(Ask(About("a")).result);
}

TEST_F(ApprovalsTest, RemembersOnlyTheVerySameAction) {
  const Waiting& held = Ask(About("a"));
  ASSERT_THAT(Approve(held, CallerNamed("bob"), hours(1)), IsOk());
  EXPECT_THAT(Approve(held), FailsWith(Reason::kApprovalSettled, "another `remember`"));
  const Waiting& again = Ask(About("a"));
  EXPECT_EQ(again.result, absl::OkStatus());
  EXPECT_EQ(again.id, held.id);
  EXPECT_THAT(audit_.lines.back(), HasSubstr("remembered=1"));

  std::vector<Question> others = {About("b"), About("a", "sb-2"), About("a"), About("a"),
                                  About("a")};
  others[2].requester = "carol";
  others[3].action = "file.write";
  others[4].confidential = {{"stdin", "x"}};
  for (const Question& other : others) EXPECT_FALSE(Ask(other).result);
}

TEST_F(ApprovalsTest, PendingDetailsAreBoundedInEachScope) {
  limits_.pending_bytes = {.per_sandbox = 150'000, .per_tenant = 250'000, .in_all = 350'000};
  const auto ask = [&](const char* sandbox, const char* tenant) -> Waiting& {
    return Ask(About(std::string(100'000, 'a'), sandbox, tenant));
  };
  EXPECT_FALSE(ask("sb-1", "a").result);
  EXPECT_THAT(ask("sb-1", "a").Result(), FailsWith(Reason::kLimitReached, "this sandbox"));
  EXPECT_FALSE(ask("sb-2", "a").result);
  EXPECT_THAT(ask("sb-3", "a").Result(), FailsWith(Reason::kLimitReached, "this tenant"));
  EXPECT_FALSE(ask("sb-4", "b").result);
  EXPECT_THAT(ask("sb-5", "b").Result(), FailsWith(Reason::kLimitReached, "the daemon"));
}

TEST_F(ApprovalsTest, WhatIsRememberedIsBoundedAndRunsOut) {
  limits_.remembered.per_sandbox = 1;
  ASSERT_THAT(Approve(Ask(About("a")), CallerNamed("bob"), milliseconds(1)), IsOk());
  Await(WaitFor([&] { return !Ask(About("a")).result; }));
  EXPECT_THAT(Approve(Ask(About("b")), CallerNamed("bob"), hours(1)), IsOk());
  EXPECT_THAT(Approve(Ask(About("c")), CallerNamed("bob"), hours(1)),
              FailsWith(Reason::kLimitReached, "without `remember`"));
}

TEST_F(ApprovalsTest, WhatIsRememberedIsBoundedInEachScope) {
  limits_.remembered = {.per_sandbox = 1, .per_tenant = 2, .in_all = 3};
  const auto remember = [&](const char* text, const char* sandbox, const char* tenant) {
    return Approve(Ask(About(text, sandbox, tenant)), CallerNamed("bob", tenant), hours(1));
  };
  const auto refused = [](const char* text) { return FailsWith(Reason::kLimitReached, text); };
  EXPECT_THAT(remember("a", "sb-1", "acme"), IsOk());
  EXPECT_THAT(remember("b", "sb-1", "acme"), refused("this sandbox"));
  EXPECT_THAT(remember("c", "sb-2", "acme"), IsOk());
  EXPECT_THAT(remember("d", "sb-3", "acme"), refused("this tenant"));
  EXPECT_THAT(remember("e", "sb-4", "other"), IsOk());
  EXPECT_THAT(remember("f", "sb-5", "other"), refused("the daemon"));
}

TEST_F(ApprovalsTest, WhatIsPendingIsBounded) {
  limits_.pending = {.per_sandbox = 1, .per_tenant = 2, .in_all = 3};
  limits_.pending_bytes.per_sandbox = 10'000;
  limits_.bytes_of_one = 20'000;
  const auto refused = [](const char* text) { return FailsWith(Reason::kLimitReached, text); };
  EXPECT_THAT(Ask(About(std::string(20'000, 'a'))).Result(), refused("too large"));
  EXPECT_THAT(Ask(About(std::string(10'000, 'a'))).Result(), refused("this sandbox"));
  const Waiting& first = Ask(About("a"));
  EXPECT_THAT(Ask(About("b")).Result(), refused("this sandbox"));
  Ask(About("c", "sb-2"));
  EXPECT_THAT(Ask(About("d", "sb-3")).Result(), refused("this tenant"));
  Ask(About("e", "sb-4", "other"));
  EXPECT_THAT(Ask(About("f", "sb-5", "other")).Result(), refused("the daemon"));
  ASSERT_THAT(Deny(first), IsOk());
  EXPECT_FALSE(Ask(About("g")).result);
}

TEST_F(ApprovalsTest, SettledOnesAreKeptWithinASize) {
  limits_.board.settled_bytes = 250'000;
  for (const size_t kept : {1U, 2U, 2U}) {
    ASSERT_THAT(Deny(Ask(About(std::string(100'000, 'a')))), IsOk());
    EXPECT_THAT(List(), SizeIs(kept));
  }
}

TEST_F(ApprovalsTest, SettledOnesAreKeptWithinACountAndATime) {
  limits_.board.settled = 2;
  limits_.board.keep_settled = milliseconds(1);
  Ask(About("open"));
  for (const char* const text : {"a", "b", "c"}) ASSERT_THAT(Deny(Ask(About(text))), IsOk());
  EXPECT_THAT(List(), ElementsAre("open pending", "b denied", "c denied"));
  EXPECT_THAT(List(CallerNamed("bob"), {}), ElementsAre("open pending"));
  Await(WaitFor([&] { return List().size() == 1; }));
}

TEST_F(ApprovalsTest, ADeletedTenantLeavesNothingBehind) {
  ASSERT_THAT(Approve(Ask(About("a")), CallerNamed("bob"), hours(1)), IsOk());
  Waiting& held = Ask(About("b"));
  approvals().ForgetTenant("acme");
  EXPECT_THAT(held.Result(), FailsWith(Reason::kApprovalDenied, "withdrawn"));
  EXPECT_THAT(List(), IsEmpty());
  EXPECT_FALSE(Ask(About("a")).result);
}

TEST_F(ApprovalsTest, WatchesSeeEachStepAndAreBounded) {
  limits_.board.watchers.per_tenant = 1;
  limits_.board.unsent_changes = 3;
  Ask(About("a\n"));
  Waiting& watch = Watch(CallerNamed("bob"));
  EXPECT_THAT(Watch(CallerNamed("bob")).Result(), FailsWith(Reason::kLimitReached, "watches"));
  ASSERT_THAT(Approve(Ask(About("b"))), IsOk());
  Await(WaitFor([&] { return watch.seen.size() >= 4; }));
  EXPECT_THAT(watch.seen, ElementsAre("a\\x0a pending", "-", "b pending", "b approved"));

  for (int i = 0; i < 4; ++i) Ask(About("c"));
  EXPECT_THAT(watch.Result(), FailsWith(Reason::kOffsetOutOfRange, "start another"));
  EXPECT_FALSE(Watch(CallerNamed("bob")).result);
}

}  // namespace
}  // namespace sandboxd
