#include "daemon/egress/rules/rule_set.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/core/network.h"
#include "daemon/egress/rules/test_settings.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using enum Effect;
using testing::ElementsAre;
using Rules = std::vector<EgressRule>;
using Strings = std::vector<std::string>;

constexpr NetworkMode kAllowlist = NetworkMode::kAllowlist;
constexpr NetworkMode kOpen = NetworkMode::kOpen;

MATCHER_P2(Is, effect, rule, "") {
  *result_listener << static_cast<int>(arg.effect) << " by " << arg.rule;
  return arg.effect == effect && absl::StrContains(arg.rule, rule);
}

EgressRule Rule(Effect effect, std::string host, Strings methods = {}, Strings paths = {}) {
  return {.effect = effect,
          .hosts = {std::move(host)},
          .methods = std::move(methods),
          .paths = std::move(paths)};
}

RuleSet Compile(NetworkMode mode, Rules rules, std::string_view config = "",
                const SandboxFacts& sandbox = {}) {
  return RuleSet::Compile(SettingsOf(config), sandbox, {mode, std::move(rules)}).value();
}

// As if `name` had resolved to `addresses`.
CheckedRoute Resolved(const RuleSet& rules, std::string_view name,
                      std::initializer_list<std::string_view> addresses,
                      Route::Way way = Route::Way::kDirect) {
  Route route = {.destination = To(name), .way = way};
  for (const std::string_view text : addresses) {
    const Destination found = Destination::Parse(text, route.destination.port).value();
    route.endpoints.push_back({.address = *found.host.address(), .port = found.port});
  }
  return rules.CheckRoute(route);
}

Strings Kept(const CheckedRoute& checked) {
  Strings kept;
  for (const Endpoint& endpoint : checked.route().endpoints)
    kept.push_back(endpoint.address.ToString());
  return kept;
}

TEST(RuleSetTest, TheModeDecidesWhereNoRuleMatches) {
  EXPECT_THAT(RuleSet().ForConnection(To("a.test")), Is(kDeny, "no egress"));
  EXPECT_THAT(RuleSet().ForRequest(To("11.0.0.1"), "GET", "/", true), Is(kDeny, "no egress"));
  EXPECT_THAT(Compile(NetworkMode::kNone, {}).ForConnection(To("a.test")), Is(kDeny, "no egress"));
  EXPECT_THAT(Compile(NetworkMode::kUnrestricted, {}).ForConnection(To("a.test")),
              Is(kDeny, "no egress"));
  EXPECT_THAT(Compile(kAllowlist, {}).ForConnection(To("a.test")), Is(kDeny, "allowlist"));
  EXPECT_THAT(Compile(NetworkMode::kAsk, {}).ForConnection(To("a.test:22")), Is(kAsk, "mode ASK"));
  EXPECT_THAT(Compile(kOpen, {}).ForConnection(To("a.test:22")), Is(kAllow, "mode OPEN"));
}

TEST(RuleSetTest, TheStrictestRuleWinsInAnyOrder) {
  Rules rules = {Rule(kAllow, "*.test"), Rule(kAsk, "*.a.test"), Rule(kDeny, "x.a.test")};
  rules[0].name = "wide";
  rules[1].name = "middle";
  rules[2].name = "narrow";
  do {
    const RuleSet set = Compile(kAllowlist, rules);
    EXPECT_THAT(set.ForConnection(To("b.test")), Is(kAllow, R"(the sandbox's rule "wide")"));
    EXPECT_THAT(set.ForConnection(To("y.a.test")), Is(kAsk, "middle"));
    EXPECT_THAT(set.ForConnection(To("X.a.test.")), Is(kDeny, "narrow"));
  } while (std::ranges::next_permutation(rules, {}, &EgressRule::effect).found);
}

