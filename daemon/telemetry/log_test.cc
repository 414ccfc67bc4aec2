#include "daemon/telemetry/log.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "gtest/gtest.h"

namespace sandboxd {
namespace {

// The log is started once in a process, so each case has its own.
[[noreturn]] void LogHostileText(LogFormat format) {
  StartLogging(LogLevel::kInfo, format);
  Log(LogLevel::kDebug, "hidden");
  Log(LogLevel::kWarning, "it broke", {{"id", "sb-1"}, {"error", "a\" b=\n{}\xFF"}});
  FlushLog();
  std::quick_exit(0);
}

[[noreturn]] void FloodAPipeThatNobodyReads() {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0 || dup2(ends[1], STDERR_FILENO) < 0) std::abort();
  StartLogging(LogLevel::kInfo, LogFormat::kText);
  for (int i = 0; i < 20'000; ++i) Log(LogLevel::kInfo, "line", {{"text", std::string(200, 'x')}});
  FlushLog();
  std::quick_exit(0);
}

TEST(LogDeathTest, AValueCannotForgeATextLineOrAField) {
  EXPECT_EXIT(LogHostileText(LogFormat::kText), testing::ExitedWithCode(0),
              R"(^[-0-9T:.]+Z warning it broke id=sb-1 error="a\\" b=\\x0a\{\}\\xff".$)");
}

TEST(LogDeathTest, JsonLinesAreEscaped) {
  EXPECT_EXIT(LogHostileText(LogFormat::kJson), testing::ExitedWithCode(0),
              R"(^\{"time":"[-0-9T:.]+Z","level":"warning","message":"it broke","id":"sb-1",)"
              R"("error":"a\\" b=\\n\{\}\\ufffd"\}.$)");
}

TEST(LogDeathTest, AStalledStderrHoldsNobodyUp) {
  EXPECT_EXIT(FloodAPipeThatNobodyReads(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace sandboxd
