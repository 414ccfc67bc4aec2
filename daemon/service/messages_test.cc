#include "daemon/service/messages.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <string>

#include "base/bounded_output.h"
#include "daemon/service/exec_messages.h"
#include "daemon/service/file_messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/validation.h"
#include "daemon/testing/fixtures.h"
#include "sandboxd/v1/exec.pb.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;

// The value is the start of the SHA-256 of the message's wire form. If this fails, retries that
// span an upgrade of the daemon would be refused.
TEST(MessagesTest, TheFingerprintNeverChanges) {
  v1::Command command;
  command.set_shell("x");
  for (const char* name : {"C", "A", "B"}) (*command.mutable_environment())[name] = "1";
  EXPECT_EQ(Fingerprint(command), 0xea4e6e934e9d58daU);
}

TEST(MessagesTest, NamesFromASandboxAreAlwaysUtf8) {
  v1::FileInfo message;
  WriteFileInfo({.name = "caf\xE9",
                 .modify_time = std::chrono::system_clock::time_point(-1ns),
                 .link_target = "\u65E5"},
                message);
  EXPECT_EQ(message.name(), "caf\uFFFD");
  EXPECT_EQ(message.raw_name(), "caf\xE9");
  EXPECT_EQ(message.raw_link_target(), "");
  EXPECT_EQ(message.modify_time().seconds(), -1);
  EXPECT_EQ(message.modify_time().nanos(), 999'999'999);
}

TEST(MessagesTest, UsersAreNamesOrNumbers) {
  for (const char* user :
       {"", "root", "0", "1000:1000", "www-data:_ssh", "machine$", "4294967294"}) {
    EXPECT_THAT(CheckUser("user", user), IsOk()) << user;
  }
  for (const char* user :
       {":", "a:", ":b", "a:b:c", "-1", "a b", "a\n", "../x", "4294967295", "4294967296"}) {
    EXPECT_THAT(CheckUser("user", user), FailsWith(Reason::kInvalidArgument, "user")) << user;
  }
}

TEST(MessagesTest, AListTakesOnlyItsOwnTokens) {
  EXPECT_EQ(ReadToken("t", "files", MakeToken("files", "\xFF:")).value(), "\xFF:");
  EXPECT_EQ(ReadNumberToken("t", "execs", "").value(), 0);
  for (const std::string& token :
       {MakeToken("files", "1"), MakeToken("execs", "x"), std::string("!")}) {
    EXPECT_THAT(ReadNumberToken("t", "execs", token), FailsWith(Reason::kInvalidArgument, "t \""));
  }
}

TEST(BoundedOutputTest, EachStreamIsSureOfHalfAndNeverHasAGap) {
  const auto kept = [](BoundedOutput output) {
    v1::RunResponse response;
    output.MoveTo(response);
    return response.stdout() + response.stderr();
  };
  BoundedOutput output(10);
  output.Add(/*is_stdout=*/true, 0, "0123456789ab");
  output.Add(/*is_stdout=*/false, 0, "ABC");
  output.Add(/*is_stdout=*/true, 12, "c");
  EXPECT_EQ(kept(output), "0123456ABC");
  output.Add(/*is_stdout=*/false, 3, "DEFGH");
  EXPECT_EQ(kept(output), "01234ABCDE");
}

TEST(BoundedOutputTest, KeepsAsMuchOfEachStartAsFitsInAnyOrderOfPieces) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  for (int i = 0; i < 1000; ++i) {
    const size_t limit = random() % 40;
    BoundedOutput output(limit);
    std::string out;
    std::string err;
    for (size_t pieces = random() % 10; pieces > 0; --pieces) {
      std::string& stream = random() % 2 == 0 ? out : err;
      const std::string piece(random() % 10, static_cast<char>('a' + pieces));
      output.Add(&stream == &out, stream.size(), piece);
      stream += piece;
    }
    v1::RunResponse response;
    response.mutable_exec()->set_stdout_bytes(out.size());
    response.mutable_exec()->set_stderr_bytes(err.size());
    output.MoveTo(response);
    ASSERT_EQ(response.stdout(), out.substr(0, limit - std::min(err.size(), limit / 2))) << i;
    ASSERT_EQ(response.stderr(), err.substr(0, limit - response.stdout().size())) << i;
    ASSERT_EQ(response.stdout().size() + response.stdout_dropped_bytes(), out.size()) << i;
    ASSERT_EQ(response.stderr().size() + response.stderr_dropped_bytes(), err.size()) << i;
  }
}

}  // namespace
}  // namespace sandboxd