TEST(RuleSetTest, WithoutPortsAllowCoversTheWebAndDenyCoversAll) {
  const RuleSet set = Compile(
      kAllowlist, {Rule(kAllow, "a.test"), Rule(kAllow, "b.test:*"), Rule(kDeny, "b.test")});
  EXPECT_THAT(set.ForConnection(To("a.test:80")), Is(kAllow, "the sandbox's rule 1"));
  EXPECT_THAT(set.ForConnection(To("a.test:22")), Is(kDeny, "allowlist"));
  EXPECT_THAT(set.ForConnection(To("b.test:22")), Is(kDeny, "the sandbox's rule 3"));
}

TEST(RuleSetTest, ASandboxNarrowsTheOperatorsRulesButCannotWidenThem) {
  constexpr std::string_view kConfig = R"(
    policy.default.egress = "deny"
    policy.egress = [{effect = "allow", hosts = "*.test"},
                     {effect = "ask", hosts = "ask.test"},
                     {effect = "deny", hosts = "deny.test", name = "never"}])";
  const RuleSet open = Compile(kOpen, {Rule(kAllow, "*"), Rule(kDeny, "mine.test")}, kConfig);
  EXPECT_THAT(open.ForConnection(To("a.test")), Is(kAllow, "the sandbox's rule 1"));
  EXPECT_THAT(open.ForConnection(To("mine.test")), Is(kDeny, "the sandbox's rule 2"));
  EXPECT_THAT(open.ForConnection(To("ask.test")), Is(kAsk, "the operator's rule 2"));
  EXPECT_THAT(open.ForConnection(To("deny.test")), Is(kDeny, R"(the operator's rule "never")"));
  EXPECT_THAT(open.ForConnection(To("a.example")), Is(kDeny, "policy.default.egress"));
  EXPECT_THAT(Compile(kAllowlist, {}, kConfig).ForConnection(To("a.test")), Is(kDeny, "allowlist"));

  const RuleSet asking = Compile(NetworkMode::kAsk, {}, kConfig);
  EXPECT_TRUE(asking.ForConnection(To("ask.test")).by_operator);
  EXPECT_FALSE(asking.ForConnection(To("a.test")).by_operator);
}

TEST(RuleSetTest, TheOperatorsRulesHoldOnlyWithinTheirScope) {
  constexpr std::string_view kConfig =
      R"(policy.egress = [{effect = "deny", hosts = "*", tenants = "acme"}])";
  EXPECT_THAT(Compile(kOpen, {}, kConfig, {.tenant = "acme"}).ForConnection(To("a.test")),
              Is(kDeny, "operator"));
  EXPECT_THAT(Compile(kOpen, {}, kConfig, {.tenant = "other"}).ForConnection(To("a.test")),
              Is(kAllow, "OPEN"));
}

TEST(RuleSetTest, ARangeAllowsOnlyAddressesButHoldsBackNamesToo) {
  const RuleSet allowing = Compile(kAllowlist, {Rule(kAllow, "11.0.0.0/8")});
  EXPECT_THAT(allowing.ForConnection(To("11.0.0.1")), Is(kAllow, "rule 1"));
  EXPECT_THAT(allowing.ForConnection(To("a.test")), Is(kDeny, "allowlist"));
  EXPECT_THAT(Resolved(allowing, "a.test", {"11.0.0.1"}).verdict(), Is(kDeny, "allowlist"));

  const RuleSet set = Compile(kOpen, {Rule(kDeny, "11.0.0.0/8"), Rule(kAsk, "12.0.0.0/8"),
                                      Rule(kDeny, "14.0.0.0/8", {"POST"})});
  EXPECT_THAT(set.ForConnection(To("[::ffff:11.0.0.1]")), Is(kDeny, "rule 1"));
  EXPECT_THAT(Resolved(set, "a.test", {"11.0.0.1"}).verdict(), Is(kDeny, "rule 1"));
  EXPECT_THAT(Resolved(set, "a.test", {"[64:ff9b::11.0.0.1]"}).verdict(), Is(kDeny, "rule 1"));
  EXPECT_THAT(Resolved(set, "a.test", {"14.0.0.1"}).verdict(), Is(kDeny, "rule 3"));
  const CheckedRoute asked = Resolved(set, "a.test", {"11.0.0.1", "12.0.0.1"});
  EXPECT_THAT(asked.verdict(), Is(kAsk, "rule 2"));
  EXPECT_THAT(Kept(asked), ElementsAre("12.0.0.1"));
  // The address was asked about before, and is not again.
  EXPECT_THAT(set.ForConnection(To("12.0.0.1")), Is(kAsk, "rule 2"));
  EXPECT_EQ(Resolved(set, "12.0.0.1", {"12.0.0.1"}).verdict().effect, kAllow);
}

