// Credentials, and an API server in trouble.

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "integration_tests/engines/kubernetes/cluster_fixture.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class KubernetesApi : public Kubernetes {
 protected:
  void UseUser(const std::string& user, const std::string& more_of_cluster = "") {
    UseKubeconfig(absl::StrCat("server: 'https://10.200.0.1:6443', certificate-authority: ",
                               (cluster_ / "ca.crt").string(), more_of_cluster),
                  user);
  }

  // `script` may use $CLUSTER, and prints the credential's status.
  void UsePlugin(const std::string& script) {
    const std::string file =
        WriteFile("plugin", absl::StrCat("set -e; cd \"$(dirname \"$0\")\"\n", R"(
echo "$KUBERNETES_EXEC_INFO" >>runs
status=$()",
                                         script, R"()
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": %s}' \
  "$status")"));
    UseUser(absl::StrCat(
        "exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [", file,
        "], provideClusterInfo: true, env: [{name: CLUSTER, value: ", cluster_.string(), "}]}"));
  }
  std::vector<std::string> PluginRuns() const {
    return absl::StrSplit(ReadHostFile(files_.path() / "runs"), '\n', absl::SkipEmpty());
  }

  void UseRelay() {
    relay_.emplace(
        Program{.argv = {"/usr/bin/python3", "integration_tests/engines/kubernetes/api_relay.py",
                         cluster_, files_.path()}});
    ASSERT_TRUE(WaitUntil([&] { return relay_->out().ends_with('\n'); })) << relay_->err();
    UseKubeconfig(
        absl::StrCat("server: 'http://127.0.0.1:", absl::StripAsciiWhitespace(relay_->out()), "'"),
        "");
  }
  void Cause(const std::string& fault) const { WriteFile(fault, ""); }
  void Mend(const std::string& fault) const { std::filesystem::remove(files_.path() / fault); }
  bool HasHappened(const std::string& fault) const {
    return !std::filesystem::exists(files_.path() / fault);
  }
};

TEST_F(KubernetesApi, AClientCertificateServesAndTheServersNameIsVerified) {
  const std::string user = absl::StrCat("client-certificate: ", (cluster_ / "daemon.crt").string(),
                                        ", client-key: ", (cluster_ / "daemon.key").string());
  UseUser(user, ", tls-server-name: other.test");
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "other.test"));
  UseUser(user, ", tls-server-name: kubernetes.test");
  Start();
  EXPECT_EQ(Create().Output("echo ok"), "ok\n");
}

TEST_F(KubernetesApi, ATokenFileIsReadAgain) {
  UseUser("tokenFile: " + WriteFile("token", "made-up-and-wrong"));
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "401"));
  WriteFile("token", ReadHostFile(cluster_ / "daemon.token"));
  EXPECT_TRUE(AwaitAvailable());
  EXPECT_THAT(daemon_.log(), Not(HasSubstr("made-up-and-wrong")));
}

TEST_F(KubernetesApi, ATokenFileIsBounded) {
  std::string padded = ReadHostFile(cluster_ / "daemon.token");
  padded.resize(size_t{64} << 10U, '\n');
  UseUser("tokenFile: " + WriteFile("token", padded + "\n"));
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "larger than"));
  WriteFile("token", padded);
  EXPECT_TRUE(AwaitAvailable());
}

TEST_F(KubernetesApi, APluginIsRunAgainOnlyIfItsCredentialIsRefusedOrHasExpired) {
  UsePlugin(R"sh(token=wrong; [ "$(wc -l <runs)" = 1 ] || token=$(cat "$CLUSTER/daemon.token")
               echo "{\"token\": \"$token\"}")sh");
  Start();
  EXPECT_TRUE(Backend().available()) << Checks();
  EXPECT_THAT(PluginRuns(), testing::AllOf(testing::SizeIs(2),
                                           testing::Each(HasSubstr("https://10.200.0.1:6443"))));

  UsePlugin(R"sh(pem() { awk '{ printf "%s\\n", $0 }' "$CLUSTER/daemon.$1"; }
               printf '{"clientCertificateData": "%s", "clientKeyData": "%s",
                        "expirationTimestamp": "2020-01-01T00:00:00Z"}' "$(pem crt)" "$(pem key)")sh");
  Start();
  EXPECT_TRUE(Backend().available()) << Checks();
  EXPECT_GT(PluginRuns().size(), 4);

  UsePlugin("echo 'sign in first' >&2; exit 1");
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "plug-in \"sh\" failed"));
  EXPECT_TRUE(WaitUntil([&] { return absl::StrContains(daemon_.log(), "sign in first"); }));

  UseUser(
      "exec: {apiVersion: client.authentication.k8s.io/v1, command: no-such-plugin, "
      "installHint: ask your admin}");
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "ask your admin"));
}

