#include "daemon/egress/dial/dialer.h"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/synchronization/notification.h"
#include "daemon/egress/dial/resolver.h"
#include "daemon/egress/dial/test_server.h"
#include "daemon/egress/rules/test_settings.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using testing::Not;

// Stands in for DNS. Every address in it is this host's loopback.
struct Names {
  absl::StatusOr<Addresses> LookUp(const std::string& name) {
    ++lookups;
    if (name == "slow.test") released.WaitForNotification();
    if (name == "unknown.test") return absl::NotFoundError("no such host");
    const auto address = [](std::string_view text) { return *IpAddress::Parse(text); };
    if (name == "many.test")
      return Addresses{address("127.0.0.2"), address("127.0.0.1"), address("::1")};
    if (name == "crowd.test") {
      Addresses crowd;
      for (int i = 1; i <= 65; ++i) crowd.push_back(address(absl::StrCat("127.0.1.", i)));
      return crowd;
    }
    return Addresses{address("127.0.0.1")};
  }

  std::atomic<int> lookups = 0;
  absl::Notification released;
};

class DialerTest : public testing::Test {
 public:
  DialerTest() { server.Listen(); }
  ~DialerTest() override {
    if (!names->released.HasBeenNotified()) names->released.Notify();
  }

  // `egress` is the text of that table.
  void Start(std::string_view egress, std::string_view allow_private = "'127.0.0.1:*'") {
    const auto settings =
        SettingsOf(absl::StrCat("[egress]\nallow_private = ", allow_private, "\n", egress));
    const NetworkPolicy policy = {NetworkMode::kAllowlist,
                                  {{.hosts = {"*.test:*", "localhost:*", "127.0.0.1:*"}}}};
    rules = RuleSet::Compile(settings, {}, policy).value();
    dialer = std::make_unique<Dialer>(
        settings, std::make_unique<Resolver>(
                      [names = names](const std::string& name) { return names->LookUp(name); }));
  }

  // With `server` as the upstream proxy.
  void StartWithUpstream(std::string_view egress) {
    Start(absl::StrCat("upstream_proxy = 'http://proxy.test:", server.port(), "'\n", egress));
  }

  Task<absl::StatusOr<Dialed>> Dial(std::string to, std::string sandbox = "box") const {
    CO_ASSIGN_OR_RETURN(Route route, co_await dialer->Resolve(std::move(sandbox), To(to)));
    co_return co_await dialer->Connect(rules.CheckRoute(std::move(route)));
  }

  // Plays the upstream proxy for one connection.
  Task<> Answer(std::string reply, size_t piece = std::string::npos) {
    served = co_await server.Accept();
    request.clear();
    while (!request.ends_with("\r\n\r\n")) request += (co_await served->Read()).value();
    for (; !reply.empty(); reply.erase(0, piece)) {
      if (!(co_await served->Write(reply.substr(0, piece))).ok()) co_return;
      co_await Yield();
    }
    (co_await served->CloseWrite()).IgnoreError();
  }

  absl::StatusOr<Dialed> DialUpstream(std::string to,
                                      std::string reply = "HTTP/1.1 200 OK\r\n\r\n") {
    TaskGroup proxy;
    proxy.Spawn(Answer(std::move(reply)));
    return Await(Dial(std::move(to)));
  }

  std::string At(std::string_view host) const { return absl::StrCat(host, ":", server.port()); }

  const std::shared_ptr<Names> names = std::make_shared<Names>();
  TestServer server;
  RuleSet rules;
  std::unique_ptr<Dialer> dialer;
  std::unique_ptr<ByteStream> served;
  std::string request;
};

