// The search for a secret that has been used. It is made from the test's own process, so that the
// text searched for never enters the sandbox. A canary shows that each search can find things.

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "integration_tests/callers/rpc_table.h"
#include "integration_tests/egress/egress_fixture.h"
#include "integration_tests/egress/search.h"
#include "integration_tests/workspaces/test_image.h"
#include "sandboxd/v1/port.pb.h"

namespace sandboxd::test {
namespace rpc {
namespace {
SANDBOXD_TEST_RPC(WaitForPort);
}  // namespace
}  // namespace rpc

namespace {

namespace fs = std::filesystem;

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

const std::string kPutSecret = "made-up-by-call-0c4e~~~77d1???a9";
const std::string kVariableSecret = "made-up-variable-e61b~~~2f08???c3";
const std::string kCanary = "canary-5d20~~~b7e3???419a6fc8";

TEST(Search, FindsBase64AtEveryAlignmentAndInBothAlphabets) {
  Search search({kSecret, kCanary});
  for (const std::string before : {"", "a", "ab"}) {
    search.In("standard " + before, absl::Base64Escape(before + kSecret + "after"));
    search.In("for URLs " + before, absl::WebSafeBase64Escape(before + kSecret + "after"));
  }
  EXPECT_THAT(search.PlacesOf(kSecret), SizeIs(6));
  EXPECT_THAT(search.PlacesOf(kCanary), IsEmpty());
}

// The table's rows, with requests that draw more out, and with what takes things away at the end.
std::vector<RpcRow> RowsForARealSandbox() {
  const std::string box = "sandbox_id: '$BOX' ";
  const std::string command = box + "command { shell: 'env; cat echoes' }";
  const std::string cell =
      box + R"(code { source: 'import os; print(open("echoes", "rb").read()); dict(os.environ)' })";
  const std::map<std::string, std::string> requests = {
      {"Run", command},
      {"Start", command},
      {"RunCell", cell},
      {"StreamCell", cell},
      {"StartAgentRun", box + "request_id: 'run' task { agent_id: 'shell' artifacts: 'echoes' "
                              "prompt: 'env | tee variables; cat echoes' }"},
      {"ConnectPort", box + R"(port: 3000 data: 'GET /echoes HTTP/1.0\r\n\r\n' finish: true)"},
      {"ImportImage",
       "finish: true data: '" +
           absl::CEscape(TestImage{.layers = {std::string(1024, 0)}}.Saved("b:latest")) + "'"},
      {"ListApprovals", "include_settled: true"},
      {"ReadAudit", ""},
      {"UpdateTenant", "tenant { name: 'new' secrets: ['api', 'model'] }"},
      {"DeleteTenant", "name: 'new'"},
      {"PutSecret", "secret { name: 'key' hosts: 'other.test' } value: '" + kPutSecret + "'"},
      {"AddScript", "pattern: '*'"},
      {"AddFault", "sandbox_id: '$FAKE' method: 'Stat' reason: ERROR_REASON_INTERNAL"},
      {"LoseSandbox", "sandbox_id: '$FAKE'"},
      {"ListCalls", ""},
      {"Reset", ""},
  };
  std::vector<RpcRow> rows = RpcTable();
  for (RpcRow& row : rows) {
    const auto found = requests.find(std::string(row.method->name()));
    if (found != requests.end()) row.request = found->second;
  }
  // Attach ends once Signal has ended the command.
  for (const std::string_view late : {"Attach", "DeleteSandbox"}) {
    std::ranges::stable_partition(rows,
                                  [&](const RpcRow& row) { return row.method->name() != late; });
  }
  return rows;
}

class Leaks : public EgressFixture {
 protected:
  // All replies of a call, and its error.
  template <typename Rpc>
  void SearchReplies(Stream<Rpc> call) {
    while (const auto reply = call.Read()) search_.In("replies", reply->SerializeAsString());
    search_.In("replies", call.Finish().ToString());
  }

  // Ends with the renewal that it asks for.
  void SearchEvents(const TestSandbox& box, const std::string& first_cursor) {
    EXPECT_OK(box.Call<rpc::RenewSandbox>());
    auto events = client().Open<rpc::WatchEvents>("cursor: '" + first_cursor + "'");
    while (const auto next = events.Read()) {
      search_.In("events", next->SerializeAsString());
      if (next->event().type() == v1::EVENT_TYPE_RENEWED) break;
    }
  }

