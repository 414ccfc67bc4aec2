// ConnectPort and WaitForPort, through the API, the C++ client and sandboxctl.

#include <csignal>
#include <string>
#include <thread>

#include "absl/strings/ascii.h"
#include "clients/cpp/ports.h"
#include "integration_tests/harness/callers.h"
#include "integration_tests/ports/port_fixture.h"

namespace sandboxd::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kEcho = "echo_server.py";

// One that has carried a byte each way.
Stream<rpc::ConnectPort> Connected(const TestSandbox& box, int port = 3000) {
  auto call = box.Open<rpc::ConnectPort>(absl::StrCat("data: 'x' port: ", port));
  EXPECT_EQ(call.Read().value().data(), "");
  EXPECT_EQ(call.Read().value().data(), "x");
  return call;
}

// All that the server says to `data` and its end.
absl::StatusOr<std::string> Ask(const TestSandbox& box, int port, const std::string& data) {
  auto call =
      box.Open<rpc::ConnectPort>(absl::StrCat("finish: true data: '", data, "' port: ", port));
  std::string answer;
  while (const auto response = call.Read()) answer += response->finished() ? "." : response->data();
  if (absl::Status status = call.Finish(); !status.ok()) return status;
  return answer;
}

absl::Status EndOf(Stream<rpc::ConnectPort>& call) {
  while (call.Read()) {
  }
  return call.Finish();
}

bool ServerNotes(const TestSandbox& box, const std::string& events) {
  return WaitUntil([&] { return box.Read("connections.log").value_or("") == events; });
}

class PortContract : public PortFixture, public testing::WithParamInterface<Mode> {};

INSTANTIATE_TEST_SUITE_P(, PortContract, testing::ValuesIn(AvailableModes()),
                         testing::PrintToStringParamName());

TEST_P(PortContract, ReachesAServerOnEitherLoopbackWithNoNetwork) {
  Start({.mode = GetParam()}, "required_capabilities: CAPABILITY_PORTS");
  int port = 3000;
  for (const char* address : {"127.0.0.1", "::1", "0.0.0.0", "::"}) {
    Serve(box(), kEcho, address, ++port);
    EXPECT_EQ(Must(Ask(box(), port, "hello ")), "hello bye.") << address;
  }
  EXPECT_THAT(Must(box().Call<rpc::ListPorts>()).listening_ports(),
              ElementsAre(3001, 3002, 3003, 3004));
  EXPECT_THAT(Ask(box(), 3000, ""), FailsWith("PORT_NOT_LISTENING", "3000"));
  EXPECT_THAT(Ask(TestSandbox::Create(client()), 3001, ""), FailsWith("PORT_NOT_LISTENING"));
}

TEST_P(PortContract, TheGuestsOwnListenersAreNoServers) {
  Start({.mode = GetParam()}, "network { mode: NETWORK_MODE_OPEN }");
  // The guest answers this by itself, and then listens on the made-up address.
  box().Output("getent hosts made-up.test");
  ASSERT_THAT(box().Output("cat /proc/net/tcp"), AllOf(HasSubstr(":EE98 "), HasSubstr(":01BB ")));
  EXPECT_THAT(Must(box().Call<rpc::ListPorts>()).listening_ports(), IsEmpty());
  for (const int port : {53, 80, 443, 61080}) {
    EXPECT_THAT(Ask(box(), port, ""), FailsWith("PORT_NOT_LISTENING")) << port;
    EXPECT_THAT(box().Call<rpc::WaitForPort>(absl::StrCat("timeout {} port: ", port)),
                FailsWith("PORT_NOT_LISTENING"));
  }
  Serve(box(), kEcho, "127.0.0.1", 80);
  Serve(box(), kEcho, "::1", 61080);
  EXPECT_EQ(Must(Ask(box(), 80, "")), "bye.");
  EXPECT_EQ(Must(Ask(box(), 61080, "")), "bye.");
}

using Connections = PortFixture;

TEST_F(Connections, BackendsWithoutTheCapabilityRefuse) {
  Start({.config = "[backends.host]\nenabled = true"});
  for (const std::string backend : {"host", "fake"}) {
    EXPECT_FALSE(Declares(DescribeBackend(client(), backend), v1::CAPABILITY_PORTS));
    const TestSandbox lacking = TestSandbox::Create(client(), "backend: '" + backend + "'");
    const StatusMatcher refused = FailsWith("CAPABILITY_MISSING", "PORTS");
    // The only port that this test may call on the host.
    const std::string own = ReserveTcpAddress();
    const std::string port = "port: " + own.substr(own.find(':') + 1);
    EXPECT_THAT(lacking.Call<rpc::ConnectPort>(port), refused);
    EXPECT_THAT(lacking.Call<rpc::WaitForPort>(port), refused);
    EXPECT_THAT(lacking.Call<rpc::ExposePort>(port), refused);
    EXPECT_THAT(lacking.Call<rpc::ListPorts>(), refused);
    EXPECT_THAT(lacking.Call<rpc::ClosePort>(port), refused);
  }
}

