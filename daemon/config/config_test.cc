#include "daemon/config/config.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/status_macros.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

BackendFactory Factory(std::string name, Enablement enablement) {
  return {.name = std::move(name),
          .enablement = enablement,
          .configure = [](Settings& settings) -> absl::StatusOr<BackendMaker> {
            RETURN_IF_ERROR(settings.GetSize("min_free_space", 1));
            return BackendMaker();
          }};
}

class ConfigTest : public testing::Test {
 protected:
  absl::StatusOr<Config> Load(std::string_view text, const std::vector<FlagOverride>& flags = {}) {
    return LoadConfig(scratch_.Write("c.toml", text), flags, factories_);
  }

  // The defaults depend on HOME, which a test may lack.
  void SetUp() override { setenv("HOME", "/home/someone", /*overwrite=*/0); }

  std::vector<std::string> Enabled(std::string_view text) {
    const Config config = Load(text).value();
    std::vector<std::string> names;
    for (const BackendConfig& backend : config.backends) {
      if (!backend.switched_off) names.push_back(backend.name);
    }
    return names;
  }

  ScratchDirectory scratch_;
  std::vector<BackendFactory> factories_ = {Factory("fake", Enablement::kByDefaultInDevelopment),
                                            Factory("host", Enablement::kOptInForDevelopment),
                                            Factory("linux", Enablement::kByDefault),
                                            Factory("engine", Enablement::kOptIn)};
};

constexpr std::string_view kFull = R"(profile = "Production"
listen = "unix:run/s.sock"
state_dir = "/var/x"
default_backend = "FAKE"
minimum_tier = "Container"
[log]
level = "WARNING"
format = "json"
[defaults]
memory = "1.5g"
processes = 64
cpus = 2
disk = 16777217
[leases]
default = "90s"
max = "1h30m"
grace = 10
keep_ended = "0s"
[limits]
calls = 7
[[policy.exec]]
effect = "Deny"
commands = "rm *"
labels = { "a.b/c" = "d" }
[[policy.egress]]
effect = "ask"
hosts = ["*.a.test"]
[egress.hosts]
"a.test" = "127.0.0.1"
[secrets.key]
env = "KEY"
hosts = "a.test"
[tenants.a]
secrets = "key"
)";

TEST_F(ConfigTest, ReadsEveryKind) {
  const Config config = Load(kFull).value();
  EXPECT_EQ(config.profile, Profile::kProduction);
  EXPECT_EQ(config.boundary.auth.sockets.at(0), scratch_ / "run/s.sock");
  EXPECT_EQ(config.state_directory, "/var/x");
  EXPECT_EQ(config.log_level, LogLevel::kWarning);
  EXPECT_EQ(config.log_format, LogFormat::kJson);
  const Policy& policy = config.policy;
  EXPECT_EQ(policy.default_backend, "fake");
  EXPECT_EQ(policy.minimum_tier, IsolationTier::kContainer);
  EXPECT_EQ(policy.defaults.memory_bytes, uint64_t{3} << 29U);
  EXPECT_EQ(policy.defaults.max_processes, 64);
  EXPECT_EQ(policy.defaults.cpus, 2);
  EXPECT_EQ(policy.defaults.disk_bytes, 16777217);
  EXPECT_EQ(policy.leases.default_length, 90s);
  EXPECT_EQ(policy.leases.max_length, 90min);
  EXPECT_EQ(policy.leases.grace, 10s);
  EXPECT_EQ(policy.leases.keep_ended, 0s);
  EXPECT_EQ(policy.limits.calls, 7);
  EXPECT_EQ(policy.limits.sandboxes, 4096);
}

TEST_F(ConfigTest, TheEffectiveSettingsReadBackTheSame) {
  for (const std::string_view text : {kFull, ""sv}) {
    const std::string effective = Load(text).value().effective_settings;
    EXPECT_THAT(effective, HasSubstr("min_free_space"));
    EXPECT_EQ(Load(effective).value().effective_settings, effective);
  }
}

TEST_F(ConfigTest, ABomAndCrlfChangeNothing) {
  EXPECT_EQ(Load("\xEF\xBB\xBF[limits]\r\ncalls = 7\r\n").value().policy.limits.calls, 7);
}

TEST_F(ConfigTest, ALowMaximumLowersTheDefaultLease) {
  EXPECT_EQ(Load("leases.max = '1m'").value().policy.leases.default_length, 1min);
}

TEST_F(ConfigTest, FlagsWinAndTheirPathsStartAtTheWorkingDirectory) {
  const Config config = Load(kFull, {{"--listen", "listen", "unix:a.sock"}}).value();
  EXPECT_EQ(config.boundary.auth.sockets.at(0), std::filesystem::current_path() / "a.sock");
  EXPECT_THAT(Load(kFull, {{"--log-level", "log.level", "loud"}}),
              FailsSaying("--log-level: \"loud\" is not one of debug, info"));
}

