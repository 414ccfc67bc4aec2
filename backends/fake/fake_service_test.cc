// Faults, recorded calls, lost sandboxes and bounds, through the real daemon. The contract suite
// covers the file calls.

#include <chrono>
#include <string>
#include <vector>

#include "backends/fake/fake_fixture.h"

namespace sandboxd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class FakeServiceTest : public FakeFixture {
 protected:
  // "METHOD SUBJECT" for each call to `box`, fetched in small pages.
  static std::vector<std::string> Calls(const TestSandbox& box) {
    std::vector<std::string> calls;
    Proto<v1::ListCallsRequest> request = "page_size: 2";
    do {
      const v1::ListCallsResponse page = Must(box.Call<rpc::ListCalls>(request));
      for (const v1::FakeCall& call : page.calls()) {
        calls.push_back(call.method() + " " + call.subject());
      }
      request.message.set_page_token(page.next_page_token());
    } while (!request.message.page_token().empty());
    return calls;
  }
};

TEST_F(FakeServiceTest, RecordsCallsAlsoAfterTheSandboxIsDeleted) {
  AddScript("pattern: '*'");
  NewBox().Output("elsewhere");
  box_.Output("make all");
  EXPECT_OK(box_.Write("a\xff", "x"));
  EXPECT_THAT(box_.Stat("missing"), FailsWith("FILE_NOT_FOUND"));
  box_.Output(std::string(4095, 'x') + "日本");
  box_.Delete();
  EXPECT_THAT(Calls(box_),
              ElementsAre("CreateSandbox ", "Start make all", "WriteFile a\uFFFD", "Stat missing",
                          "Start " + std::string(4095, 'x'), "DeleteSandbox "));
}