TEST(RuleSetTest, OnlyCheckedAddressesAreKept) {
  const RuleSet set = Compile(kOpen, {Rule(kAsk, "12.0.0.0/8")});
  const CheckedRoute mixed =
      Resolved(set, "a.test", {"10.0.0.1", "12.0.0.1", "13.0.0.1", "[::1]", "13.0.0.2"});
  EXPECT_EQ(mixed.verdict().effect, kAllow);
  EXPECT_THAT(Kept(mixed), ElementsAre("13.0.0.1", "13.0.0.2"));
  EXPECT_THAT(Kept(Resolved(set, "a.test", {"10.0.0.1"})), testing::IsEmpty());
}

TEST(RuleSetTest, PrivateAddressesNeedTheOperatorsWord) {
  const RuleSet set = Compile(kOpen, {Rule(kAllow, "a.test:*"), Rule(kAllow, "169.254.169.254")},
                              R"(egress.hosts."a.test" = "127.0.0.1")");
  EXPECT_THAT(set.ForConnection(To("169.254.169.254:80")),
              Is(kDeny, "metadata address, and egress.allow_private"));
  const Verdict verdict = Resolved(set, "a.test", {"127.0.0.1"}).verdict();
  EXPECT_THAT(verdict, Is(kDeny, "a.test:443 is at a loopback address"));
  EXPECT_TRUE(verdict.by_operator);

  const RuleSet listed = Compile(kAllowlist, {Rule(kAllow, "*.test:*")},
                                 R"(egress.allow_private = ["a.test", "10.0.0.0/24:5432"])");
  EXPECT_EQ(Resolved(listed, "a.test", {"192.168.0.1:8443"}).verdict().effect, kAllow);
  EXPECT_EQ(Resolved(listed, "a.test:22", {"192.168.0.1"}).verdict().effect, kDeny);
  EXPECT_EQ(Resolved(listed, "b.test", {"10.0.0.1:5432"}).verdict().effect, kAllow);
  EXPECT_EQ(Resolved(listed, "b.test:5432", {"10.0.0.1:22"}).verdict().effect, kDeny);
  EXPECT_EQ(Resolved(listed, "b.test:5432", {"10.0.1.1"}).verdict().effect, kDeny);
}

TEST(RuleSetTest, OpenModesAndCatchAllsNeverReachPrivateAddresses) {
  constexpr std::string_view kConfig = R"(egress.allow_private = ["a.test", "10.0.0.0/8"])";
  for (const RuleSet& set : {Compile(kOpen, {}, kConfig), Compile(NetworkMode::kAsk, {}, kConfig),
                             Compile(kAllowlist, {Rule(kAllow, "*:*")}, kConfig),
                             Compile(kAllowlist, {Rule(kAsk, "*")}, kConfig),
                             Compile(kOpen, {Rule(kAllow, "0.0.0.0/0")}, kConfig)}) {
    EXPECT_THAT(set.ForConnection(To("10.0.0.1")),
                Is(kDeny, "a rule of the sandbox that names it"));
    EXPECT_THAT(Resolved(set, "a.test", {"10.0.0.1"}).verdict(), Is(kDeny, "that names it"));
  }
  const RuleSet by_range = Compile(kOpen, {Rule(kAllow, "10.0.0.0/8")}, kConfig);
  EXPECT_EQ(by_range.ForConnection(To("10.0.0.1")).effect, kAllow);
  EXPECT_EQ(Resolved(by_range, "b.test", {"10.0.0.1"}).verdict().effect, kDeny);
}

