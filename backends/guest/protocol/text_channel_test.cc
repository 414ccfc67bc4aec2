#include "backends/guest/protocol/text_channel.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/async/task_group.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

// Writes to a string, and reads from it a few characters at a time.
class Tape : public Channel {
 public:
  explicit Tape(std::string& text) : text_(text) {}

  Task<size_t> Read(std::span<char> buffer) override {
    const size_t count = text_.copy(buffer.data(), 7, read_);
    read_ += count;
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) text_ += piece;
    co_return true;
  }

 private:
  std::string& text_;
  size_t read_ = 0;
};

std::string Written(const std::vector<std::string_view>& writes) {
  std::string text;
  const std::unique_ptr<Channel> channel = MakeTextChannel(std::make_unique<Tape>(text));
  for (const std::string_view& each : writes) RunLoopUntilDone(channel->Write({&each, 1}));
  return text;
}

std::string ReadBack(std::string text) {
  const std::unique_ptr<Channel> channel = MakeTextChannel(std::make_unique<Tape>(text));
  std::string bytes;
  std::array<char, 1000> buffer{};
  while (const size_t count = RunLoopUntilDone(channel->Read(buffer))) {
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

TEST(TextChannelTest, CarriesEveryByteInShortPrintableLines) {
  std::string bytes;
  for (int i = 0; i < 100'001; ++i) bytes += static_cast<char>(i * 7);
  const std::string text = Written({bytes, "", "x"});
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    EXPECT_LT(line.size(), 20'000);
    EXPECT_TRUE(std::ranges::all_of(line, [](char each) { return each > ' ' && each <= '~'; }));
  }
  EXPECT_EQ(ReadBack(text), bytes + "x");
  EXPECT_EQ(ReadBack(absl::StrReplaceAll(text, {{"\n", ""}, {"A", "\r\nA"}})), bytes + "x");
}

TEST(TextChannelTest, SkipsARepeatAndClosesAtALossOrDamage) {
  const std::vector<std::string> lines = absl::StrSplit(Written({"one", "two", "three"}), '\n');
  EXPECT_EQ(ReadBack(lines[0] + lines[1] + lines[0] + lines[1] + lines[2]), "onetwothree");
  EXPECT_EQ(ReadBack(lines[0] + lines[2] + lines[1]), "one");
  EXPECT_EQ(ReadBack(lines[0] + lines[1] + lines[2].substr(4)), "onetwo");
  EXPECT_EQ(ReadBack(lines[0] + "[cut]" + lines[1] + lines[2]), "one");
  EXPECT_EQ(ReadBack(lines[0] + "?" + lines[1].substr(1)), "one");
  EXPECT_EQ(ReadBack(lines[0] + std::string(100'000, 'A') + lines[1]), "one");
}

}  // namespace
}  // namespace sandboxd
