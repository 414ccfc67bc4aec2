#include "base/units.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

TEST(UnitsTest, EverySizeUnitIsBinary) {
  for (const char* text :
       {"512M", "512m", "512MB", "512MiB", "512Mi", " 512 mib ", "0.5G", ".5g"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), uint64_t{512} << 20U) << text;
  }
  EXPECT_EQ(*ParseSize("4096"), 4096);
  EXPECT_EQ(*ParseSize("0"), 0);
  EXPECT_EQ(*ParseSize("9223372036854775807"), (uint64_t{1} << 63U) - 1);
}

TEST(UnitsTest, DurationsAddUpAndABareNumberCountsSeconds) {
  for (const char* text : {"1h30m", "1H 30M", "90m", "90 minutes", "1.5h", "5400", "5400s"}) {
    EXPECT_EQ(ParseDuration(text).value_or(0s), 90min) << text;
  }
  EXPECT_EQ(*ParseDuration("0.1"), 100ms);
  EXPECT_EQ(*ParseDuration("2d"), 48h);
}

TEST(UnitsTest, ALittleNeverBecomesZero) {
  EXPECT_EQ(*ParseSize("0.0000000000000000000000001k"), 1);
  EXPECT_EQ(*ParseDuration("0.1ns"), 1ns);
}

TEST(UnitsTest, RefusesWithTheCause) {
  for (const char* text : {"", "M", ".", "1.2.3M", "1,5G", "1G2M", "1e9", "12X", "0x10", "1 2"}) {
    EXPECT_THAT(ParseSize(text).status().message(), HasSubstr("is no size")) << text;
  }
  for (const char* text : {"", "s", "1h30", "inf", "nan", "1y", "1:30"}) {
    EXPECT_THAT(ParseDuration(text).status().message(), HasSubstr("is no duration")) << text;
  }
  EXPECT_THAT(ParseSize("-1M").status().message(), HasSubstr("negative"));
  EXPECT_THAT(ParseSize("8192P").status().message(), HasSubstr("too large"));
  EXPECT_THAT(ParseSize(std::string(60, '9')).status().message(), HasSubstr("too large"));
  EXPECT_THAT(ParseDuration("100000d100000d").status().message(), HasSubstr("too large"));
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
