// The network: isolation, egress, secrets and ports. Cases reach only servers that they start.

#include <filesystem>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/egress/mock.h"
#include "integration_tests/harness/port_rpcs.h"
#include "integration_tests/harness/subprocess.h"
#include "integration_tests/harness/test_ca.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kNothingAllowed = "network { mode: NETWORK_MODE_ALLOWLIST }";

// Listens on loopback, or with "outer" on every other interface, and greets whoever connects. It
// first prints a line of ADDRESS:PORT.
constexpr const char* kCanary = R"(
import fcntl, select, socket, sys
def address_of(interface):
    try:
        request = interface.encode().ljust(40, b"\0")
        return socket.inet_ntoa(fcntl.ioctl(socket.socket(), 0x8915, request)[20:24])  # SIOCGIFADDR
    except OSError:
        return "127.0.0.1"
addresses = {"127.0.0.1"}
if sys.argv[1] == "outer":
    names = [line.split(":")[0].strip() for line in open("/proc/net/dev") if ":" in line]
    addresses = {address_of(name) for name in names if name != "lo"} - addresses
servers = [socket.create_server((address, 0)) for address in addresses]
print(*("%s:%d" % server.getsockname() for server in servers), flush=True)
while servers:
    for server in select.select(servers, [], [])[0]:
        server.accept()[0].sendall(b"canary")
)";

// Prints those of its arguments at which a canary answers. A firewall may just drop packets.
constexpr const char* kCaller = R"(
import socket, sys, threading
def call(endpoint):
    try:
        if socket.create_connection(endpoint.split(":"), 3).recv(6) == b"canary":
            print(endpoint)
    except OSError:
        pass
for endpoint in sys.argv[1:]:
    threading.Thread(target=call, args=[endpoint]).start()
)";

std::string Python(std::string_view program, std::string_view arguments = "") {
  return absl::StrCat("python3 -c '", program, "' ", arguments);
}

// Leaves `script` running, and returns its first line.
std::string FirstLineOf(const TestSandbox& box, const std::string& script) {
  Stream<rpc::Start> stream = box.Start(script);
  Transcript transcript;
  EXPECT_TRUE(transcript.ReadUntil(stream, "\n")) << transcript.err.data;
  return std::string(absl::StripAsciiWhitespace(transcript.out.data));
}

// Cases leave loopback, or look up a name, only once this has shown that they stay off the host.
void AssertOwnLoopback(const TestSandbox& box, const TestSandbox& neighbour) {
  const std::string inner = FirstLineOf(neighbour, Python(kCanary, "inner"));
  ASSERT_EQ(neighbour.Output(Python(kCaller, inner)), inner + "\n");
  ASSERT_EQ(box.Output(Python(kCaller, inner)), "") << "two sandboxes share a loopback";
}

// That `box` reaches no canary in `neighbour`, nor on the test's host if that has its own network.
void AssertIsolated(const TestSandbox& box, const TestSandbox& neighbour) {
  ASSERT_NO_FATAL_FAILURE(AssertOwnLoopback(box, neighbour));
  std::string outer = FirstLineOf(neighbour, Python(kCanary, "outer"));
  std::optional<Subprocess> on_host;
  if (!Variable("SANDBOXD_TEST_OWN_NETWORK").empty()) {
    on_host.emplace(Program{.argv = {"/usr/bin/python3", "-c", kCanary, "outer"}});
    ASSERT_TRUE(WaitUntil([&] { return on_host->out().ends_with("\n"); })) << on_host->err();
    absl::StrAppend(&outer, " ", on_host->out());
  }
  ASSERT_EQ(box.Output(Python(kCaller, outer)), "") << "the sandbox reaches out";
}

// Runs a Python expression that must cause a refusal of denied.invalid:80.
void ExpectDenied(const TestSandbox& box, const std::string& opener) {
  Stream<rpc::WatchEvents> events = box.Open<rpc::WatchEvents>();
  ASSERT_TRUE(events.Read());
  const v1::RunResponse run =
      box.Run(Python("from urllib.request import *; " + opener + "(\"http://denied.invalid/\")"));
  ASSERT_THAT(run.stderr(), HasSubstr("403"));
  const v1::Event event = events.Read().value_or(v1::WatchEventsResponse()).event();
  EXPECT_EQ(event.type(), v1::EVENT_TYPE_EGRESS_REFUSED);
  EXPECT_EQ(event.refusal().host(), "denied.invalid");
  EXPECT_EQ(event.refusal().port(), 80);
}

