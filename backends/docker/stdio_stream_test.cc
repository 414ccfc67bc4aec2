#include "backends/docker/stdio_stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "daemon/testing/fixtures.h"

namespace sandboxd::docker {
namespace {

using std::string_literals::operator""s;

// Gives its bytes three at a time.
class Trickle : public Channel {
 public:
  explicit Trickle(std::string bytes) : bytes_(std::move(bytes)) {}

  Task<size_t> Read(std::span<char> buffer) override {
    const size_t count = bytes_.copy(buffer.data(), std::min<size_t>(buffer.size(), 3), given_);
    given_ += count;
    co_return count;
  }
  Task<bool> Write(std::span<const std::string_view> /*pieces*/) override { co_return true; }

 private:
  std::string bytes_;
  size_t given_ = 0;
};

std::string Framed(char stream, const std::string& bytes) {
  std::string head = stream + std::string(3, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) head += static_cast<char>(bytes.size() >> shift);
  return head + bytes;
}

// Its output and its complaint.
std::pair<std::string, std::string> Unframed(const std::string& sent) {
  const auto complaint = std::make_shared<std::string>();
  const auto stream = MakeStdioStream(std::make_unique<Trickle>(sent), complaint);
  std::string output;
  std::array<char, 2> buffer{};
  while (const size_t count = Await(stream->Read(buffer))) output.append(buffer.data(), count);
  return {output, *complaint};
}

TEST(StdioStream, PartsStdoutFromStderr) {
  EXPECT_THAT(Unframed(Framed(1, "a\0b"s) + Framed(2, "oops") + Framed(1, "") + Framed(1, "c\n")),
              testing::Pair("a\0bc\n"s, "oops"));
}

TEST(StdioStream, EndsAtAFrameThatIsTooLarge) {
  const std::string largest(size_t{1} << 20U, 'x');
  EXPECT_EQ(Unframed(Framed(2, largest) + Framed(1, "after")).first, "after");
  EXPECT_EQ(Unframed(Framed(2, largest + "x") + Framed(1, "after")).first, "");
}

TEST(StdioStream, NeverTakesTheEnginesWordsForTheGuests) {
  EXPECT_THAT(Unframed(Framed(1, "exec failed\r\n")), testing::Pair("", "exec failed\r\n"));
  EXPECT_THAT(Unframed("Error: not a frame at all\n"), testing::Pair("", ""));
}

}  // namespace
}  // namespace sandboxd::docker