TEST(RuleSetTest, APrivateHostThatIsOpenForSomeRequestsIsClosedToTheRest) {
  const Rules rules = {Rule(kAllow, "a.test", {"GET"})};
  const RuleSet by_name = Compile(kOpen, rules, R"(egress.allow_private = "a.test")");
  EXPECT_EQ(Resolved(by_name, "a.test", {"10.0.0.1"}).verdict().effect, kAllow);
  EXPECT_THAT(by_name.ForRequest(To("a.test"), "GET", "/", false), Is(kAllow, "rule 1"));
  EXPECT_THAT(by_name.ForRequest(To("a.test"), "POST", "/", false), Is(kDeny, "private"));

  constexpr std::string_view kByRange = R"(egress.allow_private = "10.0.0.0/8")";
  EXPECT_THAT(Resolved(Compile(kOpen, rules, kByRange), "a.test", {"10.0.0.1"}).verdict(),
              Is(kDeny, "has its name"));
  EXPECT_EQ(Resolved(Compile(kAllowlist, rules, kByRange), "a.test", {"10.0.0.1"}).verdict().effect,
            kAllow);
}

TEST(RuleSetTest, PublicRangesCountAsPublic) {
  EXPECT_THAT(Compile(kOpen, {}).ForConnection(To("198.18.0.9")), Is(kDeny, "benchmarking"));
  const RuleSet set = Compile(kOpen, {}, R"(egress.public_ranges = "198.18.0.0/16")");
  EXPECT_EQ(Resolved(set, "a.test", {"198.18.0.9"}).verdict().effect, kAllow);
  EXPECT_EQ(Resolved(set, "a.test", {"198.19.0.9"}).verdict().effect, kDeny);
}

TEST(RuleSetTest, ANameForTheUpstreamProxyMustPassWithEveryAddress) {
  constexpr Route::Way kByName = Route::Way::kUpstreamByName;
  const RuleSet set = Compile(kOpen, {Rule(kAllow, "git.internal")},
                              R"(egress.allow_private = ["*.internal", "wiki.corp.test"])");
  EXPECT_EQ(Resolved(set, "a.test", {"11.0.0.1", "10.0.0.1"}, kByName).verdict().effect, kDeny);
  EXPECT_EQ(Resolved(set, "a.test", {"11.0.0.1"}, kByName).verdict().effect, kAllow);
  EXPECT_EQ(Resolved(set, "a.test", {}, kByName).verdict().effect, kAllow);
  EXPECT_EQ(Resolved(set, "git.internal", {}, kByName).verdict().effect, kAllow);
  for (const std::string_view name : {"intranet", "db.internal", "a.local", "wiki.corp.test"}) {
    EXPECT_THAT(Resolved(set, name, {}, kByName).verdict(), Is(kDeny, "a private name"));
  }
}

TEST(RuleSetTest, AnAllowForSomeRequestsAllowsNoOthers) {
  const RuleSet set = Compile(
      kAllowlist, {Rule(kAllow, "a.test", {"get", "HEAD"}, {"/simple/*"}), Rule(kAllow, "b.test")});
  const Destination a = To("a.test");
  EXPECT_EQ(set.ForConnection(a).effect, kAllow);
  EXPECT_TRUE(set.ReadsHttp(a));
  EXPECT_THAT(set.ForRequest(a, "GET", "/simple/x?y", false), Is(kAllow, "rule 1"));
  EXPECT_THAT(set.ForRequest(a, "POST", "/simple/x", true), Is(kDeny, "allowlist"));
  EXPECT_THAT(set.ForRequest(a, "get", "/simple/x", false), Is(kDeny, "allowlist"));
  EXPECT_THAT(set.ForRequest(a, "GET", "/other", false), Is(kDeny, "allowlist"));
  EXPECT_THAT(set.ForRequest(a, "GET", "/simple/../other", false),
              Is(kDeny, "rule 1 (it cannot judge a path that has a . or"));
  EXPECT_FALSE(set.ReadsHttp(To("b.test")));
  EXPECT_THAT(set.ForRequest(To("b.test"), "PUT", "/a/../b", false), Is(kAllow, "rule 2"));
}