TEST_F(Connections, WaitingDisturbsNoServerAndNamesTheOthers) {
  Start();
  auto waiting = box().Open<rpc::WaitForPort>("port: 3000");
  Launch(box(), kEcho, "127.0.0.1", 3000);
  EXPECT_OK(waiting.Result());
  EXPECT_THAT(box().Call<rpc::WaitForPort>("port: 3001 timeout { nanos: 50000000 }"),
              FailsWith("PORT_NOT_LISTENING", "after 50ms; there are servers on 3000"));
  EXPECT_OK(Ask(box(), 3000, ""));
  EXPECT_TRUE(ServerNotes(box(), "accepted\nended\n"));
}

TEST_F(Connections, BadRequestsNameTheirField) {
  Start();
  Serve(box(), kEcho);
  const auto invalid = [](const char* text) { return FailsWith("INVALID_ARGUMENT", text); };
  EXPECT_THAT(box().Call<rpc::ConnectPort>(), invalid("port"));
  EXPECT_THAT(box().Call<rpc::ConnectPort>("port: 68536"), invalid("port"));
  EXPECT_THAT(client().Call<rpc::ConnectPort>("port: 3000"), invalid("sandbox_id"));
  EXPECT_THAT(box().Call<rpc::WaitForPort>("port: 1 timeout { seconds: 3601 }"),
              invalid("timeout"));
  EXPECT_THAT(box().Call<rpc::ExposePort>("port: 1 ttl {}"), invalid("ttl"));
  EXPECT_THAT(box().Call<rpc::ClosePort>(), invalid("preview_id"));
  EXPECT_THAT(box().Call<rpc::ListPorts>("page_token: 'x'"), invalid("page_token"));
  Stream<rpc::ConnectPort> call = Connected(box());
  call.Write(Proto<v1::ConnectPortRequest>("port: 3001").message);
  EXPECT_THAT(EndOf(call), invalid("first request"));
}

TEST_F(Connections, ACutNeverLooksLikeAnEnd) {
  Start();
  Serve(box(), kEcho);
  Connected(box()).Cancel();
  EXPECT_TRUE(ServerNotes(box(), "accepted\nreset\n"));
  EXPECT_THAT(Connected(box()).Finish(), FailsWith("INVALID_ARGUMENT", "finish"));
  EXPECT_TRUE(ServerNotes(box(), "accepted\nreset\naccepted\nreset\n"));
  Stream<rpc::ConnectPort> call = Connected(box());
  call.Write(Proto<v1::ConnectPortRequest>("data: 'reset'").message);
  EXPECT_FALSE(call.Read().has_value());
  EXPECT_THAT(call.Finish(), FailsWith("SANDBOX_UNREACHABLE", "reset"));
}

TEST_F(Connections, KeepTheLeaseAndEndWithTheSandboxOrTheToken) {
  Start({}, ShortLease("idle_timeout"));
  Serve(box(), kEcho);
  const auto token = Must(client().Call<rpc::CreateToken>("sandbox_id: 'box'"));
  Stream<rpc::ConnectPort> limited = Connected(box().Via(client().WithToken(token.text())));
  Stream<rpc::ConnectPort> call = Connected(box());
  EXPECT_OK(client().Call<rpc::RevokeToken>("token_id: '" + token.token().id() + "'"));
  EXPECT_THAT(EndOf(limited), FailsWith("UNAUTHENTICATED"));
  OutwaitAShortLease();
  OutwaitAShortLease();
  EXPECT_EQ(box().Get().state(), v1::SANDBOX_STATE_RUNNING);
  box().Delete();
  EXPECT_THAT(EndOf(call), FailsWith("SANDBOX_ENDED", "deleted"));
}

TEST_F(Connections, AreBoundedAndRecorded) {
  Start({.config = "[ports]\nconnections = 3\nconnections_per_sandbox = 2"});
  const TestSandbox other = TestSandbox::Create(client());
  Serve(box(), kEcho);
  Serve(other, kEcho);
  Stream<rpc::ConnectPort> first = Connected(box());
  const Stream<rpc::ConnectPort> second = Connected(box());
  EXPECT_THAT(Ask(box(), 3000, ""), FailsWith("LIMIT_REACHED", "ports.connections_per_sandbox"));
  const Stream<rpc::ConnectPort> third = Connected(other);
  EXPECT_THAT(Ask(other, 3000, ""), FailsWith("LIMIT_REACHED", "all sandboxes"));
  first.Write(Proto<v1::ConnectPortRequest>("finish: true").message);
  EXPECT_OK(EndOf(first));
  EXPECT_OK(Ask(box(), 3000, ""));
  EXPECT_TRUE(
      AwaitRecord("port.connect", AllOf(HasSubstr(id_), HasSubstr(R"("outcome":"denied")"))));
  EXPECT_TRUE(AwaitRecord(
      "port.connect",
      AllOf(HasSubstr(R"("outcome":"ok")"), HasSubstr(R"("bytes_sent":1,"bytes_received":4)"))));
}

