#include "integration_tests/bench/report.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "integration_tests/bench/chart.h"

namespace sandboxd::bench {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Quantile, InterpolatesBetweenSortedSamples) {
  EXPECT_DOUBLE_EQ(Quantile({9, 1, 5}, 0.5), 5);
  EXPECT_DOUBLE_EQ(Quantile({4, 1, 2, 3}, 0.5), 2.5);
  EXPECT_DOUBLE_EQ(Quantile({0, 100}, 0.99), 99);
  EXPECT_DOUBLE_EQ(Quantile({7}, 0.99), 7);
}

TEST(Report, JudgesTheRatioOfTheMediansOrElseTheMedian) {
  EXPECT_TRUE(MeetsTarget({"a", "ms", {30, 30, 900}, "b", {20}, 1.5}));
  EXPECT_FALSE(MeetsTarget({"a", "ms", {31}, "b", {20, 20, 900}, 1.5}));
  EXPECT_TRUE(MeetsTarget({"a", "MiB", {1.4}, "", {}, 1.5}));
  const Report missed = {{{"a", "MiB", {1.6}, "", {}, 1.5}}};
  EXPECT_THAT(AsTable(missed), HasSubstr("MISS"));
  EXPECT_THAT(AsJson(missed), HasSubstr("\"pass\": false"));
}

TEST(Report, JudgesADifferenceWhereTheRowSaysSo) {
  const Report within = {{{"a", "ms", {0.9}, "b", {0.1}, 1, Rule::kDifferenceAtMost}}};
  EXPECT_TRUE(MeetsTarget(within.rows[0]));
  EXPECT_THAT(AsTable(within), HasSubstr("+0.80 ms"));
  EXPECT_THAT(AsJson(within), HasSubstr("\"difference\": 0.8"));
  EXPECT_FALSE(MeetsTarget({"a", "ms", {101.1}, "b", {100}, 1, Rule::kDifferenceAtMost}));
}

TEST(Report, JudgesARateFromBelowAndARowWithoutTargetNotAtAll) {
  EXPECT_TRUE(MeetsTarget({"a", "/s", {300}, "b", {200}, 1, Rule::kRatioAtLeast}));
  EXPECT_FALSE(MeetsTarget({"a", "/s", {199}, "b", {200}, 1, Rule::kRatioAtLeast}));
  EXPECT_FALSE(MeetsTarget({"a", "/s", {0}, "b", {0}, 1, Rule::kRatioAtLeast}));
  const Report shown = {{{"a", "MiB", {7}}}};
  EXPECT_TRUE(MeetsTarget(shown.rows[0]));
  EXPECT_THAT(AsTable(shown), AllOf(HasSubstr("7.00 MiB"), Not(HasSubstr("pass"))));
  EXPECT_THAT(AsJson(shown), Not(HasSubstr("pass")));
}

TEST(Report, NamesTheHardwareAndWhatWasNotMeasured) {
  const Report report = {.unmeasured = {{"w", "no root"}}, .hardware = {.cpu = "Z80", .cores = 3}};
  EXPECT_THAT(AsTable(report),
              AllOf(HasSubstr("3 cores of Z80"), HasSubstr("w was not measured: no root")));
  EXPECT_THAT(AsJson(report), AllOf(HasSubstr("\"cpu\": \"Z80\""), HasSubstr("\"rows\": []"),
                                    HasSubstr("\"cause\": \"no root\"")));
}

TEST(Chart, DrawsBarsToScaleAndHidesNoMissOrCaveat) {
  const Report report = {.rows = {{"churn", "/s", {100}, "b", {200}, 1, Rule::kRatioAtLeast}},
                         .hardware = {.cpu = "<&>"},
                         .quick = true};
  EXPECT_THAT(AsChart(report).value(),
              AllOf(HasSubstr(">10.0 ms<"), HasSubstr("width=\"370.0\""), HasSubstr(">5.0 ms<"),
                    HasSubstr("width=\"185.0\""), HasSubstr("missed"), HasSubstr("--quick"),
                    HasSubstr("&lt;&amp;&gt;")));
  EXPECT_FALSE(AsChart({.rows = {{"other", "ms", {1}}}}).ok());
}

}  // namespace
}  // namespace sandboxd::bench