TEST_P(ExecContract, AnIsolatedNetworkHasOnlyAWorkingLoopback) {
  REQUIRE_CAPABILITY(NETWORK_ISOLATION);
  SKIP_IF_MISSING(NeedInside("python3"));
  ASSERT_NO_FATAL_FAILURE(AssertIsolated(Create(), box()));
  EXPECT_EQ(box().Output(Python(R"(
import socket
server = socket.create_server(("127.0.0.1", 8080))
socket.create_connection(("localhost", 8080)).send(b"hello")
print(server.accept()[0].recv(5).decode()))")),
            "hello\n");
  if (local()) {
    EXPECT_EQ(box().Output("awk 'NR > 1 && $1 != \"lo\"' /proc/net/route"), "");
  }
}

TEST_P(ExecContract, DeniedEgressIsRefusedAndHasNoWayAround) {
  REQUIRE_CAPABILITY(EGRESS);
  SKIP_IF_MISSING(NeedInside("python3"));
  const TestSandbox guarded = Create(kNothingAllowed);
  ASSERT_NO_FATAL_FAILURE(AssertIsolated(guarded, box()));
  ExpectDenied(guarded, "urlopen");
}

TEST_P(ExecContract, EgressIsJudgedAlsoForAProgramThatIgnoresTheProxy) {
  REQUIRE_CAPABILITY(TRANSPARENT_EGRESS);
  SKIP_IF_MISSING(NeedInside("python3"));
  const TestSandbox guarded = Create(kNothingAllowed);
  ASSERT_NO_FATAL_FAILURE(AssertOwnLoopback(guarded, box()));
  ExpectDenied(guarded, "build_opener(ProxyHandler({})).open");
}

TEST_P(ExecContract, AllowedEgressGetsASecretThatTheSandboxNeverSees) {
  REQUIRE_CAPABILITY(EGRESS);
  REQUIRE_OWN_DAEMON();
  SKIP_IF_MISSING(NeedProgram("python3"));
  SKIP_IF_MISSING(NeedInside("curl"));
  const std::string secret = "made-up-" + unique();
  const TempDir folder;
  std::filesystem::permissions(folder.path(), std::filesystem::perms(0755));
  const TestCa ca(folder.path());
  const WebMock api({.identity = ca.IssueServer({"api.invalid"})});
  const WebMock other({.identity = ca.IssueServer({"other.invalid"})});
  ASSERT_OK(UseOwnDaemon({
      .config = absl::StrCat("[egress]\nextra_roots = '", ca.certificate_file().string(), "'\n",
                             "allow_private = ['api.invalid', 'other.invalid']\n",
                             "hosts = { 'api.invalid:443' = '", api.endpoint(),
                             "', 'other.invalid:443' = '", other.endpoint(), "' }\n",
                             "[secrets.key]\nenv = 'API_KEY'\nhosts = 'api.invalid'\n"),
      .environment = {{"API_KEY", secret}},
  }));
  const TestSandbox agent = Create("network { rules { hosts: 'api.invalid' } } secrets: 'key'");
  ASSERT_THAT(agent.Output("echo $https_proxy"), HasSubstr("127.0.0.1"));

  const std::string curl = "curl -sS --fail -H \"Authorization: Bearer $KEY\" ";
  ASSERT_THAT(agent.Output(curl + "https://api.invalid/"), HasSubstr("hello"));
  EXPECT_EQ(api.LastHeader("authorization"), "Bearer " + secret);
  if (Has(v1::CAPABILITY_TRANSPARENT_EGRESS)) {
    EXPECT_THAT(agent.Output(curl + "--noproxy '*' https://api.invalid/"), HasSubstr("hello"));
    EXPECT_EQ(api.Seen({{"headers/authorization", "Bearer " + secret}}).size(), 2);
  }
  EXPECT_THAT(agent.Run(curl + "https://other.invalid/").exec(), Not(Exited(0)));
  EXPECT_TRUE(other.SawNothing());
  EXPECT_THAT(agent.Run("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline").stdout(),
              testing::AllOf(HasSubstr("KEY=sandboxd-secret-key"), Not(HasSubstr(secret))));
  EXPECT_THAT(Must(client().Call<rpc::ReadAudit>("actions: 'egress.connect'")).records(),
              testing::Contains(HasSubstr("api.invalid")));
}

TEST_P(ExecContract, AServerInsideCanBeReached) {
  REQUIRE_CAPABILITY(PORTS);
  SKIP_IF_MISSING(NeedInside("python3"));
  const std::string port = "port: " + FirstLineOf(box(), Python(R"(
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read()[::-1]))"));
  ASSERT_OK(box().Call<rpc::WaitForPort>(port));
  const std::string sent = Noise(kMiB);
  Stream<rpc::ConnectPort> connection = box().Open<rpc::ConnectPort>(port);
  v1::ConnectPortRequest piece;
  for (size_t at = 0; at < sent.size(); at += piece.data().size()) {
    piece.set_data(sent.substr(at, 64 * kKiB));
    piece.set_finish(at + piece.data().size() == sent.size());
    ASSERT_TRUE(connection.Write(piece)) << connection.Finish();
  }
  std::string received;
  while (const auto response = connection.Read()) received += response->data();
  EXPECT_OK(connection.Finish());
  EXPECT_TRUE(received == std::string(sent.rbegin(), sent.rend()));
}

}  // namespace
}  // namespace sandboxd::test
