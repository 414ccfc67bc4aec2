#include "backends/guest/protocol/text_channel.h"

#include <boost/beast/core/detail/base64.hpp>
#include <charconv>
#include <cstdint>
#include <string>
#include <utility>

namespace sandboxd {
namespace {

// The guest cannot link Abseil's.
namespace base64 = boost::beast::detail::base64;

// Line readers commonly give up at 64 KiB.
constexpr size_t kBytesPerLine = size_t{12} << 10U;
constexpr size_t kMaxLineCharacters = 2 * kBytesPerLine;

class TextChannel : public Channel {
 public:
  explicit TextChannel(std::unique_ptr<Channel> text) : text_(std::move(text)) {}

  Task<size_t> Read(std::span<char> buffer) override {
    while (delivered_ == decoded_.size() && !broken_) {
      decoded_.resize(delivered_ = 0);
      const size_t count = co_await text_->Read(arrived_);
      broken_ = count == 0 || !Take({arrived_.data(), count});
    }
    const size_t count = decoded_.copy(buffer.data(), buffer.size(), delivered_);
    delivered_ += count;
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    std::string joined;
    for (const std::string_view piece : pieces) joined += piece;
    std::string lines;
    for (size_t at = 0; at < joined.size(); at += kBytesPerLine) {
      const std::string_view part = std::string_view(joined).substr(at, kBytesPerLine);
      const size_t start = lines.size();
      lines.resize(start + base64::encoded_size(part.size()));
      base64::encode(&lines[start], part.data(), part.size());
      sent_ += part.size();
      lines += '.' + std::to_string(sent_) + ";\n";
    }
    const std::string_view whole = lines;
    co_return co_await text_->Write(std::span(&whole, 1));
  }

 private:
  bool Take(std::string_view text) {
    for (const char each : text) {
      if (each == ';') {
        if (!TakeLine()) return false;
        line_.clear();
      } else if (each != '\n' && each != '\r' && each != ' ') {
        line_ += each;
      }
    }
    return line_.size() <= kMaxLineCharacters;
  }

  bool TakeLine() {
    const size_t dot = line_.find('.');
    if (dot == std::string::npos || dot % 4 != 0) return false;
    uint64_t total = 0;
    const char* const end = line_.data() + line_.size();
    if (std::from_chars(line_.data() + dot + 1, end, total).ptr != end || total == 0) return false;
    if (total <= received_) return true;
    std::string bytes(base64::decoded_size(dot), '\0');
    // It stops at what is no base64, and the count then tells.
    bytes.resize(base64::decode(bytes.data(), line_.data(), dot).first);
    if (received_ + bytes.size() != total) return false;
    received_ = total;
    decoded_ += bytes;
    return true;
  }

  const std::unique_ptr<Channel> text_;
  std::string arrived_ = std::string(size_t{64} << 10U, '\0');
  std::string line_;
  std::string decoded_;
  size_t delivered_ = 0;  // Of `decoded_`.
  uint64_t received_ = 0;
  uint64_t sent_ = 0;
  bool broken_ = false;
};

}  // namespace

std::unique_ptr<Channel> MakeTextChannel(std::unique_ptr<Channel> text) {
  return std::make_unique<TextChannel>(std::move(text));
}

}  // namespace sandboxd