TEST_F(Connections, TheOperatorCanSwitchThemOff) {
  Start({.config = "[ports]\nenabled = false"});
  EXPECT_THAT(Ask(box(), 3000, ""), FailsWith("NOT_CONFIGURED", "ports.enabled"));
  EXPECT_THAT(box().Call<rpc::ExposePort>("port: 3000"),
              FailsWith("NOT_CONFIGURED", "ports.enabled"));
}

TEST_F(Connections, TheClientWritesWhileItReads) {
  Start();
  Serve(box(), kEcho);
  const auto connected =
      client::Client::Connect({.address = daemon_->address(), .credentials = {}});
  ASSERT_OK(connected);
  absl::StatusOr<client::PortConnection> server = client::Ports(*connected, "box").Connect(3000);
  ASSERT_OK(server);
  const std::string sent = Sequence(3'000'000);
  const std::jthread writer([&] {
    EXPECT_OK(server->Write(sent));
    EXPECT_OK(server->CloseWrite());
  });
  std::string received;
  for (std::string piece; !(piece = Must(server->Read())).empty();) received += piece;
  EXPECT_TRUE(received == sent + "bye") << received.size();
  EXPECT_OK(server->Finish());
}

using Forward = PortFixture;

TEST_F(Forward, CarriesConnectionsAcrossRestartsUntilTheSandboxEnds) {
  Start();
  Subprocess forward(Script("exec sandboxctl forward box 0:3000"));
  ASSERT_TRUE(Prints(forward, "\n"));
  const std::string address(absl::StripAsciiWhitespace(forward.out()));
  ASSERT_THAT(address, testing::StartsWith("127.0.0.1:"));
  const std::string curl = "curl -sS -H 'Host: localhost:3000' http://" + address;
  EXPECT_NE(Sh(curl).exit_code, 0);
  EXPECT_TRUE(Warns(forward, "nothing in the sandbox listens on port 3000"));

  Serve(box(), "dev_server.py");
  EXPECT_THAT(Sh(curl + "/a"), Gives(0, "localhost:3000 /a\n"));
  EXPECT_THAT(Sh("head -c 20000000 /dev/urandom >big; " + curl + " --data-binary @big | cmp - big"),
              Gives(0, ""));
  EXPECT_THAT(Sh("for i in $(seq 20); do " + curl + " & done | wc -l"), Gives(0, "20\n"));
  daemon_->Kill();
  ASSERT_OK(daemon_->Start());
  EXPECT_THAT(Sh(curl + "/b"), Gives(0, "localhost:3000 /b\n"));

  Subprocess streaming(Script("exec " + curl + "/events -N"));
  ASSERT_TRUE(Prints(streaming, "first\n"));
  box().Delete();
  EXPECT_NE(streaming.Wait(), 0);
  EXPECT_EQ(forward.Wait(), 125);
  EXPECT_THAT(forward.err(), HasSubstr("has ended"));
}

TEST_F(Forward, PassesOnAHalfCloseAndResetsWhenInterrupted) {
  Start();
  Serve(box(), kEcho);
  const std::string address = ReserveTcpAddress();
  const std::string port = address.substr(address.find(':') + 1);
  Subprocess forward(Script("exec sandboxctl forward box " + port + ":3000"));
  ASSERT_TRUE(Prints(forward, address));
  EXPECT_THAT(Sh("sandboxctl forward box " + port), Gives(125, "", "LOCAL:PORT"));
  const std::string python =
      "exec python3 -uc \"import socket; s = socket.create_connection(('127.0.0.1', " + port +
      ")); s.sendall(b'hi '); ";
  EXPECT_THAT(Sh(python + "s.shutdown(1); print(s.makefile().read())\""), Gives(0, "hi bye\n"));

  Subprocess open(Script(python + "print(s.recv(9)); s.recv(9)\""));
  ASSERT_TRUE(Prints(open, "hi"));
  forward.Signal(SIGTERM);
  EXPECT_TRUE(Warns(open, "ConnectionResetError"));
  EXPECT_TRUE(ServerNotes(box(), "accepted\nended\naccepted\nreset\n"));
}

TEST_F(Forward, SaysWhatIsWrong) {
  Start();
  EXPECT_THAT(Sh("sandboxctl forward box 0"), Gives(125, "", "not a port"));
  EXPECT_THAT(Sh("sandboxctl forward box 1:2:3"), Gives(125, "", "not a port"));
  EXPECT_THAT(Sh("sandboxctl forward nobody 0:80"), Gives(125, "", "no sandbox"));
  EXPECT_THAT(Sh("sandboxctl forward $(sandboxctl create --backend fake) 0:80"),
              Gives(125, "", "PORTS"));
  EXPECT_THAT(Sh("sandboxctl port wait box 3000 --timeout 10ms"), Gives(125, "", "port 3000"));
}

}  // namespace
}  // namespace sandboxd::test
