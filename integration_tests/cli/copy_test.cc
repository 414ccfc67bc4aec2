#include <csignal>

#include "integration_tests/cli/cli_fixture.h"

namespace sandboxd::test {
namespace {

using CopyTest = CliTest;

TEST_F(CopyTest, FilesOfAnySizeKeepTheirBytesAndMode) {
  EXPECT_EQ(Out(R"(
      for size in 0 262144 4194305; do
        head -c $size /dev/urandom >in; chmod 751 in
        sandboxctl cp in box:d/e/f
        sandboxctl cp box:/workspace/d/e/f out
        cmp in out; stat -c %a out
      done)"),
            "751\n751\n751\n");
}

TEST_F(CopyTest, UploadsLandWhereCpPutsThem) {
  EXPECT_EQ(Out(R"(
      mkdir tree; echo 1 >tree/a; echo 2 >./x:y
      sandboxctl cp tree box:new
      sandboxctl cp tree/ box:new
      sandboxctl cp tree/. box:
      sandboxctl cp ./x:y box:made/
      sandboxctl exec box -- find . -type f | sort)"),
            "./a\n./made/x:y\n./new/a\n./new/tree/a\n");
}

TEST_F(CopyTest, DownloadsLandWhereCpPutsThem) {
  EXPECT_EQ(Out(R"(
      sandboxctl exec box -- sh -c 'mkdir tree; echo 1 >tree/a; echo 2 >b'
      sandboxctl cp box:tree new
      sandboxctl cp box:tree new
      sandboxctl cp box:tree/. .
      sandboxctl cp box:b new/
      find . -type f | sort)"),
            "./a\n./new/a\n./new/b\n./new/tree/a\n");
}

TEST_F(CopyTest, ATreeSurvivesTheRoundTrip) {
  Out(R"sh(
      mkdir -p in/empty in/sub; cd in
      for name in 'caf\351' 'caf\303\251' 'cafe\314\201' 'a\nb' ' -x'; do
        seq 1000 >"sub/$(printf "$name")"
      done
      seq 1000000 >big; ln big twin; ln -s ../nowhere link; mkfifo -m 600 fifo
      chmod 600 big; chmod 700 empty; chmod 750 .; touch -d 2001-02-03 big sub; cd ..
      sandboxctl cp in "box:$(printf 'tr\377e')"
      sandboxctl cp "box:$(printf 'tr\377e')" out)sh");
  const auto listing = [&](const std::string& tree) {
    return Out("cd " + tree + R"(; find . -printf '%p %y %m %n %l\n' | sort
        stat -c %Y big sub; cksum big sub/*)");
  };
  EXPECT_EQ(listing("out"), listing("in"));
}

TEST_F(CopyTest, ADashIsTheBytesOfAFileOrATarOfATree) {
  EXPECT_EQ(Out("echo hi | sandboxctl cp - box:f; sandboxctl cp box:f -"), "hi\n");
  EXPECT_EQ(Out("echo 1 >a; tar c a | sandboxctl cp - box:d/; sandboxctl cp box:d - | tar xO"),
            "1\n");
  EXPECT_THAT(Sh("seq 1000 | sandboxctl cp - box:d"), Gives(125, "", "archive"));
}

TEST_F(CopyTest, ADownloadBringsNoSetuidBitsAndFollowsNoLinks) {
  EXPECT_EQ(Out(R"(
      echo canary >canary
      sandboxctl exec box -- sh -c 'mkdir d; echo x >f; chmod 6755 f; cp -p f d/g; ln -s ../canary d/f'
      sandboxctl cp box:d out; sandboxctl cp box:f single
      stat -c %a out/g single)"),
            "755\n755\n");
  EXPECT_THAT(Sh("sandboxctl cp box:f out"), Gives(125, "", "link"));
  EXPECT_EQ(Out("cat canary"), "canary\n");
}

TEST_F(CopyTest, ADownloadObeysTheUmaskAndOpensUpNothingThatExists) {
  EXPECT_EQ(Out(R"(
      umask 027; mkdir -p out/old; touch out/old/f single; chmod 700 out/old; chmod 600 out/old/f single
      sandboxctl exec box -- sh -c 'mkdir -p d/old d/new; touch d/old/f d/new/f; chmod -R 777 d'
      sandboxctl cp box:d/. out; sandboxctl cp box:d/new/f single
      stat -c %a out/old out/old/f single out/new out/new/f)"),
            "700\n600\n600\n750\n750\n");
}

TEST_F(CopyTest, AnUploadKeepsAFilesModeAndCanBeRepeatedOverAReadOnlyTree) {
  EXPECT_EQ(Out(R"(
      mkdir -p tree/closed; touch tree/closed/f run.sh; chmod 555 tree/closed
      sandboxctl exec box -- install -m 755 /dev/null run.sh
      sandboxctl cp run.sh box:; sandboxctl cp tree box:; sandboxctl cp tree box:
      chmod 755 tree/closed; sandboxctl exec box -- stat -c %a run.sh tree/closed)"),
            "755\n555\n");
}

TEST_F(CopyTest, AFailedDownloadKeepsTheOldFile) {
  Out("seq 1000000 | sandboxctl cp - box:f; echo old >f");
  EXPECT_THAT(Sh("ulimit -f 100; sandboxctl cp box:f f"), Gives(125, "", "too large"));
  EXPECT_EQ(Out("ls -A; cat f"), "f\nold\n");
}

TEST_F(CopyTest, AnInterruptedUploadKeepsTheOldFile) {
  Out("echo old | sandboxctl cp - box:f; mkfifo pipe");
  Subprocess cli(Script("exec sandboxctl cp - box:f 0<>pipe"));
  Out("seq 500000 >pipe");
  cli.Signal(SIGINT);
  EXPECT_EQ(cli.Wait(), 130);
  EXPECT_EQ(Out("sandboxctl cp box:f -"), "old\n");
}

TEST_F(CopyTest, APipeIsWrittenToAndNotReplaced) {
  EXPECT_EQ(Out(R"(
      echo hi | sandboxctl cp - box:f; mkfifo pipe
      cat pipe & sandboxctl cp box:f pipe; wait; test -p pipe)"),
            "hi\n");
}

TEST_F(CopyTest, MistakesNameTheirCause) {
  Out("touch f; mkdir d; sandboxctl cp f box:f");
  EXPECT_THAT(Sh("sandboxctl cp f g"), Gives(125, "", "ID:PATH"));
  EXPECT_THAT(Sh("sandboxctl cp box:f box:g"), Gives(125, "", "ID:PATH"));
  EXPECT_THAT(Sh("sandboxctl cp absent box:"), Gives(125, "", "absent"));
  EXPECT_THAT(Sh("sandboxctl cp box:absent ."), Gives(125, "", "absent"));
  EXPECT_THAT(Sh("sandboxctl cp box:f absent/"), Gives(125, "", "absent"));
  EXPECT_THAT(Sh("sandboxctl cp d box:f"), Gives(125, "", "onto the file"));
  EXPECT_THAT(Sh("sandboxctl cp box:/tmp f"), Gives(125, "", "onto the file"));
  EXPECT_THAT(Sh("yes | sandboxctl cp - box:/usr/f"), Gives(125, "", "/usr/f"));
  EXPECT_THAT(Sh("sandboxctl exec box -- mkdir -m0 locked; sandboxctl cp box:locked ."),
              Gives(125, "", "Permission denied"));
  EXPECT_EQ(Out("ls -A"), "d\nf\n");
}

}  // namespace
}  // namespace sandboxd::test
