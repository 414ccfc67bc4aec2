#include "backends/linux/id_ranges.h"

#include "gtest/gtest.h"

namespace sandboxd {
namespace {

std::string Show(std::optional<IdRange> ids) {
  return ids ? std::to_string(ids->first) + '+' + std::to_string(ids->count) : "none";
}

TEST(IdRangesTest, FindsTheLargestGrantByNameOrNumber) {
  constexpr std::string_view kText =
      "other:1:999999\nann:100000:65536\r\n1000:300000:131072\nbob:5:10\nzed:0:65536\nbig:"
      "4294967290:65536";
  EXPECT_EQ(Show(FindSubordinateIds(kText, "ann", 7)), "100000+65536");
  EXPECT_EQ(Show(FindSubordinateIds(kText, "ann", 1000)), "300000+131072");
  for (const char* unusable : {"bob", "zed", "big", "an"}) {
    EXPECT_EQ(Show(FindSubordinateIds(kText, unusable, 7)), "none") << unusable;
  }
}

TEST(IdRangesTest, TakesOnlyWhatTheNamespaceMaps) {
  EXPECT_EQ(Show(LargestMappedPart("         0          0 4294967295\n", {70000, 65536})),
            "70000+65536");
  constexpr std::string_view kContainer = "0 1000 1\n1 100000 65536\n";
  EXPECT_EQ(Show(LargestMappedPart(kContainer, {70000, 65536})), "none");
  EXPECT_EQ(Show(LargestMappedPart(kContainer, {1, UINT32_MAX - 1})), "1+65536");
}

TEST(IdAllocatorTest, SharesIdsOnlyWhenNoneAreFree) {
  IdAllocator ids({100, 3 * kIdsPerSandbox});
  ids.Retake("old", 100 + kIdsPerSandbox);
  EXPECT_EQ(Show(ids.Take("a")), "100+65536");
  EXPECT_EQ(Show(ids.Take("b")), "131172+65536");
  EXPECT_EQ(Show(ids.Take("c")), "100+65536");
  ids.Return("b");
  EXPECT_EQ(Show(ids.Take("d")), "131172+65536");
}

TEST(IdAllocatorTest, ASmallRangeIsUsedWhole) {
  EXPECT_EQ(Show(IdAllocator({1, 5000}).Take("a")), "1+5000");
}

}  // namespace
}  // namespace sandboxd