  // Gives the table's requests something to work on, filled with what the hosts have echoed.
  RpcNames Furnish(const TestSandbox& box) {
    box.Spawn("exec python3 -m http.server 3000");
    EXPECT_OK(box.Call<rpc::WaitForPort>("port: 3000"));
    EXPECT_OK(Import(client(), TestImage{.layers = {ShellLayer()}}.Saved("a:latest")));
    EXPECT_OK(box.Call<rpc::CreateSnapshot>("name: 'a'"));
    held_.emplace(box.Open<rpc::Run>("command { shell: 'held' }"));
    v1::ListApprovalsResponse pending;
    EXPECT_TRUE(WaitUntil([&] {
      pending = Must(client().Call<rpc::ListApprovals>());
      return pending.approvals_size() == 1;
    }));
    approver_ = CallerOf(client(), "default", {v1::ROLE_APPROVER});
    return {{"$TENANT", "default"},
            {"$BOX", box.id()},
            {"$FAKE", Must(client().Call<rpc::CreateSandbox>("backend: 'fake'")).sandbox().id()},
            {"$EXEC", box.Spawn("cat echoes -", "open_stdin: true terminal {}")},
            {"$TOKEN", Must(box.Call<rpc::CreateToken>()).token().id()},
            {"$APPROVAL", pending.approvals().empty() ? "" : pending.approvals(0).id()}};
  }

  // The table lists what reflection finds. Each call must succeed, so that a new RPC is searched
  // with a real reply or fails this test.
  void SearchEveryRpc(const TestSandbox& box) {
    const RpcNames names = Furnish(box);
    for (const RpcRow& row : RowsForARealSandbox()) {
      const std::string method(row.method->name());
      SCOPED_TRACE(method);
      if (absl::StrContains(row.request, "path:")) box.Output("rm -f file; cp echoes file");
      RpcCall call(method == "DecideApproval" ? *approver_ : client(), row, names);
      while (const auto reply = call.Read()) {
        search_.In(method, reply->SerializeAsString());
        if (method.starts_with("Watch")) call.Cancel();
      }
      const absl::Status status = call.Finish();
      search_.In(method, status.ToString());
      if (method.starts_with("Watch") && absl::IsCancelled(status)) continue;
      // This network has no registry.
      EXPECT_EQ(status.ok() ? "OK" : ReasonOf(status), method == "PullImage" ? "PULL_FAILED" : "OK")
          << status;
    }
  }

  void SearchSandbox(const TestSandbox& box) {
    const pid_t guest = std::stoi(box.Get().native_id());
    std::set<std::string> names;
    for (const pid_t pid : daemon().Descendants()) {
      const std::string name = pid == guest ? "guest" : ProcessStatus(pid, "Name");
      names.insert(name);
      search_.InMemory("memory of " + name, pid);
      search_.In("environment", ReadHostFile(absl::StrCat("/proc/", pid, "/environ")));
    }
    EXPECT_THAT(names, testing::IsSupersetOf({"guest", "curl", "node", "python3"}));
    for (const auto& entry : fs::directory_iterator(absl::StrCat("/proc/", guest, "/root/"))) {
      const fs::path name = entry.path().filename();
      // The first is the host's, and the second shows the processes above.
      if (name != "usr" && name != "proc") search_.InFiles("sandbox's files", entry);
    }
  }

  void SearchDaemonsFiles() {
    for (const auto& entry : fs::directory_iterator(daemon().state_dir())) {
      const std::string name = entry.path().filename();
      const bool is_database = name.find(".db") != std::string::npos;
      search_.InFiles(is_database ? "database" : "state/" + name, entry);
    }
    search_.In("log", daemon().log());
  }

