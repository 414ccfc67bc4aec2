// Also tests Host, Destination and IpRange, of which patterns are made.

#include "daemon/egress/rules/host_pattern.h"

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using Pairs = std::initializer_list<std::pair<std::string, std::string>>;
using Texts = std::initializer_list<std::string_view>;

HostPattern Pattern(std::string_view text) {
  return HostPattern::Parse(text, DefaultPorts::kWeb).value();
}

void ExpectMatches(std::string_view pattern, Texts matched, Texts others) {
  for (const std::string_view text : matched) {
    EXPECT_TRUE(Pattern(pattern).Matches(Destination::Parse(text, 443).value()))
        << pattern << " " << text;
  }
  for (const std::string_view text : others) {
    EXPECT_FALSE(Pattern(pattern).Matches(Destination::Parse(text, 443).value()))
        << pattern << " " << text;
  }
}

TEST(HostTest, EachHostHasOneForm) {
  const std::string label(63, 'a');
  const std::string longest = label + "." + label + "." + label + "." + label.substr(2);
  for (const auto& [text, canonical] : Pairs{{"API.Example.COM.", "api.example.com"},
                                             {"_a.b-c.test", "_a.b-c.test"},
                                             {"1.2.3.4.test", "1.2.3.4.test"},
                                             {"0xg", "0xg"},
                                             {longest + ".", longest},
                                             {"192.0.2.1", "192.0.2.1"},
                                             {"[2001:DB8:0::1]", "2001:db8::1"},
                                             {"::ffff:c000:201", "192.0.2.1"}}) {
    const absl::StatusOr<Host> host = Host::Parse(text);
    ASSERT_THAT(host, IsOk());
    EXPECT_EQ(host->text(), canonical);
    EXPECT_EQ(*host, Host::Parse(canonical).value());
  }
}

TEST(HostTest, OddFormsOfAnAddressAreNeverNames) {
  for (const std::string_view text :
       {"2130706433", "0x7f000001", "0X7F.1", "127.1", "0177.0.0.1", "127.0.0.01", "127.0.0.1.",
        "1.2.3.0x4", "256.1.1.1", "0", "0x", "1.2.3.4.5"}) {
    EXPECT_THAT(Host::Parse(text), FailsWith(Reason::kInvalidArgument, "ends in a number")) << text;
  }
}

TEST(HostTest, RefusesWhatIsNoHost) {
  for (const auto& [text, why] : Pairs{{"", "empty"},
                                       {".", "empty"},
                                       {"a..test", "two in a row"},
                                       {"a.test..", "two in a row"},
                                       {"-a.test", "hyphen"},
                                       {"bücher.test", "punycode"},
                                       {"a.test\r\nX-A b", "only letters"},
                                       {std::string("a.test\0.b.test", 14), "only letters"},
                                       {std::string("127.0.0.1\0.test", 15), "only letters"},
                                       {"127.0.0.1 a.test", "only letters"},
                                       {"user@a.test", "only letters"},
                                       {"%61.test", "only letters"},
                                       {"[127.0.0.1]", "only letters"},
                                       {"fe80::1%eth0", "zone"},
                                       {"a.test:80", "colon"},
                                       {std::string(64, 'a') + ".test", "63"},
                                       {std::string(254, 'a'), "253"}}) {
    EXPECT_THAT(Host::Parse(text), FailsWith(Reason::kInvalidArgument, why)) << text;
  }
}

TEST(DestinationTest, ReadsAndWritesHostAndPort) {
  for (const auto& [text, canonical] : Pairs{{"A.test.:8443", "a.test:8443"},
                                             {"a.test", "a.test:80"},
                                             {"[2001:db8::1]:65535", "[2001:db8::1]:65535"},
                                             {"[2001:db8::1]", "[2001:db8::1]:80"},
                                             {"[::ffff:192.0.2.1]:1", "192.0.2.1:1"}}) {
    EXPECT_EQ(Destination::Parse(text, 80).value().ToString(), canonical);
  }
  EXPECT_THAT(Destination::Parse("a.test"), FailsSaying("has no port"));
  for (const std::string_view text :
       {"a.test:", "a.test:0", "a.test:65536", "a.test:+80", "a.test:-1", "a.test: 80",
        "a.test:80/", ":80", "[::1", "[::1]80", "[[::1]]:80", "[a.test]:80", "[", "a.test:80:80"}) {
    EXPECT_FALSE(Destination::Parse(text, 80).ok()) << text;
  }
}

TEST(HostPatternTest, MatchesNames) {
  ExpectMatches(" Example.TEST. ", {"example.test", "EXAMPLE.test.:80"},
                {"a.example.test", "anexample.test", "example.test.evil.test", "example.test:22"});
  ExpectMatches("*.example.test", {"a.example.test", "a.b.example.test"},
                {"example.test", "anexample.test", "a.example.test.evil.test"});
  ExpectMatches("*", {"a.test", "192.0.2.1", "[2001:db8::1]:80"}, {"a.test:8080"});
}

