#include "base/text.h"

#include <string>

#include "gtest/gtest.h"

namespace sandboxd {
namespace {

TEST(TextTest, AcceptsOnlyWellFormedUtf8) {
  EXPECT_TRUE(IsUtf8("aé日\U0001F600"));
  for (const char* bad : {"\x80", "\xC0\xAF", "\xE6\x97", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(bad)) << Printable(bad);
  }
}

TEST(TextTest, DropsOnlyALeadingByteOrderMark) {
  EXPECT_EQ(WithoutByteOrderMark("\uFEFFa\uFEFF"), "a\uFEFF");
  EXPECT_EQ(WithoutByteOrderMark("\xEF\xBB"), "\xEF\xBB");
  EXPECT_EQ(WithoutByteOrderMark(""), "");
}

TEST(TextTest, KnowsUtf16WithOrWithoutAMark) {
  using std::string_view_literals::operator""sv;
  for (const std::string_view wide : {"\xFF\xFE#\0"sv, "\xFE\xFF\0#"sv, "#\0"sv, "\0#"sv}) {
    EXPECT_TRUE(StartsAsUtf16(wide)) << Printable(wide);
  }
  for (const char* narrow : {"", "#", "\uFEFF#", "日"}) EXPECT_FALSE(StartsAsUtf16(narrow));
}

TEST(TextTest, ReplacesStrayBytes) { EXPECT_EQ(ToUtf8("a\xFF日"), "a\uFFFD日"); }

TEST(TextTest, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(Printable(std::string("日\n\x1B[\0\xFF\xC2\x9B", 10)),
            "日\\x0a\\x1b[\\x00\\xff\\xc2\\x9b");
}

TEST(TextTest, EscapesWhatWouldHideOrReorderText) {
  EXPECT_EQ(Printable("a\u202Eb\u202C"), R"(a\xe2\x80\xaeb\xe2\x80\xac)");
  EXPECT_EQ(Printable("\u200B\U000E0041"), R"(\xe2\x80\x8b\xf3\xa0\x81\x81)");
  EXPECT_EQ(Printable("~ é\u2764\uFE0F"), "~ é\u2764\uFE0F");
}

TEST(TextTest, QuotesAndCuts) {
  EXPECT_EQ(Quoted("abc", 3), "\"abc\"");
  EXPECT_EQ(Quoted("abcd", 3), "\"abc...\"");
}

}  // namespace
}  // namespace sandboxd
