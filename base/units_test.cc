#include "base/units.h"

#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using ::testing::AnyOf;
using ::testing::HasSubstr;

// The count, or the message.
std::string ResultOf(std::string_view kind, std::string_view text) {
  if (kind == "size") {
    const absl::StatusOr<uint64_t> size = ParseSize(text);
    return size.ok() ? absl::StrCat(*size) : std::string(size.status().message());
  }
  const absl::StatusOr<std::chrono::nanoseconds> time = ParseDuration(text);
  return time.ok() ? absl::StrCat(time->count()) : std::string(time.status().message());
}

TEST(UnitsTest, ReadsEachSpellingAsTheClientsDo) {
  std::ifstream table("base/unit_spellings.txt");
  int cases = 0;
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#')) continue;
    const std::vector<std::string> parts = absl::StrSplit(line, '|');
    ASSERT_EQ(parts.size(), 3) << line;
    EXPECT_THAT(ResultOf(parts[0], parts[1]), AnyOf(parts[2], HasSubstr(" is " + parts[2] + ";")));
    ++cases;
  }
  EXPECT_GT(cases, 0);
}

TEST(UnitsTest, Formats) {
  EXPECT_EQ(FormatSize(0), "0B");
  EXPECT_EQ(FormatSize(1023), "1023B");
  EXPECT_EQ(FormatSize((1U << 20U) - 1), "1MiB");
  EXPECT_EQ(FormatSize(uint64_t{3} << 29U), "1.5GiB");
  EXPECT_EQ(FormatDuration(0s), "0s");
  EXPECT_EQ(FormatDuration(90min), "1h30m");
  EXPECT_EQ(*ParseDuration(FormatDuration(25h + 1ns)), 25h + 1ns);
}

}  // namespace
}  // namespace sandboxd
