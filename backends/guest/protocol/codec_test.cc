#include "backends/guest/protocol/codec.h"

#include <string>

#include "absl/strings/escaping.h"
#include "backends/guest/protocol/calls.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

struct Old {
  uint32_t number = 0;
};
auto WireFields(Old& v) { return std::tie(v.number); }

struct New {
  uint32_t number = 0;
  std::string added = "default";
};
auto WireFields(New& v) { return std::tie(v.number, v.added); }

StartCall Sample() {
  return {{.id = "i",
           .fingerprint = 2,
           .argv = {"a", ""},
           .environment = {{"K", "V"}},
           .timeout = std::chrono::nanoseconds(3),
           .input = std::string("\0\xff", 2),
           .terminal = TerminalSize{4, 5}},
          true};
}

// Guests that are still running speak these bytes.
TEST(CodecTest, TheFormatIsFixed) {
  EXPECT_EQ(absl::BytesToHexString(Encode(Sample())),
            "4d000000"
            "48000000"
            "0100000069"
            "0200000000000000"
            "02000000010000006100000000"
            "0000000000000000"
            "01000000010000004b0100000056"
            "0300000000000000"
            "0200000000ff"
            "00"
            "010400000004000500"
            "01");
}

TEST(CodecTest, DecodesWhatItEncodes) {
  const std::optional<StartCall> decoded = Decode<StartCall>(Encode(Sample()));
  ASSERT_TRUE(decoded);
  EXPECT_EQ(Encode(*decoded), Encode(Sample()));
  EXPECT_EQ(decoded->command.argv, Sample().command.argv);
}

TEST(CodecTest, OldAndNewReadEachOther) {
  const auto as_new = Decode<std::vector<New>>(Encode(std::vector<Old>{{1}, {2}}));
  ASSERT_TRUE(as_new);
  EXPECT_EQ(as_new->at(1).number, 2);
  EXPECT_EQ(as_new->at(1).added, "default");
  const auto as_old = Decode<std::vector<Old>>(Encode(std::vector<New>{{1, "x"}, {2, "y"}}));
  ASSERT_TRUE(as_old);
  EXPECT_EQ(as_old->at(1).number, 2);
}

TEST(CodecTest, RefusesEveryTruncation) {
  const std::string whole = Encode(Sample());
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_FALSE(Decode<StartCall>(whole.substr(0, length))) << length;
  }
}

TEST(CodecTest, RefusesAnAbsurdCount) {
  const std::vector<Nothing> many(300'000);
  EXPECT_FALSE(Decode<std::vector<ExecInfo>>(Encode(many)));
}

}  // namespace
}  // namespace sandboxd
