// Front ends, opaque tunnels, approvals, changes of policy and bounds.

#include <chrono>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/egress/proxy_fixture.h"
#include "daemon/egress/refusal_events.h"
#include "daemon/egress/tls/client_hello.h"

namespace sandboxd {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class GatewayTest : public ProxyTest {
 protected:
  static void ExpectCarried(BufferedStream& client, BufferedStream& server) {
    Send(server, "greeting");
    EXPECT_EQ(ReceiveThrough(client, "greeting"), "greeting");
    Send(client, "reply");
    EXPECT_EQ(ReceiveThrough(server, "reply"), "reply");
  }

  std::string HelloFor(std::string host) {
    TlsConnector connector("");
    auto [near, far] = MakeMemoryConnection();
    TaskGroup connecting;
    connecting.Spawn(Drop(connector.Connect(std::move(near), std::move(host))));
    return *Await(far->Read());
  }

  static NetworkPolicy Asking() {
    return Rules({{.effect = Effect::kAsk, .name = "careful", .hosts = {"api.test"}}});
  }

 private:
  static Task<> Drop(Task<absl::StatusOr<std::unique_ptr<ByteStream>>> task) {
    (co_await task).IgnoreError();
  }
};

TEST_F(GatewayTest, WithoutEgressNothingIsMadeOrCalled) {
  Apply({});
  EXPECT_EQ(network_.calls, 0);
  EXPECT_FALSE(std::filesystem::exists(state_ / "egress-ca.pem"));
}

TEST_F(GatewayTest, TheSandboxGetsPortsAndRootsButNoKey) {
  Apply(Allowing({"api.test:22"}));
  EXPECT_THAT(network_.setup->ports, testing::ElementsAre(22, 80, 443));
  EXPECT_THAT(network_.setup->trusted_roots,
              AllOf(HasSubstr(settings_.extra_roots), Not(settings_.extra_roots),
                    Not(HasSubstr("PRIVATE"))));
}

TEST_F(GatewayTest, ATunnelCarriesAServerThatSpeaksFirstAndIsRecorded) {
  Apply(Rules({{.name = "ssh", .hosts = {"api.test:22"}}}));
  const Peer client = Call("API.test.", 22);
  const Peer server = AcceptServer();
  ExpectCarried(*client, *server);
  ASSERT_THAT(Await(client->CloseWrite()), IsOk());
  EXPECT_EQ(ReceiveAll(*server), "<end>");
  Send(*server, "bye");
  ASSERT_THAT(Await(server->CloseWrite()), IsOk());
  EXPECT_EQ(ReceiveAll(*client), "bye<end>");
  AwaitThat([&] { return absl::StrContains(audit_.lines, ".result"); });
  EXPECT_EQ(audit_.lines,
            "egress.connect allowed host=api.test port=22 address=127.0.0.1 "
            "rule=the sandbox's rule \"ssh\"\n"
            "egress.connect.result ok of=1 address=127.0.0.1 bytes_sent=5 bytes_received=11\n");
}

TEST_F(GatewayTest, ACutIsPassedOnAsACut) {
  Apply(Allowing({"api.test"}));
  const Peer client = Connect("api.test:443");
  AcceptServer().reset();
  EXPECT_EQ(ReceiveAll(*client), "<reset>");
}

TEST_F(GatewayTest, SocksTakesNamesAndMadeUpAddresses) {
  Apply(Allowing({"api.test"}));
  network_.names["127.9.0.1"] = "api.test";
  for (const std::string& address : {"\3\10api.test"s, "\1\x7f\11\0\1"s}) {
    const Peer client = CallProxy("\5\2\2\0\5\1\0"s + address + "\1\xbb");
    EXPECT_EQ(ReceiveThrough(*client, "\1\0\0\0\0\0\0"s), "\5\0\5\0\0\1\0\0\0\0\0\0"s);
    ExpectCarried(*client, *AcceptServer());
  }
  EXPECT_THAT(ReceiveAll(*CallProxy("\5\1\0\5\2\0\1\0\0\0\0\0\1"s)), StartsWith("\5\0\5\7"s));
}

TEST_F(GatewayTest, ARefusalIsSaidInTheClientsProtocol) {
  Apply(Rules({{.effect = Effect::kDeny, .name = "never", .hosts = {"api.test"}}}));
  const std::string why = "sandboxd refused api.test:443: denied by the sandbox's rule \"never\"";
  const auto is_403 = AllOf(StartsWith("HTTP/1.1 403 " + why), EndsWith(why + "\n<end>"));
  EXPECT_THAT(ReceiveAll(*CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n")), is_403);
  EXPECT_THAT(ReceiveAll(*CallProxy("GET https://api.test/ HTTP/1.0\r\n\r\n")), is_403);
  EXPECT_THAT(ReceiveAll(*Call("api.test", 443, "GET / HTTP/1.0\r\n\r\n")), is_403);
  EXPECT_THAT(ReceiveAll(*CallProxy("\5\1\0\5\1\0\3\10api.test\1\xbb"s)), StartsWith("\5\0\5\2"s));
  EXPECT_EQ(ReceiveAll(*Call("api.test", 443, HelloFor("api.test"))),
            absl::StrCat(kTlsAccessDenied, "<end>"));
  EXPECT_EQ(ReceiveAll(*Call("api.test", 443)), "<reset>");
  EXPECT_FALSE(WasDialed());
  ASSERT_EQ(refusals_.size(), 6);
  EXPECT_THAT(refusals_.back().rule, HasSubstr("never"));
  EXPECT_THAT(audit_.lines, StartsWith("egress.connect denied host=api.test port=443 rule="));
}

TEST_F(GatewayTest, AnAllowedNameIsStillCheckedByItsAddress) {
  Apply(Allowing({"hidden.test"}));
  EXPECT_THAT(ReceiveAll(*CallProxy("CONNECT hidden.test:443 HTTP/1.1\r\n\r\n")),
              AllOf(StartsWith("HTTP/1.1 403"), HasSubstr("loopback")));
  EXPECT_FALSE(WasDialed());
}

TEST_F(GatewayTest, WhatTheGuestSaysIsNotTrusted) {
  Apply(Allowing({"api.test"}));
  EXPECT_THAT(ReceiveAll(*Call("api.test\r\nX: y", 80, "GET / HTTP/1.0\r\n\r\n")),
              AllOf(StartsWith("HTTP/1.1 400"), Not(HasSubstr("\nX: y"))));
  EXPECT_THAT(ReceiveAll(*CallProxy("CONNECT api.test HTTP/1.1\r\n\r\n")), HasSubstr(" 400 "));
  EXPECT_THAT(ReceiveAll(*CallProxy("GET / HTTP/1.0\r\n\r\n")), HasSubstr("whole URL"));
  EXPECT_FALSE(WasDialed());
}

TEST_F(GatewayTest, ATunnelsHelloMustNameItsDestination) {
  Apply(Allowing({"api.test", "other.test"}));
  const std::string hello = HelloFor("api.test");
  const Peer honest = Call("api.test", 443, hello);
  EXPECT_EQ(ReceiveThrough(*AcceptServer(), hello), hello);

  const Peer client = Connect("other.test:443");
  const Peer server = AcceptServer();
  Send(*client, hello.substr(0, 1));
  Send(*client, hello.substr(1));
  EXPECT_EQ(ReceiveAll(*client), absl::StrCat(kTlsAccessDenied, "<end>"));
  ASSERT_THAT(Await(client->CloseWrite()), IsOk());
  EXPECT_EQ(ReceiveAll(*server), "<reset>");
  EXPECT_THAT(audit_.lines, HasSubstr("names another host, \"api.test\""));
}

TEST_F(GatewayTest, ATunnelsFirstRequestMustNameItsDestination) {
  Apply(Allowing({"api.test"}));
  for (const char* const rest : {"/ HTTP/1.1\r\nHost: other.test\r\n\r\n",
                                 "http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
                                 "/ HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n",
                                 "/ HTTP/1.1\nHost: other.test\n\n"}) {
    const Peer client = Call("api.test", 80, "\r\nGET ");
    const Peer server = AcceptServer();
    ReceiveThrough(*server, "GET ");
    Send(*client, rest);
    EXPECT_THAT(ReceiveAll(*client), StartsWith("HTTP/1.1 40")) << rest;
    ASSERT_THAT(Await(client->CloseWrite()), IsOk());
    EXPECT_EQ(ReceiveAll(*server), "<reset>") << rest;
  }
  for (const std::string bytes : {"GET / HTTP/1.1\r\nhost:API.test\r\n\r\n", "SET a b\r\n"}) {
    const Peer client = Call("api.test", 80, bytes);
    EXPECT_EQ(ReceiveThrough(*AcceptServer(), bytes), bytes);
  }
}

TEST_F(GatewayTest, NothingIsDialedThatCannotBeRecorded) {
  Apply(Allowing({"api.test"}));
  audit_.failing_action = "egress.connect";
  EXPECT_THAT(ReceiveAll(*CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n")),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("audit"), Not(HasSubstr("/private"))));
  EXPECT_FALSE(WasDialed());
}

TEST_F(GatewayTest, AnAskHoldsTheConnectionUntilItIsAnswered) {
  Apply(Asking());
  const Peer client = Call("api.test", 443, "early");
  const Question question = approver_.AwaitQuestion();
  EXPECT_EQ(question.summary, "connect to api.test:443");
  EXPECT_EQ(question.requester, "sandbox:sb-1");
  EXPECT_TRUE(question.shared);
  EXPECT_FALSE(WasDialed());
  approver_.AwaitQuestion(absl::OkStatus());
  const Peer server = AcceptServer();
  EXPECT_EQ(ReceiveThrough(*server, "early"), "early");
  Apply(Asking());
  ExpectCarried(*client, *server);

  const Peer second = CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n");
  approver_.AwaitQuestion(Error(Reason::kApprovalDenied, "not\r\ntoday"));
  EXPECT_THAT(ReceiveHead(*second), AllOf(StartsWith("HTTP/1.1 403"), Not(HasSubstr("\ntoday"))));
}

TEST_F(GatewayTest, TheCreatorCannotAnswerWhatTheOperatorAsks) {
  settings_.otherwise = Effect::kAsk;
  Apply(Allowing({"api.test"}));
  const Peer client = Call("api.test", 443);
  const Question question = approver_.AwaitQuestion();
  EXPECT_EQ(question.requester, "token:ci");
  EXPECT_EQ(question.accountable, "uid:7");
}

TEST_F(GatewayTest, AnAnswerCoversOnlyTheAddressesThatWereAskedAbout) {
  std::vector<Endpoint>& endpoints = settings_.hosts[{.host = *Host::Parse("api.test")}];
  endpoints.push_back({.address = *IpAddress::Parse("127.0.0.2"), .port = endpoints[0].port});
  const auto rules = [](Effect first, Effect second) {
    return Rules({{.effect = Effect::kAllow, .hosts = {"api.test"}},
                  {.effect = first, .hosts = {"127.0.0.1/32"}},
                  {.effect = second, .hosts = {"127.0.0.2/32"}}});
  };
  Apply(rules(Effect::kDeny, Effect::kAsk));
  const Peer client = Call("api.test", 443);
  EXPECT_THAT(approver_.AwaitQuestion().summary, testing::EndsWith(" at 127.0.0.2"));
  Apply(rules(Effect::kAsk, Effect::kDeny));
  approver_.AwaitQuestion(absl::OkStatus());
  AwaitThat([&] {
    return WasDialed() || (!approver_.pending.empty() && !approver_.pending.front().answer);
  });
  ASSERT_FALSE(WasDialed());
  EXPECT_THAT(approver_.AwaitQuestion().summary, testing::EndsWith(" at 127.0.0.1"));
}

TEST_F(GatewayTest, AQuestionGoesWithItsClientOrItsRule) {
  Apply(Asking());
  Peer client = Call("api.test", 443);
  approver_.AwaitQuestion();
  client.reset();
  AwaitThat([&] { return approver_.pending.empty(); });

  client = CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n");
  approver_.AwaitQuestion();
  Apply(Rules({}));
  EXPECT_THAT(ReceiveHead(*client), StartsWith("HTTP/1.1 403"));
  EXPECT_TRUE(approver_.pending.empty());
  EXPECT_FALSE(WasDialed());

  Apply(Asking());
  client = Call("api.test", 443);
  approver_.AwaitQuestion();
  Apply(Allowing({"api.test"}));
  ExpectCarried(*client, *AcceptServer());
  EXPECT_TRUE(approver_.pending.empty());
}

TEST_F(GatewayTest, TighteningClosesWhatItWouldNotAllowAndNothingElse) {
  const EgressRule other = {.hosts = {"other.test"}};
  Apply(Rules({other}));
  const Peer kept_client = Connect("other.test:443");
  const Peer kept_server = AcceptServer();
  for (const NetworkPolicy& tighter :
       {Rules({other}), Rules({other, {.effect = Effect::kAsk, .hosts = {"api.test"}}}),
        Rules({other, {.hosts = {"api.test"}, .methods = {"GET"}}})}) {
    Apply(Allowing({"api.test", "other.test"}));
    const Peer client = Connect("api.test:443");
    const Peer server = AcceptServer();
    Apply(tighter);
    EXPECT_EQ(ReceiveAll(*client), "<reset>");
    EXPECT_EQ(ReceiveAll(*server), "<reset>");
  }
  EXPECT_EQ(refusals_.size(), 3);
  ExpectCarried(*kept_client, *kept_server);
  Apply(Rules({other, {.effect = Effect::kDeny, .hosts = {"127.0.0.0/8"}}}));
  EXPECT_EQ(ReceiveAll(*kept_client), "<reset>");
}

TEST_F(GatewayTest, ModeNoneAndDestructionCloseEverything) {
  Apply(Allowing({"api.test"}));
  const Peer first = Connect("api.test:443");
  Apply({});
  EXPECT_EQ(ReceiveAll(*first), "<reset>");
  EXPECT_FALSE(network_.setup);
  Apply(Allowing({"api.test"}));
  const Peer second = Connect("api.test:443");
  gateway_.reset();
  EXPECT_EQ(ReceiveAll(*second), "<reset>");
}

TEST_F(GatewayTest, APolicyThatNoLongerCompilesAllowsNothing) {
  EXPECT_THAT(TryToApply(Rules({{.hosts = {"api.test"}, .presets = {"gone"}}})),
              FailsSaying("gone"));
  EXPECT_THAT(ReceiveAll(*CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n")), HasSubstr(" 403 "));
}

TEST_F(GatewayTest, ItKeepsTryingWhileTheSandboxIsUnreachable) {
  network_.failing_opens = 2;
  network_.arrivals.emplace_back(Error(Reason::kSandboxUnreachable, "away"));
  EXPECT_THAT(TryToApply(Allowing({"api.test"})), FailsWith(Reason::kSandboxUnreachable, "away"));
  const Peer client = Connect("api.test:443");
  ExpectCarried(*client, *AcceptServer());
}

TEST_F(GatewayTest, ConnectionsAreBoundedForOneSandbox) {
  settings_.connections_per_sandbox = 1;
  Apply(Allowing({"api.test"}));
  Peer client = Connect("api.test:443");
  const Peer server = AcceptServer();
  EXPECT_THAT(ReceiveHead(*CallProxy("CONNECT api.test:443 HTTP/1.1\r\n\r\n")),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("egress.connections_per_sandbox")));
  client.reset();
  EXPECT_EQ(ReceiveAll(*server), "<reset>");
  Connect("api.test:443");
}

TEST_F(GatewayTest, ConnectionsAreBoundedInAllEvenIfTheySayNothing) {
  settings_.connections = 1;
  Apply(Allowing({"api.test"}));
  std::vector<Peer> silent(1 + 32);
  for (Peer& client : silent) client = CallProxy("");
  EXPECT_EQ(ReceiveAll(*CallProxy("")), "<reset>");
  EXPECT_EQ(refusals_.at(0).rule, "egress.connections");
  Send(*silent.back(), "CONNECT api.test:443 HTTP/1.1\r\n\r\n");
  EXPECT_THAT(ReceiveHead(*silent.back()), StartsWith("HTTP/1.1 503"));
}

TEST_F(GatewayTest, AnIdleConnectionIsClosed) {
  settings_.idle_timeout = std::chrono::milliseconds(50);
  Apply(Allowing({"api.test"}));
  EXPECT_EQ(ReceiveAll(*Call("api.test", 443)), "<reset>");
}

TEST_F(GatewayTest, AFloodOfRefusalsMakesFewEventsThatAddUp) {
  RefusalEvents events(
      [&](EgressRefusal refusal, const std::string& /*message*/) {
        refusals_.push_back(std::move(refusal));
      },
      std::chrono::milliseconds(1));
  for (uint16_t port = 1; port <= 1000; ++port) events.Add({.port = port}, "");
  EXPECT_EQ(refusals_.size(), RefusalEvents::kBurst);
  AwaitThat([&] { return refusals_.back().port == 1000; });
  EXPECT_EQ(refusals_.size() + refusals_.back().skipped, 1000);
}

}  // namespace
}  // namespace sandboxd
