// Images, snapshots and volumes in the engine.

#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "integration_tests/egress/mock.h"
#include "integration_tests/engines/docker/docker_fixture.h"
#include "integration_tests/harness/callers.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;

TEST_F(DockerTest, AnImageWithNoShellAndNoUsersWorks) {
  ASSERT_OK(Start());
  const std::string layer =
      MakeTar({{.path = "busybox", .mode = 0755, .contents = OnHost("cat $(command -v busybox)")}});
  const std::string config =
      R"({"Entrypoint":["/absent"],"Volumes":{"/workspace":{}},"Env":["A=b"]})";
  ASSERT_OK(Import(client(), TestImage{{layer}, config}.Saved("bare:1")));
  const TestSandbox box = Create("image: 'bare:1'");
  const auto run = [&](const std::string& applet) {
    return Must(box.Call<rpc::Run>("command { argv: ['/busybox', '" + applet + "'] }")).stdout();
  };
  EXPECT_EQ(run("id"), "uid=1000(user) gid=1000(user)\n");
  EXPECT_EQ(run("pwd"), "/workspace\n");
  EXPECT_THAT(run("env"), HasSubstr("A=b\n"));
  for (const char* const path : {"f", "/tmp/f", "/home/user/f"}) EXPECT_OK(box.Write(path, "x"));
  EXPECT_EQ(Must(Create(FromSnapshotOf(box)).Read("f")), "x");
}

TEST_F(DockerTest, AnImagesUserAndDirectoryHoldAlsoInItsForks) {
  ASSERT_OK(Start());
  const std::string config = R"({"User":"77:78","WorkingDir":"/app","Env":["A=b"]})";
  ASSERT_OK(Import(client(), TestImage{{ShellLayer()}, config}.Saved("app:1")));
  const TestSandbox box = Create("image: 'app:1'");
  const std::string describe = "echo $(id -u) $(id -g) $PWD $A; touch /workspace/f";
  EXPECT_EQ(box.Output(describe), "77 78 /app b\n");
  EXPECT_EQ(Create(FromSnapshotOf(box)).Output(describe), "77 78 /app b\n");
}

TEST_F(DockerTest, APrivateImageIsPulledOnlyForItsTenant) {
  const TempDir layout;
  const std::string secret = MakeTar({{.path = "private", .contents = "canary"}});
  TestImage{{ShellLayer(), secret}}.WriteLayout(layout.path(), "latest");
  const Mock blobs("image_registry.py", {layout.path(), ""});
  const Mock registry("image_registry.py",
                      {layout.path(), "Basic " + absl::Base64Escape("robot:made-up-word"),
                       absl::StrCat(blobs.port())});
  const std::string host = absl::StrCat("127.0.0.1:", registry.port());
  daemon_.options().environment["PASSWORD"] = "made-up-word";
  ASSERT_OK(Start("engine_images = true\n[registries.'" + host +
                  "']\nplain_http = true\nusername = 'robot'\npassword_env = 'PASSWORD'"));
  const std::string request = "image: '" + host + "/private'";
  const TestSandbox box = Create(request);
  EXPECT_EQ(box.Output("cat /private"), "canary");

  const Client other = CallerOf(client(), "other");
  EXPECT_THAT(other.Call<rpc::CreateSandbox>(request), FailsWith("POLICY_DENIED"));
  // The engine would take this for the layer that it has.
  const std::string forged = absl::StrReplaceAll(TestImage{{ShellLayer(), secret}}.Saved("mine:1"),
                                                 {{"canary", "forged"}});
  EXPECT_THAT(Import(other, forged), FailsWith("INVALID_IMAGE"));
}

TEST_F(DockerTest, TheEnginesOwnImagesAreForTenantsOnlyIfTheConfigSaysSo) {
  const TempDir nothing;
  const Mock registry("image_registry.py", {nothing.path(), ""});
  const std::string host = absl::StrCat("127.0.0.1:", registry.port());
  const std::string listed = "[registries.'" + host + "']\nplain_http = true";
  Docker("load", TestImage{{ShellLayer()}}.Saved(host + "/built:1"));
  const std::string request = "image: '" + host + "/built:1'";
  ASSERT_OK(Start(listed));
  EXPECT_THAT(client().Call<rpc::CreateSandbox>(request), FailsWith("IMAGE_NOT_FOUND"));
  ASSERT_OK(Start("engine_images = true\n" + listed));
  const TestSandbox box = Create(request);
  EXPECT_EQ(box.Output("id -u"), "1000\n");
  box.Delete();
  Docker("rmi " + host + "/built:1");
}