TEST(RuleSetTest, ADenyForSomeRequestsOpensNothingAndLeavesTheRest) {
  constexpr std::string_view kConfig =
      R"(policy.egress = [{effect = "deny", hosts = "*.test", methods = "POST", paths = "*/git-receive-pack"}])";
  const RuleSet set =
      Compile(kAllowlist, {Rule(kAllow, "a.test"), Rule(kDeny, "b.test", {"PUT"})}, kConfig);
  EXPECT_TRUE(set.ReadsHttp(To("a.test")));
  EXPECT_EQ(set.ForRequest(To("a.test"), "POST", "/r/git-upload-pack", false).effect, kAllow);
  EXPECT_THAT(set.ForRequest(To("a.test"), "post", "/r/GIT-receive-pack/", false),
              Is(kDeny, "operator's rule 1"));
  EXPECT_THAT(set.ForConnection(To("b.test")), Is(kDeny, "allowlist"));
}

TEST(RuleSetTest, ApprovingAConnectionDoesNotApproveWhatRequestsAsk) {
  const RuleSet set = Compile(
      NetworkMode::kAsk,
      {Rule(kAsk, "a.test"), Rule(kAsk, "a.test", {"DELETE"}), Rule(kAllow, "b.test", {"GET"})});
  EXPECT_THAT(set.ForConnection(To("a.test")), Is(kAsk, "rule 1"));
  EXPECT_THAT(set.ForRequest(To("a.test"), "GET", "/", false), Is(kAsk, "rule 1"));
  EXPECT_EQ(set.ForRequest(To("a.test"), "GET", "/", true).effect, kAllow);
  EXPECT_THAT(set.ForRequest(To("a.test"), "DELETE", "/", true), Is(kAsk, "rule 2"));
  EXPECT_EQ(set.ForConnection(To("b.test")).effect, kAllow);
  EXPECT_THAT(set.ForRequest(To("b.test"), "POST", "/", true), Is(kAsk, "mode ASK"));
}

TEST(RuleSetTest, CatchesThePortsThatRulesName) {
  EXPECT_THAT(Compile(kOpen, {Rule(kAllow, "a.test:*")}).PortsToCatch(), ElementsAre(80, 443));
  EXPECT_THAT(Compile(kAllowlist, {Rule(kAllow, "a.test:65534-65535"), Rule(kDeny, "*:25")},
                      R"(policy.egress = [{effect = "ask", hosts = "*:22"}])")
                  .PortsToCatch(),
              ElementsAre(22, 25, 80, 443, 65534, 65535));
  const std::vector<uint16_t> many =
      Compile(kAllowlist, {Rule(kDeny, "*:1-70"), Rule(kAllow, "a.test:1000-9000"),
                           Rule(kAllow, "b.test:50000")})
          .PortsToCatch();
  EXPECT_EQ(many.size(), kMaxCaughtPorts);
  EXPECT_THAT(many, testing::IsSupersetOf({80, 443, 1000, 1252, 50000}));
}

TEST(PresetsTest, EachBuiltInPresetAllowsItsServiceAndNoOther) {
  const std::map<std::string, std::string> known = {{"pypi", "files.pythonhosted.org"},
                                                    {"npm", "registry.npmjs.org"},
                                                    {"github", "codeload.github.com"},
                                                    {"debian", "deb.debian.org:80"}};
  EXPECT_EQ(BuiltInPresets().size(), known.size());
  for (const auto& [preset, unused] : known) {
    const RuleSet set = Compile(kAllowlist, {{.presets = {absl::AsciiStrToUpper(preset)}}});
    for (const auto& [owner, host] : known) {
      EXPECT_EQ(set.ForConnection(To(host)).effect, owner == preset ? kAllow : kDeny) << host;
    }
  }
}

absl::Status Check(Rules rules, std::string_view config = "", NetworkMode mode = kAllowlist) {
  return CheckNetworkPolicy(*SettingsOf(config), {.tenant = "acme"}, {mode, std::move(rules)});
}