TEST_F(DialerTest, LooksANameUpOnceAndConnectsOnlyToWhatWasChecked) {
  Start("");
  const Route route = Await(dialer->Resolve("box", To(At("many.test")))).value();
  ASSERT_EQ(route.endpoints.size(), 3);
  EXPECT_EQ(route.endpoints[1].address.ToString(), "::1");
  const Dialed dialed = Await(dialer->Connect(rules.CheckRoute(route))).value();
  EXPECT_EQ(dialed.route.destination, To(At("many.test")));
  ASSERT_EQ(dialed.route.endpoints.size(), 1);
  EXPECT_EQ(dialed.route.endpoints[0].AsDestination(), To(server.authority()));
  EXPECT_EQ(names->lookups, 1);
  ASSERT_THAT(Await(dialed.stream->Write("hello")), IsOk());
  served = Await(server.Accept());
  EXPECT_EQ(Await(served->Read()).value(), "hello");
}

TEST_F(DialerTest, DoesNotConnectToARefusedAddress) {
  Start("hosts.'static.test' = '127.0.0.1'", "'127.0.0.2:*'");
  for (const std::string_view host : {"a.test", "static.test", "localhost", "127.0.0.1"}) {
    EXPECT_THAT(Await(Dial(At(host))), FailsWith(Reason::kPolicyDenied, "loopback")) << host;
  }
  // Only the address that is refused has a server.
  EXPECT_THAT(Await(Dial(At("many.test"))), FailsSaying("Connection refused"));
  EXPECT_FALSE(server.TryAccept().valid());
}

TEST_F(DialerTest, StaticEntriesAddressesAndLocalhostTakeNoLookup) {
  Start(
      absl::StrCat("hosts = {'a.test' = '127.0.0.1', 'a.test:443' = '", server.authority(), "'}"));
  for (const std::string& to :
       {At("A.test"), std::string("a.test:443"), At("localhost"), At("127.0.0.1")}) {
    EXPECT_THAT(Await(Dial(to)), IsOk()) << to;
  }
  EXPECT_EQ(names->lookups, 0);
}

TEST_F(DialerTest, GoesOnToTheNextAddressAfterARefusalOrASilence) {
  const TestServer closed;
  TestServer silent;
  silent.Listen(0);
  const auto fills_the_backlog = Await(ConnectTcp(silent.endpoint())).value();
  Start(absl::StrCat("connect_timeout = '1m'\nhosts.'a.test:443' = ['", silent.authority(), "', '",
                     closed.authority(), "', '", server.authority(), "']"));
  EXPECT_EQ(Await(Dial("a.test")).value().route.endpoints.at(0).port, server.port());

  Start("connect_timeout = '50ms'");
  EXPECT_THAT(Await(Dial(silent.authority())),
              FailsSaying("connect to " + silent.authority() + ": no answer in 50ms"));
}

TEST_F(DialerTest, ChecksAndTriesOnlyTheFirstAddresses) {
  Start("");
  EXPECT_EQ(Await(dialer->Resolve("box", To("crowd.test"))).value().endpoints.size(), 64);

  const std::array<TestServer, 8> closed;
  const auto dial_behind = [&](size_t refusals) {
    std::string first;
    for (size_t i = 0; i < refusals; ++i) absl::StrAppend(&first, "'", closed[i].authority(), "',");
    Start(absl::StrCat("hosts.'a.test:443' = [", first, "'", server.authority(), "']"));
    return Await(Dial("a.test"));
  };
  EXPECT_THAT(dial_behind(7), IsOk());
  EXPECT_THAT(dial_behind(8), FailsSaying("Connection refused"));
}

TEST_F(DialerTest, SaysWhyALookupFailed) {
  Start("");
  const absl::Status unknown = Await(Dial("unknown.test")).status();
  EXPECT_EQ(unknown, absl::NotFoundError("look up unknown.test: no such host"));
  Start("connect_timeout = '50ms'");
  EXPECT_EQ(Await(Dial("slow.test")).status(),
            absl::DeadlineExceededError("look up slow.test: no answer in 50ms"));
  // The lookup still blocks its thread, and this does not wait for it.
  dialer.reset();
}

