#include "clients/cli/command_line.h"

#include <chrono>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

TEST(CommandLine, PassesTheCommandUnchanged) {
  EXPECT_THAT(
      ParseCommandLine({"exec", "box", "--", "a b", "", "[x,y]", "--", "++", "--help"})->argv,
      ElementsAre("a b", "", "[x,y]", "--", "++", "--help"));
}

TEST(CommandLine, ReadsTheFlagsOfRun) {
  const absl::StatusOr<Arguments> parsed =
      ParseCommandLine({"run", "-it", "--memory", "128M", "--pids=64", "--cpus", ".5", "--ttl",
                        "30s", "-e", "A=[1,2]", "-e", "B=c=d", "-e", "C=", "--", "true"});
  ASSERT_TRUE(parsed.ok()) << parsed.status();
  EXPECT_EQ(parsed->action, Action::kRun);
  EXPECT_TRUE(parsed->interactive && parsed->terminal);
  EXPECT_EQ(parsed->memory_bytes, 128U << 20U);
  EXPECT_EQ(parsed->max_processes, 64U);
  EXPECT_EQ(parsed->cpus, 0.5);
  EXPECT_EQ(parsed->ttl, std::chrono::seconds(30));
  EXPECT_THAT(parsed->environment,
              ElementsAre(Pair("A", "[1,2]"), Pair("B", "c=d"), Pair("C", "")));
}

TEST(CommandLine, TakesGlobalFlagsOnEitherSide) {
  EXPECT_TRUE(ParseCommandLine({"--json", "ls"})->json);
  EXPECT_TRUE(ParseCommandLine({"ls", "--json"})->json);
  EXPECT_EQ(ParseCommandLine({"get", "--address", "unix:a", "box"})->address, "unix:a");
}

TEST(CommandLine, TakesNamesThatAreAlsoCommands) {
  EXPECT_EQ(ParseCommandLine({"events", "run"})->sandbox_id, "run");
  EXPECT_THAT(ParseCommandLine({"rm", "ls", "run"})->sandbox_ids, ElementsAre("ls", "run"));
}

TEST(CommandLine, TakesSignalsByNameOrNumber) {
  for (const char* name : {"15", "TERM", "sigterm"}) {
    EXPECT_EQ(ParseCommandLine({"kill", "-s", name, "box", "x"})->signal, SIGTERM);
  }
}

TEST(CommandLine, HelpsWithTheChosenCommand) {
  EXPECT_THAT(ParseCommandLine({"exec", "--help"})->help, HasSubstr("ID -- ARGV"));
}

TEST(CommandLine, NamesWhatIsWrong) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{}, "name a command"},
      {{"frob"}, "unknown command \"frob\""},
      {{"run"}, "nothing to run"},
      {{"run", "ls", "-l"}, "goes after --"},
      {{"run", "--image", "x", "--", "ls"}, "unknown flag \"--image\""},
      {{"run", "--json", "--", "ls"}, "--json"},
      {{"exec", "--", "ls"}, "ID is required"},
      {{"get", "a", "b"}, "unexpected argument \"b\""},
      {{"ls", "--", "a"}, "only run and exec"},
      {{"create", "--memory", "lots"}, "--memory"},
      {{"create", "--memory", "0"}, "above zero"},
      {{"run", "--timeout", "0s", "--", "true"}, "above zero"},
      {{"create", "--pids", "-1"}, "--pids"},
      {{"create", "--cpus", "nan"}, "--cpus"},
      {{"create", "--backend", ""}, "empty"},
      {{"create", "--label", "a"}, "KEY=VALUE"},
      {{"create", "--ttl", "1s", "--idle-timeout", "1s"}, "excludes"},
      {{"kill", "-s", "0", "a", "b"}, "not a signal"},
  };
  for (const auto& [words, expected] : cases) {
    EXPECT_THAT(ParseCommandLine(words).status().message(), HasSubstr(expected));
  }
}

}  // namespace
}  // namespace sandboxd::cli
