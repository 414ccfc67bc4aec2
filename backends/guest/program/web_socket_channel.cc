#include "backends/guest/program/web_socket_channel.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/async/condition.h"

namespace sandboxd {
namespace {

// RFC 6455, section 5.2. Beast's own stream would take the guest over its size.
constexpr unsigned kFinalBit = 0x80;
constexpr unsigned kMaskedBit = 0x80;
constexpr unsigned kBinaryFrame = 2;
constexpr unsigned kPingFrame = 9;
constexpr unsigned kPongFrame = 10;
constexpr size_t kLongestShortFrame = 125;

class WebSocketChannel final : public Channel {
 public:
  explicit WebSocketChannel(std::unique_ptr<Channel> socket) : socket_(std::move(socket)) {}

  Task<size_t> Read(std::span<char> buffer) override {
    while (left_ == 0) {
      if (!co_await ReadFrameHead()) co_return 0;
    }
    const size_t count = co_await socket_->Read(buffer.first(std::min(buffer.size(), left_)));
    Unmask(buffer.first(count));
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    return WriteFrame(kBinaryFrame, pieces);
  }

 private:
  Task<bool> Fill(std::span<char> buffer) {
    while (!buffer.empty()) {
      const size_t count = co_await socket_->Read(buffer);
      if (count == 0) co_return false;
      buffer = buffer.subspan(count);
    }
    co_return true;
  }

  // Deals with the whole of a ping or a pong.
  Task<bool> ReadFrameHead() {
    std::array<char, kLongestShortFrame> storage{};
    const std::span<char> bytes(storage);
    if (!co_await Fill(bytes.first(2))) co_return false;
    const unsigned kind = static_cast<uint8_t>(bytes[0]) & ~kFinalBit;
    const unsigned second = static_cast<uint8_t>(bytes[1]);
    if ((second & kMaskedBit) == 0) co_return false;
    left_ = second & ~kMaskedBit;
    if (left_ > kLongestShortFrame) {
      const std::span<char> length = bytes.first(left_ == kLongestShortFrame + 1 ? 2 : 8);
      if (!co_await Fill(length)) co_return false;
      left_ = 0;
      for (const char each : length) left_ = left_ << 8U | static_cast<uint8_t>(each);
    }
    unmasked_ = 0;
    if (!co_await Fill(mask_)) co_return false;
    if (kind <= kBinaryFrame) co_return true;
    if ((kind != kPingFrame && kind != kPongFrame) || left_ > bytes.size()) co_return false;
    const std::span<char> payload = bytes.first(left_);
    if (!co_await Fill(payload)) co_return false;
    Unmask(payload);
    if (kind == kPongFrame) co_return true;
    const std::string_view echo(payload.data(), payload.size());
    co_return co_await WriteFrame(kPongFrame, std::span(&echo, 1));
  }

  void Unmask(std::span<char> bytes) {
    const std::array<char, 4> mask = mask_;
    size_t position = unmasked_;
    for (char& each : bytes) each = static_cast<char>(each ^ mask[position++ % mask.size()]);
    unmasked_ = position;
    left_ -= bytes.size();
  }

  Task<bool> WriteFrame(unsigned kind, std::span<const std::string_view> pieces) {
    size_t size = 0;
    for (const std::string_view piece : pieces) size += piece.size();
    std::string head(1, static_cast<char>(kFinalBit | kind));
    if (size <= kLongestShortFrame) {
      head += static_cast<char>(size);
    } else {
      const bool is_long = size > UINT16_MAX;
      head += static_cast<char>(kLongestShortFrame + (is_long ? 2 : 1));
      for (size_t i = is_long ? 8 : 2; i-- > 0;) head += static_cast<char>(size >> (8 * i));
    }
    std::vector<std::string_view> frame(1, head);
    frame.insert(frame.end(), pieces.begin(), pieces.end());
    while (is_writing_) co_await written_.Wait();
    is_writing_ = true;
    const bool sent = co_await socket_->Write(frame);
    is_writing_ = false;
    written_.NotifyAll();
    co_return sent;
  }

  const std::unique_ptr<Channel> socket_;
  std::array<char, 4> mask_{};
  size_t left_ = 0;  // Of the frame that is being read.
  size_t unmasked_ = 0;
  bool is_writing_ = false;
  Condition written_;
};

}  // namespace

std::unique_ptr<Channel> MakeWebSocketChannel(std::unique_ptr<Channel> socket) {
  return std::make_unique<WebSocketChannel>(std::move(socket));
}

}  // namespace sandboxd