TEST_F(ConfigTest, EachFaultIsNamedWithItsLine) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"\n[leases]\ndefualt = '1m'",
       R"(c.toml:3: unknown key "leases.defualt"; did you mean "leases.default"?)"},
      {"[limit]\ncalls = 1", R"(:1: unknown key "limit"; did you mean "limits"?)"},
      {"Profile = 'production'", R"(did you mean "profile"?)"},
      {"memory = '1G'", R"(did you mean "defaults.memory"?)"},
      {"[log]\nstate_dir = 'x'", R"(did you mean "state_dir", above the first table?)"},
      {"zebra = 1\napple = 2", R"(:1: unknown key "zebra"; `sandboxd --check-config`)"},
      {"'log.level' = 'info'", ":1: unknown key"},
      {"[backends.linus]", R"(did you mean "backends.linux"?)"},
      {"[backends.host]\nmin_free = 1", ":2: unknown key"},
      {"[backends.engin]", R"(did you mean "backends.engine"?)"},
      {"\n[backends.second]", ":2: backends.second: a backend with a name of its own needs `kind`"},
      {"[backends.second]\nkind = 'linux'",
       R"(:2: backends.second.kind: "linux" is not one of engine)"},
      {"[backends.'../up']\nkind = 'engine'", "lowercase letters"},
      {"[backends.linux]\nkind = 'engine'", ":2: unknown key"},
      {"backends.engine = true", "must be a table"},
      {"routing.order = ['linux', 'engine']", R"("engine" is not one of fake, host, linux)"},
      {"routing.order = ['linux', 'LINUX']", "stands twice"},
      {"routing.order = []", "must name a backend"},
      {"routing.failover = true", "needs routing.order"},
      {"default_backend = 'linux'\nrouting.order = ['fake', 'linux']", "must be the first"},
      {"log = 'debug'", ":1: log: must be a table"},
      {"[[limits]]\ncalls = 1", ":1: limits: must be a table"},
      {"[limits]\ncalls = '7'", ":2: limits.calls: must be an integer"},
      {"limits.calls = 0", "from 1 to"},
      {"limits.unread = '1023KiB'", "at least 1MiB"},
      {"backends.fake.enabled = 'yes'", "must be true or false"},
      {"defaults.memory = 512", "but is 512B"},
      {"defaults.memory = '-1G'", "is negative"},
      {"defaults.cpus = nan", "defaults.cpus: must be from 0.01"},
      {"leases.default = '2d'", "to 24h (leases.max)"},
      {"default_backend = 'docker'", "is not one of fake, host, linux"},
      {"listen = '127.0.0.1:7000'", "[tls]"},
      {"listen = '/run/a.sock'", "unix:PATH"},
      {"\n[[policy.exec]]\neffect = 'deny'\ncomands = 'rm *'", ":4: unknown key"},
      {"[policy.exec]\neffect = 'deny'", "each under [[policy.exec]]"},
      {"\n[[policy.exec]]\ncommands = 'rm *'", ":2: policy.exec.effect: is missing"},
      {"[[policy.exec]]\neffect = 'deny'\ncommands = [1]", "a list of quoted strings"},
      {"[[policy.exec]]\neffect = 'deny'\nbackends = 'linus'", R"(no backend "linus")"},
      {"[[policy.exec]]\neffect = 'allow'\ntenants = []", ":3: policy.exec.tenants: is empty"},
      {"tenants.a.backends = ['linus']", R"(no backend "linus")"},
      {"tenants.a.secrets = ['key']", R"(no secret "key")"},
      {"profile = 'production'\naudit.enabled = false", ":2: audit.enabled"},
      {"state_dir = ''", "the path is empty"},
      {"state_dir = '~/state'", "~ is not expanded"},
      {R"(state_dir = "a\u0000b")", "NUL"},
      {"\n\nprofile = production", ":3: not valid TOML"},
      {"profile = 'production'\nprofile = 'development'", ":2: not valid TOML"},
      {"profile = 'production'\nbackends.host.enabled = true", ":2: backends.host.enabled"},
      {"\xFF\xFE#\0"sv, "UTF-16"},
      {"#\0 \0"sv, "UTF-16"},
      {"\n# caf\xE9", ":2: the line is not UTF-8"},
      {"[log]\rlevel = 'info'\r", "lone CR"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(Load(text), FailsSaying(message)) << text;
}

TEST_F(ConfigTest, AFileThatCannotBeReadIsNamed) {
  EXPECT_THAT(LoadConfig(scratch_ / "no.toml", {}, factories_), FailsSaying("no.toml\": No such"));
  EXPECT_THAT(LoadConfig(scratch_.path(), {}, factories_), FailsSaying("Is a directory"));
  EXPECT_THAT(LoadConfig("/dev/zero", {}, factories_), FailsSaying("larger than"));
}

TEST_F(ConfigTest, TheProfileDecidesWhichBackendsAreOn) {
  EXPECT_THAT(Enabled(""), ElementsAre("fake", "linux"));
  EXPECT_THAT(Enabled("backends.host.enabled = true\nbackends.linux.enabled = false"),
              ElementsAre("fake", "host"));
  EXPECT_THAT(Enabled("profile = 'production'"), ElementsAre("linux"));
  EXPECT_THAT(Enabled("profile = 'production'\nbackends.fake.enabled = true"),
              ElementsAre("fake", "linux"));
}

TEST_F(ConfigTest, EachTableOfAKindIsABackend) {
  EXPECT_THAT(Enabled("[backends.engine]\n[backends.gpu-2]\nkind = 'Engine'\n"
                      "[backends.old]\nkind = 'engine'\nenabled = false"),
              ElementsAre("fake", "linux", "engine", "gpu-2"));
}

TEST_F(ConfigTest, TheFirstOfTheRoutingOrderIsTheDefault) {
  const Policy policy =
      Load("[backends.engine]\n[routing]\norder = ['Engine', 'linux']").value().policy;
  EXPECT_EQ(policy.default_backend, "engine");
  EXPECT_THAT(policy.routing.order, ElementsAre("engine", "linux"));
  EXPECT_FALSE(policy.routing.failover);
}

}  // namespace
}  // namespace sandboxd
