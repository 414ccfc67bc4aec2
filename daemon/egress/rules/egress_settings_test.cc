#include "daemon/egress/rules/egress_settings.h"

#include <chrono>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/egress/rules/test_settings.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using testing::ElementsAre;
using testing::Not;
using Pairs = std::initializer_list<std::pair<std::string, std::string>>;

constexpr std::string_view kCertificate =
    "-----BEGIN CERTIFICATE-----\nQUJD\nRA==\n-----END CERTIFICATE-----\n";

TEST(EgressSettingsTest, ByDefaultNothingPrivateIsOpenAndProxyVariablesAreIgnored) {
  setenv("https_proxy", "http://proxy.test:3128", 1);
  setenv("HTTP_PROXY", "http://proxy.test:3128", 1);
  const EgressSettings settings = TrySettings("").value();
  EXPECT_TRUE(settings.allow_private.empty());
  EXPECT_TRUE(settings.public_ranges.empty());
  EXPECT_FALSE(settings.upstream);
}

TEST(EgressSettingsTest, ReadsEachKey) {
  const EgressSettings settings = TrySettings(R"(
    [egress]
    upstream_proxy = "HTTP://Proxy.test:3128/"
    upstream_bypass = ["*.corp.test"]
    upstream_lookup = "Daemon"
    connections = 7
    connections_per_sandbox = 3
    connect_timeout = "2s"
    idle_timeout = "5m"
    [egress.hosts]
    "A.test" = ["10.0.0.1", "fd00::1"]
    "a.test:443" = "[::1]:8443"
    [egress.presets]
    Crates = ["index.crates.io"]
    pypi = "mirror.test:8443"
    [[policy.egress]]
    effect = "ask"
    presets = "crates")")
                                      .value();
  EXPECT_EQ(settings.upstream->address, To("proxy.test:3128"));
  EXPECT_TRUE(AnyMatches(settings.upstream->bypass, To("git.corp.test:22")));
  EXPECT_EQ(settings.upstream->lookup, UpstreamProxy::Lookup::kDaemon);
  EXPECT_EQ(settings.connections, 7);
  EXPECT_EQ(settings.connections_per_sandbox, 3);
  EXPECT_EQ(settings.connect_timeout, std::chrono::seconds(2));
  EXPECT_EQ(settings.idle_timeout, std::chrono::minutes(5));
  EXPECT_EQ(settings.hosts.at({.host = To("a.test").host, .port = 0}).size(), 2);
  EXPECT_EQ(settings.hosts.at(To("a.test:443")).at(0).AsDestination(), To("[::1]:8443"));
  EXPECT_THAT(settings.presets.at("pypi"),
              ElementsAre("pypi.org", "files.pythonhosted.org", "mirror.test:8443"));
  EXPECT_EQ(settings.rules.at(0).rule.hosts.at(0).text(), "index.crates.io");
}

TEST(EgressSettingsTest, ErrorsNameTheKeyAndTheRemedy) {
  for (const auto& [toml, message] : Pairs{
           {R"(egress.allow_private = "*:*")",
            "a.toml:1: egress.allow_private: \"*:*\" would open"},
           {R"(egress.allow_private = "0.0.0.0/0")", "would open"},
           {R"(egress.allow_private = "http://a.test")", "it is a URL"},
           {R"(egress.public_ranges = "10.0.0.0/8")", "use allow_private"},
           {R"(egress.public_ranges = "198.0.0.0/8")", "use allow_private"},
           {R"(egress.hosts.api.test = "10.0.0.1")", "a name with dots needs quotes"},
           {R"(egress.hosts."10.0.0.1" = "a.test")", "the name comes first"},
           {R"(egress.hosts."a.test" = "b.test")", "is a name, not an address"},
           {R"(egress.hosts."a.test" = "10.0.0.1:8443")", "on both sides"},
           {R"(egress.hosts = {"a.test" = "::1", "A.test." = "::1"})", "an earlier entry"},
           {R"(egress.presets.mine = [])", "at least one host"},
           {R"(egress.presets."a b" = "a.test")", "up to 63"},
           {R"(egress.upstream_proxy = "https://proxy.test:3128")", "must be http://HOST:PORT"},
           {R"(egress.upstream_proxy = "http://proxy.test")", "has no port"},
           {R"(egress.upstream_bypass = "a.test")", "upstream_proxy: is missing"},
           {R"(egress.upstream_credentials_env = "SANDBOXD_TEST_UNSET")", "is not set"},
           {R"(egress.extra_roots = "missing.pem")", "No such file"},
           {R"(egress.idle_timeout = "0s")", "from 1ms"},
           {R"(egress.connections = 0)", "from 1 to"},
           {"[[policy.egress]]\nhosts = 'a.test'", "effect: is missing"},
           {"\n[[policy.egress]]\neffect = 'deny'", "a.toml:2: policy.egress: it needs hosts"},
           {"[[policy.egress]]\neffect = 'deny'\nhosts = '*'\nmethod = 'GET'", "unknown key"},
           {"[[policy.egress]]\neffect = 'allow'\nhosts = '*'\nmethods = []", "methods: is empty"},
       }) {
    EXPECT_THAT(TrySettings(toml), FailsSaying(message)) << toml;
  }
}

TEST(EgressSettingsTest, NoErrorShowsAPassword) {
  const ScratchDirectory folder;
  folder.Write("two-lines", "user\nmade-up-password\n");
  folder.Write("space", "user:made-up-password \n");
  for (const auto& [toml, message] : Pairs{
           {R"(egress.upstream_proxy = "http://u:made-up-password@p.test:1")", "must not hold"},
           {R"(egress.upstream_credentials_env = "u:made-up-password")", "name of a variable"},
           {R"(egress.upstream_credentials_file = "two-lines")", "USER:PASSWORD on one line"},
           {R"(egress.upstream_credentials_file = "space")", "has a space"},
       }) {
    EXPECT_THAT(TrySettings(toml, folder), FailsSaying(message));
    EXPECT_THAT(TrySettings(toml, folder), Not(FailsSaying("made-up-password")));
  }
}

absl::StatusOr<std::string> RootsOf(std::string_view contents) {
  const ScratchDirectory folder;
  folder.Write("roots.pem", contents);
  ASSIGN_OR_RETURN(const EgressSettings settings,
                   TrySettings("egress.extra_roots = 'roots.pem'", folder));
  return settings.extra_roots;
}

TEST(EgressSettingsTest, TakesOnlyCertificatesFromTheRoots) {
  const std::string key = "-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n";
  EXPECT_EQ(RootsOf(absl::StrCat("# Ours\n", kCertificate, key, kCertificate)).value(),
            absl::StrCat(kCertificate, kCertificate));
  EXPECT_EQ(
      RootsOf(
          "\xEF\xBB\xBF-----BEGIN CERTIFICATE-----\r\n QUJD\r\nRA== \r\n-----END CERTIFICATE-----")
          .value(),
      kCertificate);
  EXPECT_THAT(RootsOf("-----BEGIN CERTIFICATE-----\nQUJD\n" + key), FailsSaying("not Base64"));
  EXPECT_THAT(RootsOf("-----BEGIN CERTIFICATE-----\nQUJD\n"), FailsSaying("ends inside"));
  EXPECT_THAT(RootsOf("\x30\x82\x03\x01"), FailsSaying("DER"));
  EXPECT_THAT(RootsOf("\xFF\xFE-"), FailsSaying("UTF-16"));
}

}  // namespace
}  // namespace sandboxd