TEST(CheckNetworkPolicyTest, RefusesMalformedRules) {
  const auto invalid = [](std::string_view text) {
    return FailsWith(Reason::kInvalidArgument, text);
  };
  EXPECT_THAT(Check({Rule(kAllow, "a.test"), Rule(kAllow, "https://b.test")}),
              invalid("egress rule 2: \"https://b.test\""));
  EXPECT_THAT(Check({{.name = "x", .methods = {"GET"}}}),
              invalid("egress rule \"x\": it needs hosts"));
  EXPECT_THAT(Check({{.presets = {"pip"}}}), invalid("there are debian, github, npm, pypi"));
  EXPECT_THAT(Check({{.name = "a\nb", .hosts = {"a.test"}}}), invalid("the name \"a\\x0"));
  EXPECT_THAT(Check({{.name = std::string(64, 'a'), .hosts = {"a.test"}}}), invalid("up to 63"));
  EXPECT_THAT(Check({Rule(kAllow, "a.test", {"GET,POST"})}), invalid("not one HTTP method"));
  EXPECT_THAT(Check({Rule(kAllow, "a.test", {}, {"simple"})}), invalid("start with /"));
  EXPECT_THAT(Check({Rule(kAllow, "a.test")}, "", NetworkMode::kNone), invalid("take no rules"));
}

TEST(CheckNetworkPolicyTest, BoundsAPolicy) {
  Rules rules(1024, Rule(kAllow, "a.test", {"GET", "PUT", "POST"}, {"/a", "/b", "/c", "/d"}));
  EXPECT_THAT(Check(rules), IsOk());
  rules[0].presets = {"npm"};
  EXPECT_THAT(Check(rules), FailsWith(Reason::kInvalidArgument, "8193 hosts"));
  EXPECT_THAT(Check(Rules(1025, Rule(kAllow, "a.test"))),
              FailsWith(Reason::kInvalidArgument, "1025"));
}

TEST(CheckNetworkPolicyTest, RefusesAnAllowThatTheOperatorDeniesOutright) {
  constexpr std::string_view kConfig = R"(policy.egress = [
    {effect = "deny", hosts = ["*.a.test", "b.test:443", "api.github.com"], presets = "npm", name = "no"},
    {effect = "deny", hosts = "c.test", methods = "POST"},
    {effect = "deny", hosts = "d.test", tenants = "other"}])";
  EXPECT_THAT(Check({Rule(kAllow, "x.a.test")}, kConfig),
              FailsWith(Reason::kPolicyDenied, R"(rule "no" denies "x.a.test")"));
  EXPECT_THAT(Check({{.presets = {"npm"}}}, kConfig),
              FailsWith(Reason::kPolicyDenied, "the preset"));
  EXPECT_THAT(Check({{.hosts = {"*.test", "b.test", "c.test", "d.test"}, .presets = {"github"}},
                     Rule(kDeny, "x.a.test")},
                    kConfig),
              IsOk());

  constexpr std::string_view kOnly = R"(policy.default.egress = "deny"
    policy.egress = [{effect = "ask", hosts = "x.a.test"}])";
  EXPECT_THAT(Check({Rule(kAllow, "*.a.test")}, kOnly), IsOk());
  EXPECT_THAT(Check({Rule(kAllow, "b.test")}, kOnly), FailsWith(Reason::kPolicyDenied, "default"));
}

Strings Direct(Rules rules, std::string_view config = "", NetworkMode mode = kAllowlist) {
  return Compile(mode, std::move(rules), config).DirectHosts({});
}

TEST(DirectHostsTest, AreTheNamesThatAreAllowedOnTheWebsPorts) {
  const Rules rules = {Rule(kAllow, "A.test."),      Rule(kAllow, "*.b.test"),
                       Rule(kAllow, "c.test:8443"),  Rule(kAllow, "d.test", {"GET"}),
                       Rule(kAsk, "e.test"),         Rule(kAllow, "intranet"),
                       Rule(kAllow, "192.0.2.0/24"), Rule(kDeny, "f.test")};
  EXPECT_THAT(Direct(rules), ElementsAre("*.b.test", "a.test"));
  EXPECT_THAT(Direct(rules, "", kOpen), ElementsAre());
  EXPECT_THAT(Direct(rules, "", NetworkMode::kAsk), ElementsAre());
}