TEST_F(DialerTest, OneSandboxCannotTakeAllLookupsNotEvenByGivingUp) {
  Start("connect_timeout = '1m'");
  constexpr auto kAsk = [](Dialer& dialer) -> Task<> {
    (co_await dialer.Resolve("greedy", To("slow.test"))).IgnoreError();
  };
  for (int i = 0; i < 2 * Resolver::kThreads; ++i) TaskGroup().Spawn(kAsk(*dialer));
  TaskGroup waiting;
  waiting.Spawn(kAsk(*dialer));
  EXPECT_THAT(Await(Dial(At("a.test"), "other")), IsOk());
  EXPECT_LE(names->lookups, Resolver::kThreadsPerAsker + 1);
  names->released.Notify();
  Await(waiting.Join());
  EXPECT_THAT(Await(Dial(At("a.test"), "greedy")), IsOk());
}

TEST_F(DialerTest, ALookupWaitsOnceAllThreadsAreTaken) {
  Start("connect_timeout = '1m'");
  constexpr auto kAsk = [](Dialer& dialer, int number, std::string name) -> Task<> {
    const std::string sandbox = absl::StrCat("box", number / Resolver::kThreadsPerAsker);
    EXPECT_THAT(co_await dialer.Resolve(sandbox, To(name)), IsOk());
  };
  constexpr auto kAwaitBegun = [](const Names& names, int count) -> Task<> {
    while (names.lookups < count) co_await Sleep(std::chrono::milliseconds(1));
  };
  TaskGroup asking;
  for (int i = 0; i < Resolver::kThreads; ++i) asking.Spawn(kAsk(*dialer, i, "slow.test"));
  Await(kAwaitBegun(*names, Resolver::kThreads));
  asking.Spawn(kAsk(*dialer, Resolver::kThreads, "a.test"));
  Await(WithTimeout(std::chrono::milliseconds(50), kAwaitBegun(*names, Resolver::kThreads + 1)));
  EXPECT_EQ(names->lookups, Resolver::kThreads);
  names->released.Notify();
  Await(asking.Join());
  EXPECT_EQ(names->lookups, Resolver::kThreads + 1);
}

TEST_F(DialerTest, TunnelsThroughTheUpstreamProxy) {
  StartWithUpstream("upstream_lookup = 'proxy'");
  for (const size_t piece : {std::string::npos, size_t{1}}) {
    TaskGroup proxy;
    proxy.Spawn(
        Answer("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 Connection established\r\n"
               "Content-Length: 4\r\n\r\nSSH-2.0-server",
               piece));
    const Dialed dialed = Await(Dial("A.test:22")).value();
    EXPECT_EQ(request, "CONNECT a.test:22 HTTP/1.1\r\nHost: a.test:22\r\n\r\n");
    EXPECT_EQ(Await(ReadToEnd(*dialed.stream)).value(), "SSH-2.0-server");
    ASSERT_THAT(Await(dialed.stream->Write("SSH-2.0-client")), IsOk());
    ASSERT_THAT(Await(dialed.stream->CloseWrite()), IsOk());
    EXPECT_EQ(Await(ReadToEnd(*served)).value(), "SSH-2.0-client");
  }
  EXPECT_EQ(names->lookups, 2) << "only the proxy's own name";
}

TEST_F(DialerTest, TheUpstreamProxyGetsTheNameOnlyAfterItsAddressesPassed) {
  StartWithUpstream("hosts.'static.test:443' = '127.0.0.1:8443'");
  EXPECT_THAT(Await(Dial("many.test")), FailsWith(Reason::kPolicyDenied, "loopback"));
  EXPECT_FALSE(server.TryAccept().valid());
  for (const auto& [to, target] : {std::pair("a.test", "a.test:443"),
                                   {"unknown.test", "unknown.test:443"},
                                   {"static.test", "127.0.0.1:8443"}}) {
    EXPECT_THAT(DialUpstream(to), IsOk());
    EXPECT_THAT(request, testing::StartsWith(absl::StrCat("CONNECT ", target, " ")));
  }
  StartWithUpstream("connect_timeout = '50ms'");
  EXPECT_THAT(Await(Dial("slow.test")), FailsSaying("egress.upstream_lookup"));
}