TEST_F(DockerTest, ASnapshotNamesTheVolumesOfAnImageOfTheEngine) {
  const std::string image = "sandboxd.test/volumes:1";
  Docker("load", TestImage{{ShellLayer()}, R"({"Volumes":{"/data":{}}})"}.Saved(image));
  const std::string images = Docker("images -aq | sort");
  daemon_.options().config = absl::StrReplaceAll(Config(), {{kEngineImage, image}});
  ASSERT_OK(daemon_.Start());
  ASSERT_OK(client().Call<rpc::CreateVolume>("name: 'own'"));
  const TestSandbox box = Create("mounts { volume: 'own' path: '/own' }");
  const v1::Snapshot snapshot = Must(box.Call<rpc::CreateSnapshot>()).snapshot();
  EXPECT_THAT(snapshot.skipped(), testing::ElementsAre("/data: a VOLUME of the image"));
  EXPECT_EQ(snapshot.skipped_total(), 1);
  box.Delete();
  EXPECT_OK(client().Call<rpc::DeleteSnapshot>("snapshot_id: '" + snapshot.id() + "'"));
  EXPECT_OK(client().Call<rpc::DeleteVolume>("name: 'own'"));
  // The snapshot is built on the image, so it goes first.
  EXPECT_TRUE(WaitUntil([&] { return Docker("images -aq | sort") == images; }));
  Docker("rmi " + image);
}

TEST_F(DockerTest, TheEnginePullsTheImageOfTheConfig) {
  const TempDir layout;
  TestImage{{ShellLayer()}}.WriteLayout(layout.path(), "latest");
  const Mock registry("image_registry.py", {layout.path(), ""});
  const std::string image = absl::StrCat("127.0.0.1:", registry.port(), "/open");
  for (const std::string tag : {":absent", ":latest"}) {
    if (daemon_.pid() > 0) daemon_.Stop();
    daemon_.options().config = absl::StrReplaceAll(Config(), {{kEngineImage, image + tag}});
    ASSERT_OK(daemon_.Start());
    if (tag == ":absent") {
      EXPECT_THAT(client().Call<rpc::CreateSandbox>(), FailsWith("PULL_FAILED", image + tag));
    }
  }
  const TestSandbox box = Create();
  EXPECT_EQ(box.Output("id -u"), "1000\n");
  box.Delete();
  Docker("rmi " + image);
}

TEST_F(DockerTest, AllThatIsDeletedLeavesTheEngineAndNothingElseDoes) {
  const std::string before = Census();
  ASSERT_OK(Start());
  ASSERT_OK(Import(client(), TestImage{{ShellLayer()}}.Saved("shell:1")));
  ASSERT_OK(client().Call<rpc::CreateVolume>("name: 'cache'"));
  const std::string mount = "mounts { volume: 'cache' path: '/home/user/my files/cache' } ";
  const TestSandbox parent = Create(mount);
  parent.Output("touch ~/a ~/'my files/b' ~/'my files/cache/c' d");
  const std::string first = Must(parent.Call<rpc::CreateSnapshot>()).snapshot().id();
  const TestSandbox child = Create("snapshot: '" + first + "'");
  const std::string second = Must(child.Call<rpc::CreateSnapshot>()).snapshot().id();
  parent.Delete();
  child.Delete();
  EXPECT_OK(client().Call<rpc::DeleteSnapshot>("snapshot_id: '" + first + "'"));

  ASSERT_OK(Start());
  const TestSandbox fork = Create(mount + "snapshot: '" + second + "'");
  EXPECT_EQ(fork.Output("ls . ~/'my files/cache' | grep -x ."), "d\nc\n");
  fork.Delete();
  EXPECT_OK(client().Call<rpc::DeleteSnapshot>("snapshot_id: '" + second + "'"));
  EXPECT_OK(client().Call<rpc::DeleteImage>("reference: 'shell:1'"));
  EXPECT_OK(client().Call<rpc::DeleteVolume>("name: 'cache'"));
  EXPECT_TRUE(WaitUntil([&] { return Census() == before; })) << Census() << "\nwas\n" << before;
}

TEST_F(DockerTest, AnImageThatWasPrunedIsReportedAndCanComeAgain) {
  ASSERT_OK(Start());
  const std::string archive = TestImage{{ShellLayer()}}.Saved("shell:1");
  ASSERT_OK(Import(client(), archive));
  const TestSandbox box = Create("image: 'shell:1'");
  const std::string name = Inspect(box.Get().native_id(), "{{.Config.Image}}");
  box.Delete();
  Docker("rmi " + name);
  EXPECT_THAT(client().Call<rpc::CreateSandbox>("image: 'shell:1'"),
              FailsWith("IMAGE_NOT_FOUND", "removed from the container engine"));
  ASSERT_OK(Import(client(), archive));
  EXPECT_EQ(Create("image: 'shell:1'").Output("echo ok"), "ok\n");
}

}  // namespace
}  // namespace sandboxd::test