TEST(DirectHostsTest, AreNoneIfThereAreTooMany) {
  Rules rules;
  for (int i = 0; i < 64; ++i) rules.push_back(Rule(kAllow, "h" + std::to_string(i) + ".test"));
  EXPECT_EQ(Direct(rules).size(), 64);
  rules.push_back(Rule(kAllow, "extra.test"));
  EXPECT_THAT(Direct(rules), ElementsAre());
}

TEST(DirectHostsTest, ShareNoDomainWithWhatNeedsTheProxy) {
  const EgressRule plain = Rule(kAllow, "a.test");
  const EgressRule other = Rule(kAllow, "b.test");
  for (const EgressRule& near : {Rule(kDeny, "x.a.test"), Rule(kAsk, "a.test"),
                                 Rule(kAllow, "a.test:22"), Rule(kDeny, "a.test", {"POST"})}) {
    EXPECT_THAT(Direct({plain, other, near}), ElementsAre("b.test")) << near.hosts[0];
  }
  // The first takes the second to the proxy, and that takes the third.
  EXPECT_THAT(Direct({Rule(kDeny, "x.a.test"), Rule(kAllow, "*.a.test"), Rule(kAllow, "y.a.test")}),
              ElementsAre());
  EXPECT_THAT(Direct({plain, Rule(kDeny, "192.0.2.0/24")}), ElementsAre());
  const HostPattern secret = HostPattern::Parse("api.a.test", DefaultPorts::kWeb).value();
  EXPECT_THAT(Compile(kAllowlist, {plain, other}).DirectHosts({secret}), ElementsAre("b.test"));
}

TEST(DirectHostsTest, LeaveOutWhatTheOperatorHasASayOn) {
  const Rules rules = {Rule(kAllow, "*.a.test"), Rule(kAllow, "b.test")};
  for (const std::string_view config :
       {R"(policy.egress = [{effect = "deny", hosts = "x.a.test"}])",
        R"(policy.egress = [{effect = "allow", hosts = "x.a.test", methods = "GET"}])",
        R"(egress.allow_private = ["x.a.test"])", R"(egress.hosts = {"x.a.test" = "192.0.2.1"})",
        R"(policy.default.egress = "deny"
           policy.egress = [{effect = "allow", hosts = ["x.a.test", "b.test"]}])"}) {
    EXPECT_THAT(Direct(rules, config), ElementsAre("b.test")) << config;
  }
}

struct ModelRequest {
  std::string host;
  int port = 0;
  std::string method;
  std::string path;
};

// For the few patterns that RandomEgressRules writes, as docs/egress.md explains them.
bool NaivelyMatches(const EgressRule& rule, const ModelRequest& request) {
  static const std::map<std::string, Strings> hosts_of = {
      {"a.test", {"a.test"}},
      {"*.a.test", {"x.a.test", "y.x.a.test"}},
      {"*.test", {"a.test", "x.a.test", "y.x.a.test", "xa.test"}},
      {"11.0.0.0/24", {"11.0.0.1"}},
      {"*", {"a.test", "x.a.test", "y.x.a.test", "xa.test", "11.0.0.1", "11.0.1.1"}}};
  const std::pair<std::string, std::string> parts = absl::StrSplit(rule.hosts[0], ':');
  const bool has_port = parts.second.empty()
                            ? rule.effect != kAllow || request.port == 80 || request.port == 443
                            : parts.second == "*" || (request.port >= 22 && request.port <= 80);
  return has_port && std::ranges::count(hosts_of.at(parts.first), request.host) > 0 &&
         (rule.methods.empty() || rule.methods[0] == request.method) &&
         (rule.paths.empty() || request.path.starts_with("/a/"));
}

