// An input as a row of values, and peers that play back its bytes.

#ifndef INTEGRATION_TESTS_FUZZ_TAPE_H_
#define INTEGRATION_TESTS_FUZZ_TAPE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/async/task.h"
#include "daemon/core/byte_stream.h"
#include "daemon/core/channel.h"

namespace sandboxd::fuzz {

// Past its end, numbers are zero and texts are empty.
class Tape {
 public:
  explicit Tape(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string_view rest() const { return bytes_; }

  std::string_view Take(uint64_t most) {
    const std::string_view taken = bytes_.substr(0, most);
    bytes_.remove_prefix(taken.size());
    return taken;
  }

  // Big-endian.
  uint64_t Number(size_t bytes = 1) {
    uint64_t number = 0;
    for (const char byte : Take(bytes)) number = number << 8U | static_cast<uint8_t>(byte);
    return number;
  }

  // What Counted has written.
  std::string_view Text(size_t length_bytes = 2) { return Take(Number(length_bytes)); }

  // How many bytes are to arrive at a time. Zero stands for all.
  size_t Pace() {
    const size_t pace = Number();
    return pace == 0 ? SIZE_MAX : pace;
  }

 private:
  std::string_view bytes_;
};

inline std::string BigEndian(uint64_t number, size_t bytes = 1) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

inline std::string Counted(std::string_view text, size_t length_bytes = 2) {
  return BigEndian(text.size(), length_bytes).append(text);
}

// A seed that begins with a Pace.
inline std::string Paced(uint8_t pace, std::string_view bytes) {
  return BigEndian(pace).append(bytes);
}

// Says its bytes at a pace, then closes, and keeps what it is told. It never waits.
struct Playback {
  Playback(std::string_view bytes, size_t pace) : unread(bytes), pace(pace) {}

  // These must not outlive it.
  std::unique_ptr<Channel> AsChannel();
  std::unique_ptr<ByteStream> AsStream();

  Tape unread;
  size_t pace;
  std::string written;
};

inline std::unique_ptr<Channel> Playback::AsChannel() {
  struct End : Channel {
    explicit End(Playback& peer) : peer(peer) {}
    Task<size_t> Read(std::span<char> buffer) override {
      co_return peer.unread.Take(std::min(peer.pace, buffer.size())).copy(buffer.data(), SIZE_MAX);
    }
    Task<bool> Write(std::span<const std::string_view> pieces) override {
      for (const std::string_view piece : pieces) peer.written += piece;
      co_return true;
    }
    Playback& peer;
  };
  return std::make_unique<End>(*this);
}

inline std::unique_ptr<ByteStream> Playback::AsStream() {
  struct End : ByteStream {
    explicit End(Playback& peer) : peer(peer) {}
    Task<absl::StatusOr<std::string>> Read() override {
      co_return std::string(peer.unread.Take(peer.pace));
    }
    Task<absl::Status> Write(std::string bytes) override {
      peer.written += bytes;
      co_return absl::OkStatus();
    }
    Task<absl::Status> CloseWrite() override { co_return absl::OkStatus(); }
    Playback& peer;
  };
  return std::make_unique<End>(*this);
}

// With a small buffer, so that a channel has to keep what does not fit.
inline Task<std::string> ReadUntilClosed(Channel& channel) {
  std::string all;
  std::array<char, 61> buffer{};
  while (true) {
    const size_t count = co_await channel.Read(buffer);
    if (count == 0) co_return all;
    all.append(buffer.data(), count);
  }
}

inline Task<bool> WriteAll(Channel& channel, std::string_view bytes) {
  co_return co_await channel.Write(std::span(&bytes, 1));
}

}  // namespace sandboxd::fuzz

#endif  // INTEGRATION_TESTS_FUZZ_TAPE_H_