TEST_F(FakeServiceTest, AFaultFailsMatchingCallsAndChangesNothing) {
  ASSERT_OK(box_.Call<rpc::AddFault>(
      "method: 'Write*' reason: ERROR_REASON_NO_SPACE message: 'as planned' times: 2"));
  EXPECT_OK(NewBox().Write("a", "x"));
  EXPECT_THAT(box_.Write("a", "x"), FailsWith("NO_SPACE", "as planned"));
  EXPECT_THAT(box_.Write("a", "x"), FailsWith("NO_SPACE"));
  EXPECT_THAT(box_.Stat("a"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_OK(box_.Write("a", "x"));
}

TEST_F(FakeServiceTest, CreateAndDeleteCanFailAndBeRepeated) {
  ASSERT_OK(client().Call<rpc::AddFault>(
      "method: '*Sandbox' reason: ERROR_REASON_BACKEND_FAILED times: 2"));
  EXPECT_THAT(client().Call<rpc::CreateSandbox>("name: 'n'"), FailsWith("BACKEND_FAILED"));
  EXPECT_THAT(box_.Call<rpc::DeleteSandbox>(), FailsWith("BACKEND_FAILED"));
  EXPECT_OK(box_.Call<rpc::GetSandbox>());
  EXPECT_OK(client().Call<rpc::CreateSandbox>("name: 'n'"));
  EXPECT_TRUE(Must(box_.Call<rpc::DeleteSandbox>()).existed());
}

TEST_F(FakeServiceTest, ADelayHoldsACallBack) {
  ASSERT_OK(box_.Call<rpc::AddFault>("method: 'Stat' delay { nanos: 200000000 }"));
  const auto start = std::chrono::steady_clock::now();
  EXPECT_OK(box_.Stat("/tmp"));
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(200));
}

TEST_F(FakeServiceTest, LosingASandboxCutsItsCallsShort) {
  AddScript("pattern: '*' duration { seconds: 3600 }");
  ASSERT_OK(box_.Call<rpc::AddFault>("method: 'Stat' delay { seconds: 3600 }"));
  auto command = box_.Start("x");
  auto watch = box_.Open<rpc::WatchFiles>("path: '/tmp'");
  auto delayed = box_.Open<rpc::Stat>("path: '/tmp'");
  delayed.WritesDone();
  ASSERT_TRUE(WaitUntil([&] { return Calls(box_).size() == 4; }));
  ASSERT_OK(box_.Call<rpc::LoseSandbox>());
  EXPECT_THAT(command.Finish(), FailsWith("SANDBOX_ENDED"));
  EXPECT_THAT(watch.Finish(), FailsWith("SANDBOX_ENDED"));
  EXPECT_THAT(delayed.Finish(), FailsWith("SANDBOX_ENDED"));
  EXPECT_EQ(box_.AwaitEnd().end_reason(), v1::END_REASON_LOST);
}

TEST_F(FakeServiceTest, ResetForgetsOneSandboxOrAllButKeepsFiles) {
  AddScript("pattern: '*' stdout: 'shared'");
  const TestSandbox other = NewBox();
  ASSERT_OK(box_.Write("kept", "x"));
  ASSERT_OK(box_.Call<rpc::AddScript>("pattern: '*' stdout: 'own'"));
  ASSERT_OK(box_.Call<rpc::AddFault>("method: '*' reason: ERROR_REASON_INTERNAL"));
  ASSERT_OK(box_.Call<rpc::Reset>());
  EXPECT_THAT(Calls(box_), IsEmpty());
  EXPECT_THAT(Calls(other), ElementsAre("CreateSandbox "));
  EXPECT_EQ(box_.Output("x"), "shared");

  ASSERT_OK(client().Call<rpc::Reset>());
  EXPECT_THAT(Calls(other), IsEmpty());
  EXPECT_THAT(box_.Call<rpc::Run>("command { shell: 'x' }"), FailsWith("CAPABILITY_MISSING"));
  EXPECT_EQ(Must(box_.Read("kept")), "x");
}

TEST_F(FakeServiceTest, MemoryIsBoundedAndComesBack) {
  RestartWith("[backends.fake]\nmax_memory = '1MiB'");
  const TestSandbox first = NewBox();
  const TestSandbox second = NewBox();
  const std::string most(700 * kKiB, 'x');
  ASSERT_OK(first.Write("a", most));
  EXPECT_THAT(second.Write("a", most), FailsWith("NO_SPACE", "max_memory"));
  EXPECT_THAT(second.Call<rpc::AddScript>("pattern: 'x' stdout: '" + most + "'"),
              FailsWith("NO_SPACE"));
  first.Delete();
  ASSERT_OK(second.Write("a", most));
  ASSERT_OK(second.Call<rpc::Remove>("path: 'a'"));
  EXPECT_EQ(second.Usage().disk_bytes(), 0);
}

TEST_F(FakeServiceTest, RulesAreBounded) {
  for (int i = 0; i < 4096; ++i) ASSERT_OK(box_.Call<rpc::AddScript>("pattern: 'x'"));
  EXPECT_THAT(box_.Call<rpc::AddScript>("pattern: 'x'"), FailsWith("LIMIT_REACHED"));
  EXPECT_OK(NewBox().Call<rpc::AddScript>("pattern: 'x'"));
}

TEST_F(FakeServiceTest, ARestartLosesSandboxes) {
  RestartWith("");
  EXPECT_EQ(box_.AwaitEnd().end_reason(), v1::END_REASON_LOST);
}

TEST_F(FakeServiceTest, IsRefusedWhenTheBackendIsOff) {
  box_.Delete();
  RestartWith("[backends.fake]\nenabled = false");
  EXPECT_THAT(client().Call<rpc::AddScript>("pattern: 'x'"), FailsWith("BACKEND_UNAVAILABLE"));
  EXPECT_THAT(client().Call<rpc::ListCalls>(), FailsWith("BACKEND_UNAVAILABLE"));
}

TEST_F(FakeServiceTest, NamesWhatIsWrongWithARequest) {
  EXPECT_THAT(client().Call<rpc::AddFault>("method: 'Run'"),
              FailsWith("INVALID_ARGUMENT", "Start"));
  EXPECT_THAT(client().Call<rpc::AddFault>("method: '*' reason: 999"),
              FailsWith("INVALID_ARGUMENT", "reason"));
  EXPECT_THAT(client().Call<rpc::AddFault>("method: '*' message: 'x'"),
              FailsWith("INVALID_ARGUMENT", "reason"));
  EXPECT_THAT(client().Call<rpc::ListCalls>("sandbox_id: 'a-name'"),
              FailsWith("INVALID_ARGUMENT", "no names"));
  EXPECT_THAT(client().Call<rpc::ListCalls>("page_token: 'x'"),
              FailsWith("INVALID_ARGUMENT", "page_token"));
  EXPECT_THAT(client().Call<rpc::LoseSandbox>(), FailsWith("INVALID_ARGUMENT", "sandbox_id"));
  box_.Delete();
  EXPECT_THAT(box_.Call<rpc::AddScript>("pattern: 'x'"), FailsWith("SANDBOX_NOT_FOUND"));
}

}  // namespace
}  // namespace sandboxd::test