Effect NaiveEffect(const Rules& rules, Effect otherwise, const ModelRequest& request) {
  std::optional<Effect> strictest;
  for (const EgressRule& rule : rules) {
    if (NaivelyMatches(rule, request))
      strictest = std::max(strictest.value_or(kAllow), rule.effect);
  }
  return strictest.value_or(otherwise);
}

class RandomEgressRules : public testing::TestWithParam<int> {
 protected:
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Rules SomeRules() {
    Rules rules(random_() % 5);
    for (EgressRule& rule : rules) {
      rule.effect = Pick({kAllow, kAllow, kAsk, kDeny});
      rule.hosts = {Pick({"a.test", "*.a.test", "*.test", "11.0.0.0/24", "*"})};
      rule.hosts[0] += Pick({"", "", ":*", ":22-80"});
      if (random_() % 4 == 0) rule.methods = {Pick({"GET", "POST"})};
      if (random_() % 4 == 0) rule.paths = {"/a/*"};
    }
    return rules;
  }

  // With the rules shuffled.
  RuleSet Compiled(Rules operators, Effect otherwise, NetworkPolicy own) {
    std::ranges::shuffle(operators, random_);
    std::ranges::shuffle(own.rules, random_);
    const auto settings = std::make_shared<EgressSettings>();
    settings->otherwise = otherwise;
    for (const EgressRule& rule : operators) {
      settings->rules.push_back({{}, CompiledRule::Compile(rule, {}, "the operator's", 1).value()});
    }
    return RuleSet::Compile(settings, {}, own).value();
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomEgressRules, TheStrictestCountsInAnyOrderAndASandboxOnlyTightens) {
  const std::map<Effect, NetworkMode> mode_of = {
      {kAllow, kOpen}, {kAsk, NetworkMode::kAsk}, {kDeny, kAllowlist}};
  for (int i = 0; i < 100; ++i) {
    const Rules operators = SomeRules();
    const Rules own = SomeRules();
    const Effect operators_default = Pick({kAllow, kAllow, kAsk, kDeny});
    const Effect own_default = Pick({kAllow, kAsk, kDeny});
    const RuleSet rules = Compiled(operators, operators_default, {mode_of.at(own_default), own});
    const RuleSet shuffled = Compiled(operators, operators_default, {mode_of.at(own_default), own});
    const RuleSet widest = Compiled(operators, operators_default, {kOpen});
    for (int j = 0; j < 20; ++j) {
      const ModelRequest request = {
          Pick({"a.test", "x.a.test", "y.x.a.test", "xa.test", "11.0.0.1", "11.0.1.1"}),
          Pick({21, 22, 80, 81, 443}), Pick({"GET", "POST"}), Pick({"/a/b", "/b/a"})};
      const Destination to = Destination::Parse(request.host, request.port).value();
      SCOPED_TRACE(absl::StrCat(i, " ", to.ToString(), " ", request.method, " ", request.path));
      const Effect of_operators = NaiveEffect(operators, operators_default, request);
      const Effect expected = std::max(of_operators, NaiveEffect(own, own_default, request));
      const Verdict verdict = rules.ForRequest(to, request.method, request.path, false);
      ASSERT_EQ(verdict.effect, expected);
      // Only an approver may answer what the operator asks.
      ASSERT_TRUE(expected != kAsk || verdict.by_operator == (of_operators == kAsk));
      // A connection is judged more mildly only where each of its requests will be judged.
      const Effect of_connection = rules.ForConnection(to).effect;
      ASSERT_TRUE(of_connection == expected || (of_connection < expected && rules.ReadsHttp(to)));
      ASSERT_EQ(shuffled.ForConnection(to).effect, of_connection);
      ASSERT_LE(widest.ForConnection(to).effect, of_connection);
      // An approval answers a question, and lifts no denial.
      ASSERT_EQ(rules.ForRequest(to, request.method, request.path, true).effect == kDeny,
                expected == kDeny);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomEgressRules, testing::Range(0, 10));

}  // namespace
}  // namespace sandboxd