TEST_F(KubernetesApi, InAPodItUsesTheServiceAccount) {
  kubeconfig_.clear();
  Start();
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "not in a pod"));

  const std::filesystem::path account = "secrets/kubernetes.io/serviceaccount";
  std::filesystem::create_directories(files_.path() / account);
  WriteFile(account / "token", Kubectl({"create", "token", "default"}));
  WriteFile(account / "ca.crt", ReadHostFile(cluster_ / "ca.crt"));
  WriteFile(account / "namespace", namespace_);
  Kubectl({"create", "rolebinding", "sandboxd", "--clusterrole", "sandboxd", "--serviceaccount",
           namespace_ + ":default"});
  daemon_.options().environment = {{"KUBERNETES_SERVICE_HOST", "10.200.0.1"},
                                   {"KUBERNETES_SERVICE_PORT", "6443"}};
  daemon_.options().prepare = [this] {
    CheckInChild(unshare(CLONE_NEWNS) == 0 &&
                     mount("", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                     mount(files_.path().c_str(), "/var/run", nullptr, MS_BIND, nullptr) == 0,
                 "mount the service account");
  };
  Start();
  ASSERT_TRUE(AwaitAvailable()) << Checks();
  EXPECT_EQ(Create().Output("echo ok"), "ok\n");
}

TEST_F(KubernetesApi, ACreateOutlastsThrottlingAConflictAndALostReplyAndNeverPolls) {
  UseRelay();
  Start();
  for (const char* fault : {"busy", "conflict", "twice"}) Cause(fault);
  const TestSandbox box = Create();
  EXPECT_EQ(box.Output("echo ok"), "ok\n");
  for (const char* fault : {"busy", "conflict", "twice"}) EXPECT_TRUE(HasHappened(fault)) << fault;
  EXPECT_EQ(PodNames(), box.id());

  const size_t so_far = relay_->out().size();
  Create();
  for (const auto line : absl::StrSplit(relay_->out().substr(so_far), '\n', absl::SkipEmpty())) {
    EXPECT_THAT(line, testing::ContainsRegex("^POST|networkpolicies|/exec|watch=true"));
  }
}

TEST_F(KubernetesApi, APodThatLandsAfterItsCreateHasFailedIsDeleted) {
  UseRelay();
  Start();
  Cause("late");
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE", "504"));
  // The daemon has looked for it, and found nothing to delete.
  ASSERT_TRUE(WaitUntil([&] { return absl::StrContains(relay_->out(), "/pods/"); }));
  Mend("late");
  EXPECT_TRUE(WaitUntil([&] { return absl::StrContains(relay_->out(), "DELETE"); }));
  EXPECT_TRUE(WaitUntil([&] { return PodNames().empty(); }));
}

TEST_F(KubernetesApi, WhatHappensWhileTheWatchIsLostIsFoundPageByPage) {
  UseRelay();
  Start();
  const std::array kept = {Create(), Create()};
  const TestSandbox deleted = Create();
  Cause("deaf");
  Kubectl({"delete", "pod", deleted.id(), "--force"});
  Cause("stale-watch");
  Cause("stale-page");
  Mend("deaf");
  ExpectEnd(deleted, v1::END_REASON_LOST, "its pod was deleted");
  EXPECT_TRUE(HasHappened("stale-watch"));
  EXPECT_TRUE(HasHappened("stale-page"));
  for (const TestSandbox& box : kept) EXPECT_EQ(box.Output("echo ok"), "ok\n");
}

TEST_F(KubernetesApi, SandboxesOutlastAnApiServerThatIsDownAlsoAtTheStart) {
  UseRelay();
  Start();
  const TestSandbox box = Create();
  const std::string command = box.Spawn("until [ -e go ]; do sleep 0.1; done; exit 7");
  Cause("down");
  EXPECT_THAT(TryCreate(), FailsWith("BACKEND_UNAVAILABLE"));
  Start();
  EXPECT_FALSE(Backend().available());
  Mend("down");
  const TestSandbox found = box.Via(daemon_.client());
  EXPECT_TRUE(WaitUntil([&] { return found.Write("go", "").ok(); }, std::chrono::minutes(2)));
  EXPECT_THAT(found.Wait(command), Exited(7));
}

}  // namespace
}  // namespace sandboxd::test