TEST(HostPatternTest, MatchesAddressesInEveryForm) {
  ExpectMatches("192.0.2.128/25",
                {"192.0.2.128", "192.0.2.255", "[::ffff:192.0.2.200]", "[64:ff9b::192.0.2.200]"},
                {"192.0.2.127", "192.0.3.128", "[c000:280::]", "192.0.2.200.test"});
  ExpectMatches("::ffff:192.0.2.0/120", {"192.0.2.9"}, {"192.0.3.9"});
  ExpectMatches("2001:db8::/33", {"[2001:db8:7fff::1]"}, {"[2001:db8:8000::1]", "32.1.13.184"});
  ExpectMatches("[2001:db8::/32]:22", {"[2001:db8::1]:22"}, {"[2001:db8::1]:443"});
  ExpectMatches("0.0.0.0/0", {"192.0.2.1"}, {"[2001:db8::1]", "a.test"});
}

TEST(HostPatternTest, MatchesPorts) {
  ExpectMatches("a.test:8443", {"a.test:8443"}, {"a.test:443"});
  ExpectMatches("a.test:8000-8100", {"a.test:8000", "a.test:8100"}, {"a.test:7999", "a.test:8101"});
  ExpectMatches("a.test:*", {"a.test:1", "a.test:65535"}, {"b.test:1"});
  EXPECT_THAT(HostPattern::Parse("a.test", DefaultPorts::kAll).value().ports(),
              testing::ElementsAre(kEveryPort));
}

TEST(HostPatternTest, ErrorsSayHowToWriteIt) {
  for (const auto& [text, hint] : Pairs{{"https://pypi.org/simple", "it is a URL"},
                                        {"pypi.org/simple", "rule's paths"},
                                        {"a.test,b.test", "item of its own"},
                                        {"a.test:80,443", "item of its own"},
                                        {".example.test", "*.example.com"},
                                        {"*example.test", "starts a name"},
                                        {"api.*.test", "starts a name"},
                                        {"10.0.*", "write a range"},
                                        {"*.192.0.2.1", "no names beneath"},
                                        {"*.", "empty"},
                                        {"", "empty"},
                                        {"10.1.2.3/8", "write 10.0.0.0/8"},
                                        {"10.0.0.0/33", "from 0 to 32"},
                                        {"10.0.0.0/", "from 0 to 32"},
                                        {"10.0.0.0/255.0.0.0", "from 0 to 32"},
                                        {"2001:db8::/32:443", "brackets"},
                                        {"[2001:db8::]/32", "brackets"},
                                        {"a.test:https", "a port from 1"},
                                        {"a.test:90-80", "a port from 1"},
                                        {"a.test:0", "a port from 1"},
                                        {"a.test:", "a port from 1"},
                                        {"bücher.test", "punycode"}}) {
    const auto pattern = HostPattern::Parse(text, DefaultPorts::kWeb);
    EXPECT_THAT(pattern, FailsWith(Reason::kInvalidArgument, hint)) << text;
    EXPECT_THAT(pattern, FailsSaying('"' + text + '"'));
  }
}

TEST(HostPatternTest, ComparesPatterns) {
  for (const auto& [wide, narrow] : Pairs{{"*", "a.test"},
                                          {"*", "10.0.0.0/8"},
                                          {"*.test", "*.a.test"},
                                          {"*.a.test", "b.a.test:443"},
                                          {"a.test:80-443", "a.test"},
                                          {"10.0.0.0/8", "10.0.0.0/9"}}) {
    EXPECT_TRUE(Pattern(wide).Covers(Pattern(narrow))) << wide << " " << narrow;
    EXPECT_FALSE(Pattern(narrow).Covers(Pattern(wide))) << wide << " " << narrow;
    EXPECT_TRUE(Pattern(narrow).Overlaps(Pattern(wide))) << wide << " " << narrow;
  }
  for (const auto& [one, other] : Pairs{{"*.a.test", "a.test"},
                                        {"a.test", "a.test:81-442"},
                                        {"0.0.0.0/0", "a.test"},
                                        {"0.0.0.0/0", "2000::/3"},
                                        {"10.0.0.0/9", "64:ff9b::10.128.0.0/105"},
                                        {"10.0.0.0/9", "10.128.0.0/9"}}) {
    EXPECT_FALSE(Pattern(one).Overlaps(Pattern(other))) << one << " " << other;
  }
}

TEST(HostPatternTest, RangesOfTwoFamiliesOverlapUnderNat64) {
  for (const auto& [v4, v6] : Pairs{{"0.0.0.0/0", "::/0"},
                                    {"192.0.2.1", "64:ff9b::/96"},
                                    {"192.0.2.1", "64:ff9b::192.0.2.0/120"},
                                    {"192.0.2.0/24", "[64:ff9b::192.0.2.1]"}}) {
    EXPECT_TRUE(Pattern(v4).Overlaps(Pattern(v6))) << v4 << " " << v6;
    EXPECT_TRUE(Pattern(v6).Overlaps(Pattern(v4))) << v4 << " " << v6;
  }
}

}  // namespace
}  // namespace sandboxd