  Search search_{{kSecret, kPutSecret, kVariableSecret, kCanary}};
  std::optional<Stream<rpc::Run>> held_;
  std::optional<Client> approver_;
};

TEST_F(Leaks, ASecretReachesItsMockAndIsFoundNowhereElse) {
  SKIP_IF_MISSING(NeedRoot());  // Nobody else can read the guest's memory.
  SKIP_IF_MISSING(NeedProgram("git"));
  SKIP_IF_MISSING(NeedProgram("node"));
  const WebMock& api = ServeHttps({"api.test"}, kBearer);
  const WebMock& git = ServeHttps({"git.test"}, Basic("robot", kPutSecret));
  const WebMock& model = ServeHttps({"model.test"});
  const WebMock& other = ServeHttps({"other.test"});
  Route("api.test:8443", Listen({.identity = ca().IssueServer({"misnamed.test"})}));
  daemon().options().environment = {{"MODEL_KEY", kVariableSecret}};
  ASSERT_OK(Start(DefineSecret("api", "api.test:*") + R"(
      [secrets.model]
      env = 'MODEL_KEY'
      hosts = ['model.test']
      header = 'X-Api-Key'
      [log]
      level = 'debug')"));
  const std::string first_cursor = client().Open<rpc::WatchEvents>().Read().value().cursor();
  for (const std::string hosts : {"'*'", "'git.test'"}) {  // The first is refused.
    SearchReplies(client().Open<rpc::PutSecret>(absl::StrCat(
        "secret { name: 'git' username: 'robot' hosts: ", hosts, " } value: '", kPutSecret, "'")));
  }
  const TestSandbox box = Create(absl::StrCat(
      R"(network {
           rules { hosts: '*.test:*' }
           rules { hosts: 'api.test' paths: '/admin' effect: RULE_EFFECT_DENY }
         }
         policy { exec_rules { effect: RULE_EFFECT_ASK commands: 'held' } }
         secrets: ['api', 'git', 'model'])",
      "labels { key: 'canary' value: '", kCanary, "' }", "environment { key: 'CANARY' value: '",
      kCanary, "' }"));

  search_.In("replies", box.Output(R"(
      set -e; env; echo "$CANARY" | base64 >/tmp/canary; echo "$CANARY" >echoes
      git clone https://robot:$GIT@git.test/app.git; git -C app push origin HEAD:copy
      for host in api git model; do
        for place in header reason body bytewise compressed trailer unframed; do
          curl -v --compressed https://$host.test/echo/$place 2>&1 | tee -a echoes
        done
      done
      curl -sS https://git.test/echo/decoded | tee -a echoes
      curl -sSf --location-trusted -u robot:$API https://api.test/redirect?https://other.test/
      curl -v https://api.test/admin https://api.test:8443/ 2>&1)"));
  // These hold on to what they got.
  Running curl(box, "curl -sSN https://api.test/echo/body https://api.test/echo/halves");
  Running node(box, R"(exec node -e 'setInterval(() => {}, 1e6);
      fetch("https://model.test/echo/body").then(r => r.text()).then(console.log)')");
  Running python(box, R"(exec python3 -uc 'import time, urllib.request as r
got = r.urlopen("https://git.test/echo/body").read(); print(got); time.sleep(600)')");
  ASSERT_TRUE(curl.Prints("><"));
  ASSERT_TRUE(node.Prints(">"));
  ASSERT_TRUE(python.Prints(">"));
  EXPECT_THAT(box.Stat(kCanary), FailsWith("FILE_NOT_FOUND"));  // This is logged.
  box.Output("true '" + kCanary + "'");                         // And this is audited.

  search_.In("api mock", api.journal());
  search_.In("git mock", git.journal());
  search_.In("model mock", model.journal());
  search_.In("other mock", other.journal());
  SearchEvents(box, first_cursor);
  SearchSandbox(box);
  ASSERT_TRUE(WaitUntil([&] { return daemon().log().find(kCanary) != std::string::npos; }));
  SearchDaemonsFiles();
  SearchEveryRpc(box);
  EXPECT_EQ(daemon().Stop(), 0);
  SearchDaemonsFiles();

  EXPECT_THAT(search_.PlacesOf(kSecret), ElementsAre("api mock"));
  EXPECT_THAT(search_.PlacesOf(kVariableSecret), ElementsAre("model mock"));
  // What was put by a call must outlive the daemon, and has a private folder for that.
  EXPECT_THAT(search_.PlacesOf(kPutSecret), ElementsAre("git mock", "state/secrets"));
  EXPECT_THAT(other.Requests(), SizeIs(1));
  EXPECT_THAT(
      search_.PlacesOf(kCanary),
      testing::IsSupersetOf({"environment", "sandbox's files", "memory of guest", "memory of curl",
                             "memory of node", "memory of python3", "replies", "events", "log",
                             "state/audit", "database", "GetSandbox", "Run", "Attach", "RunCell",
                             "ReadFile", "ReadTree", "ConnectPort", "ReadAudit"}));
}

}  // namespace
}  // namespace sandboxd::test