TEST_F(DialerTest, TheUpstreamProxyCanBeGivenOnlyCheckedAddresses) {
  StartWithUpstream("upstream_lookup = 'daemon'");
  EXPECT_THAT(DialUpstream("many.test"), IsOk());
  EXPECT_THAT(request, testing::StartsWith("CONNECT 127.0.0.1:443 "));
  EXPECT_THAT(Await(Dial("unknown.test")), FailsSaying("no such host"));
}

TEST_F(DialerTest, BypassedHostsGoDirect) {
  const TestServer closed;
  Start(absl::StrCat("upstream_proxy = '", closed.authority(), "'\nupstream_bypass = 'a.test'"));
  EXPECT_THAT(Await(Dial(At("a.test"))), IsOk());
  EXPECT_THAT(Await(Dial(At("b.test"))),
              FailsSaying("through the upstream proxy: Connection refused"));
}

TEST_F(DialerTest, SendsCredentialsToTheUpstreamProxyAndShowsThemInNoError) {
  constexpr std::string_view kEncoded = "dXNlcjptYWRlLXVw";
  const ScratchDirectory folder;
  const std::string file = folder.Write("credentials", "\xEF\xBB\xBFuser:made-up\r\n");
  setenv("SANDBOXD_TEST_PROXY", "user:made-up", 1);
  for (const std::string& key : {"upstream_credentials_file = '" + file + "'",
                                 std::string("upstream_credentials_env = 'SANDBOXD_TEST_PROXY'")}) {
    StartWithUpstream(key);
    const auto refused = DialUpstream(
        "a.test", absl::StrCat("HTTP/1.1 407 ", kEncoded, "\r\nX: ", kEncoded, "\r\n\r\n"));
    EXPECT_THAT(request, testing::HasSubstr(
                             absl::StrCat("\r\nProxy-Authorization: Basic ", kEncoded, "\r\n")));
    EXPECT_THAT(refused, FailsSaying("407; it does not take the daemon's"));
    EXPECT_THAT(refused, Not(FailsSaying(kEncoded)));
  }
}

TEST_F(DialerTest, BoundsAndChecksTheReplyOfTheUpstreamProxy) {
  StartWithUpstream("");
  const auto head_of = [](size_t bytes) {
    std::string head = "HTTP/1.1 200 OK\r\nX: ";
    head.resize(bytes - 4, 'y');
    return head + "\r\n\r\n";
  };
  const auto after_interim = [](int replies) {
    std::string all;
    for (int i = 0; i < replies; ++i) all += "HTTP/1.1 100 Continue\r\n\r\n";
    return all + "HTTP/1.1 200 OK\r\n\r\n";
  };
  EXPECT_THAT(DialUpstream("a.test", "HTTP/1.1 403 No\r\n\r\n"), FailsSaying("status 403"));
  EXPECT_THAT(DialUpstream("a.test", "HTTP/1.1 407 No\r\n\r\n"), FailsSaying("credentials_file"));
  EXPECT_THAT(DialUpstream("a.test", "SSH-2.0-server\r\n\r\n"), FailsSaying("not HTTP"));
  EXPECT_THAT(DialUpstream("a.test", "HTTP/1.1 200 OK\r\n"), FailsSaying("without a reply"));
  EXPECT_THAT(DialUpstream("a.test", head_of(16384)), IsOk());
  EXPECT_THAT(DialUpstream("a.test", head_of(16385)), FailsSaying("limit"));
  EXPECT_THAT(DialUpstream("a.test", after_interim(4)), IsOk());
  EXPECT_THAT(DialUpstream("a.test", after_interim(5)), FailsSaying("status 100"));
  StartWithUpstream("connect_timeout = '50ms'");
  EXPECT_THAT(Await(Dial("127.0.0.1")), FailsSaying("upstream proxy: no answer in 50ms"));
}

}  // namespace
}  // namespace sandboxd
