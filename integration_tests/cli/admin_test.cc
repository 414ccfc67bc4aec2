// sandboxctl's whoami, tenant, token and secret.

#include <string>

#include "integration_tests/cli/cli_fixture.h"

namespace sandboxd::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

using AdminTest = CliTest;

TEST_F(AdminTest, WhoamiNamesTheCaller) {
  EXPECT_THAT(Out("sandboxctl whoami"),
              MatchesRegex("caller +uid:[0-9]+\ntenant +default\nroles +user,approver,admin\n"));
  EXPECT_THAT(Out("export SANDBOXD_TOKEN=$(sandboxctl token create --sandbox box)\n"
                  "sandboxctl whoami --json"),
              AllOf(HasSubstr(R"("name":"token:tk-)"), HasSubstr(id_)));
}

TEST_F(AdminTest, AnUpdateChangesOnlyWhatIsGiven) {
  Out("sandboxctl tenant create acme --sandboxes 2 --cpus 1.5 --memory 1G --disk 2G --backend fake "
      "--backend linux --min-tier container --allow-native");
  EXPECT_THAT(
      Out("sandboxctl tenant update acme --memory 3G >/dev/null; sandboxctl tenant get acme"),
      MatchesRegex("name +acme\nsource +api\nsandboxes +0/2\ncpus +0/1.5\nmemory +0B?/3GiB\n"
                   "disk +0B?/2GiB\nbackends +fake,linux\nsecrets +-\nmin tier +container\n"
                   "allow native +yes\n"));
  EXPECT_THAT(Out("sandboxctl tenant update acme --json --cpus unlimited --no-backends "
                  "--min-tier any --no-allow-native"),
              AllOf(HasSubstr(R"("sandboxes":2,"cpus":0,)"), HasSubstr(R"("backends":[])"),
                    HasSubstr("TIER_UNSPECIFIED"), HasSubstr(R"("allow_native":false)")));
}

TEST_F(AdminTest, TenantsAreListedAndRemoved) {
  Out("sandboxctl tenant create acme");
  EXPECT_THAT(Sh("sandboxctl tenant create acme"), Gives(125, "", "acme"));
  EXPECT_THAT(Sh("sandboxctl tenant create 'No Name'"), Gives(125, "", "name"));
  EXPECT_THAT(Out("sandboxctl tenant ls"), ContainsRegex("\nacme +api +0/.*\ndefault +config +1/"));
  EXPECT_EQ(Out("sandboxctl tenant rm acme"), "");
  EXPECT_THAT(Sh("sandboxctl tenant rm acme"), Gives(0, "", "there was no tenant"));
  EXPECT_THAT(Sh("sandboxctl tenant update acme --cpus 1"), Gives(125, "", "acme"));
}

TEST_F(AdminTest, ATokenIsPrintedAloneAndWorksUntilItIsRevoked) {
  Out("sandboxctl tenant create acme; sandboxctl token create --tenant acme --role user "
      "--role APPROVER --ttl 1h --description \"$(printf 'for\\033[2J CI')\" >token");
  const std::string text = ReadHostFile(folder_.path() / "token");
  ASSERT_THAT(text, MatchesRegex("[!-~]{32,}\n"));
  EXPECT_THAT(Out("sandboxctl --token-file token whoami"),
              ContainsRegex("acme\nroles +user,approver"));
  EXPECT_THAT(Sh("sandboxctl --token-file token get " + id_), Gives(125, "", id_));
  EXPECT_THAT(Out("sandboxctl token ls; sandboxctl token ls --json"),
              AllOf(HasSubstr("for\\x1b[2J CI"), Not(HasSubstr("\x1b")),
                    Not(HasSubstr(text.substr(0, text.size() - 1)))));
  EXPECT_THAT(Sh("sandboxctl token revoke $(cat token)"), Gives(125, "", "starts with tk-"));
  Out("sandboxctl token revoke $(sandboxctl token ls --tenant acme | grep -o '^tk-[a-z0-9]*')");
  EXPECT_THAT(Sh("sandboxctl --token-file token ls"), Gives(125, "", "SANDBOXD_TOKEN"));
}

TEST_F(AdminTest, AMissingRoleIsNamedAndNotRetried) {
  EXPECT_THAT(Sh("SANDBOXD_TOKEN=$(sandboxctl token create) sandboxctl tenant ls"),
              Gives(125, "", "sandboxctl whoami"));
  EXPECT_EQ(Out("sandboxctl audit tail --outcome denied | wc -l"), "1\n");
}

TEST_F(AdminTest, ASecretIsPutRotatedAndRemoved) {
  const auto stored = [&] {
    return Out("cat " + (daemon_.state_dir() / "secrets/default").string() + "/*");
  };
  EXPECT_EQ(
      Out("echo made-up-first | sandboxctl secret put api-key --host a.test --host b.test:8443 "
          "--header x-api-key --variable KEY --placeholder sk-none"),
      "");
  EXPECT_THAT(stored(), HasSubstr("made-up-first"));
  Out(R"(printf '\357\273\277made-up-second\r\n' >value
      sandboxctl secret put api-key --from-file value)");
  EXPECT_THAT(stored(), HasSubstr("made-up-second"));
  EXPECT_THAT(Out("sandboxctl secret ls"),
              ContainsRegex("\napi-key +api +header:x-api-key +KEY +a.test,b.test:8443\n$"));
  EXPECT_EQ(Out("sandboxctl run --allow a.test --secret api-key -- printenv KEY"), "sk-none\n");
  EXPECT_THAT(Out("sandboxctl secret rm api-key; sandboxctl secret ls --json"),
              HasSubstr(R"("secrets":[])"));
  EXPECT_THAT(Sh("sandboxctl create --allow a.test --secret api-key"), Gives(125, "", "api-key"));
}

TEST_F(AdminTest, ABadSecretIsRefusedAndNeverRepeated) {
  const std::string put = " | sandboxctl secret put key --host a.test";
  EXPECT_THAT(Sh("true" + put), Gives(125, "", "empty"));
  EXPECT_THAT(Sh("yes" + put), Gives(125, "", "larger than 64KiB"));
  EXPECT_THAT(Sh(R"(printf '\377\376a\0b\0')" + put), Gives(125, "", "UTF-16"));
  EXPECT_THAT(Sh("echo made-up-value | sandboxctl secret put key"), Gives(125, "", "needs --host"));
  for (const std::string value : {R"(made-up\377value)", R"(made-up\nvalue)", "made-up"}) {
    const ProgramResult result = Sh("printf '" + value + "'" + put);
    EXPECT_THAT(result, Gives(125, "", "value"));
    EXPECT_THAT(result.err, Not(HasSubstr("made-up")));
  }
}

}  // namespace
}  // namespace sandboxd::test
