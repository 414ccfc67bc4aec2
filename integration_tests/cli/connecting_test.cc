// sandboxctl with TLS and tokens.

#include <string>

#include "absl/strings/str_format.h"
#include "integration_tests/cli/cli_fixture.h"
#include "integration_tests/harness/callers.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/test_ca.h"

namespace sandboxd::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kTlsConfig[] = R"(
[tls]
certificate = "%s"
key = "%s"
client_ca = "%s"

[[callers]]
certificate = "worker"
tenant = "default"
roles = ["user"]
)";

class ConnectingTest : public CliTest {
 protected:
  void SetUp() override {
    Present(ca_.IssueServer({"127.0.0.1"}));
    daemon_.options().also_listen = address_;
    CliTest::SetUp();
    Out("sandboxctl token create >token; cp " + ca_.certificate_file().string() + " ca.pem");
  }

  void Present(const TestCertificate& own) {
    daemon_.options().config =
        absl::StrFormat(kTlsConfig, own.certificate_file.string(), own.key_file.string(),
                        ca_.certificate_file().string());
  }

  ProgramResult OverTcp(const std::string& script) const {
    return Sh("export SANDBOXD_ADDRESS=" + address_ + "\n" + script);
  }

  void Save(const TestCertificate& client) const {
    ASSERT_TRUE(WriteHostFile(folder_.path() / "cert.pem", client.certificate));
    ASSERT_TRUE(WriteHostFile(folder_.path() / "key.pem", client.key));
  }

  TempDir files_;
  const TestCa ca_{files_.path()};
  const std::string address_ = ReserveTcpAddress();
};

TEST_F(ConnectingTest, ATokenWorksOverTls) {
  EXPECT_THAT(OverTcp("sandboxctl --tls-ca ca.pem --token-file token exec box -- echo hi"),
              Gives(0, "hi\n"));
  EXPECT_THAT(OverTcp("export SANDBOXD_TLS_CA=ca.pem SANDBOXD_TOKEN=$(cat token)\n"
                      "echo hi | sandboxctl cp - box:f && sandboxctl run -- echo fresh"),
              Gives(0, "fresh\n"));
  EXPECT_THAT(OverTcp("SSL_CERT_FILE=ca.pem sandboxctl --token-file token exec box -- cat f"),
              Gives(0, "hi\n"));
}

TEST_F(ConnectingTest, ACertificateWorksAsPeopleSaveIt) {
  Save(ca_.IssueClient("worker"));
  for (const char* script : {
           "sandboxctl --tls-ca ca.pem --tls-cert cert.pem --tls-key key.pem whoami",
           "SANDBOXD_TLS_CA=ca.pem SANDBOXD_TLS_CERT=cert.pem SANDBOXD_TLS_KEY=key.pem sandboxctl "
           "whoami",
           R"(windows() { printf '\357\273\277'; cat "$@" | sed 's/$/\r/'; }
              windows ca.pem >a; windows key.pem cert.pem >both
              sandboxctl --tls-ca a --tls-cert both whoami)",
       }) {
    const ProgramResult result = OverTcp(script);
    EXPECT_THAT(result.out, ContainsRegex("caller +cert:worker\n")) << script << result.err;
  }
}

TEST_F(ConnectingTest, AFailedHandshakeNamesItsCause) {
  const std::string trusting = "sandboxctl --tls-ca ca.pem --token-file token ls";
  const TestCa other(files_.path());
  EXPECT_THAT(
      OverTcp("sandboxctl ls --token-file token --tls-ca " + other.certificate_file().string()),
      Gives(125, "", "not signed by a trusted CA"));
  EXPECT_THAT(OverTcp("sandboxctl ls --token-file token"), Gives(125, "", "SANDBOXD_TLS_CA"));
  Save(other.IssueClient("worker"));
  EXPECT_THAT(OverTcp("sandboxctl --tls-ca ca.pem --tls-cert cert.pem --tls-key key.pem ls"),
              Gives(125, "", "this client's certificate"));

  daemon_.Stop();
  EXPECT_THAT(OverTcp(trusting), Gives(125, "", "check that sandboxd is running\n"));
  Present(ca_.IssueServer({"elsewhere.test"}));
  ASSERT_OK(daemon_.Start());
  EXPECT_THAT(OverTcp(trusting), Gives(125, "", "for another name"));
}

TEST_F(ConnectingTest, ABadFileIsNamed) {
  Save(ca_.IssueClient("worker"));
  const auto with = [&](const std::string& flags) {
    return OverTcp("SANDBOXD_TLS_CA=ca.pem sandboxctl ls " + flags);
  };
  EXPECT_THAT(with("--tls-ca absent"), Gives(125, "", "cannot read the CA file \"absent\""));
  EXPECT_THAT(with("--tls-ca key.pem"), Gives(125, "", "no certificate"));
  EXPECT_THAT(with("--tls-cert cert.pem"), Gives(125, "", "no private key"));
  EXPECT_THAT(with("--tls-key key.pem"), Gives(125, "", "no certificate"));
  EXPECT_THAT(with("--tls-cert ca.pem --tls-key key.pem"), Gives(125, "", "does not belong"));
  EXPECT_THAT(Sh("sandboxctl ls --tls-ca ca.pem"), Gives(125, "", "HOST:PORT"));
}

TEST_F(ConnectingTest, RefusedCredentialsAreTriedOnce) {
  EXPECT_THAT(OverTcp("sandboxctl --tls-ca ca.pem ls"), Gives(125, "", "SANDBOXD_TOKEN"));
  const ProgramResult wrong = Sh("SANDBOXD_TOKEN=made-up-token sandboxctl run -- true");
  EXPECT_THAT(wrong, Gives(125, "", "SANDBOXD_TOKEN"));
  EXPECT_THAT(wrong.err, Not(HasSubstr("made-up-token")));
  EXPECT_EQ(Out("sandboxctl audit tail --outcome denied | wc -l"), "2\n");
}

TEST_F(ConnectingTest, ATokenFileIsReadAsPeopleSaveIt) {
  const auto saved_as = [&](const std::string& format) {
    return Sh("printf '" + format +
              "' $(cat token) >saved\n"
              "SANDBOXD_TOKEN=other sandboxctl whoami --token-file saved");
  };
  for (const char* format : {"%s", R"(\357\273\277%s\r\n)", R"(\n  %s \n\n)"}) {
    EXPECT_THAT(saved_as(format).out, ContainsRegex("caller +token:")) << format;
  }
  EXPECT_THAT(saved_as(R"(\n%.0s)"), Gives(125, "", "is empty"));
  EXPECT_THAT(saved_as(R"(\377\376a\0%s)"), Gives(125, "", "UTF-16"));
  const std::string token = ReadHostFile(folder_.path() / "token").substr(0, 32);
  for (const char* format : {"SANDBOXD_TOKEN=%s", R"(%s\nmore)", "\"%s\""}) {
    const ProgramResult result = saved_as(format);
    EXPECT_THAT(result, Gives(125, "", "must hold just"));
    EXPECT_THAT(result.err, Not(HasSubstr(token)));
  }
}

}  // namespace
}  // namespace sandboxd::test
