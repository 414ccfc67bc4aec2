// Naive readers, writers and rules that several targets hold the parsers to.

#ifndef INTEGRATION_TESTS_FUZZ_MODELS_H_
#define INTEGRATION_TESTS_FUZZ_MODELS_H_

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "backends/guest/protocol/codec.h"
#include "backends/guest/protocol/multiplexer.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/file_values.h"
#include "integration_tests/fuzz/tape.h"

namespace sandboxd::fuzz {

// An error must be safe in a log and on a terminal, whatever it quotes.
inline bool IsOkOrPrintable(const absl::Status& status) {
  CHECK(Printable(status.message()) == status.message()) << Printable(status.message());
  return status.ok();
}

// The same for an error that reaches a caller as it is.
inline bool IsOkOrHasReason(const absl::Status& status) {
  CHECK(status.ok() || ReasonOf(status)) << status;
  return IsOkOrPrintable(status);
}

inline bool IsPathBeneath(std::string_view path) {
  const std::string framed = "/" + std::string(path) + "/";
  return !absl::StrContains(framed, "//") && !absl::StrContains(framed, "/./") &&
         !absl::StrContains(framed, "/../") && !absl::StrContains(framed, '\0');
}

// What file_values.h promises of a tree.
class TreeRules {
 public:
  void Check(const TreeItem& item) {
    if (const auto* const contents = std::get_if<std::string>(&item)) {
      CHECK(contents->size() <= due_ && contents->size() <= kFileChunkBytes);
      due_ -= contents->size();
      return;
    }
    CheckEnd();
    const auto& [info, hard_link] = std::get<TreeEntry>(item);
    CHECK(IsPathBeneath(info.name)) << Quoted(info.name);
    CHECK(hard_link.empty() || IsPathBeneath(hard_link)) << Quoted(hard_link);
    CHECK(info.type >= FileType::kRegular && info.type <= FileType::kFifo && info.mode <= 07777);
    CHECK(info.size == 0 || (info.type == FileType::kRegular && hard_link.empty()));
    due_ = info.size;
  }

  void CheckEnd() const { CHECK(due_ == 0) << "a file is shorter than its size"; }

 private:
  uint64_t due_ = 0;
};

// As docs/guest-protocol.md has it.
struct GuestFrame {
  // The whole ones that `bytes` begins with, which it removes.
  static std::vector<GuestFrame> TakeAll(Tape& bytes) {
    std::vector<GuestFrame> frames;
    while (bytes.rest().size() >= 16) {
      Tape rest = bytes;
      const auto word = [&] { return *Decode<uint32_t>(rest.Take(4)); };
      GuestFrame frame = {.stream = word()};
      const uint64_t head_bytes = word();
      const uint64_t body_bytes = word();
      frame.kind = static_cast<FrameKind>(rest.Number());
      frame.call = rest.Number();
      rest.Take(2);
      if (head_bytes + body_bytes > rest.rest().size()) break;
      frame.head = rest.Take(head_bytes);
      frame.body = rest.Take(body_bytes);
      frames.push_back(frame);
      bytes = rest;
    }
    return frames;
  }

  std::string Bytes() const {
    return Encode(stream) + Encode<uint32_t>(head.size()) + Encode<uint32_t>(body.size()) +
           Encode(kind) + Encode(call) + Encode(uint16_t{0}) + head + body;
  }

  uint32_t stream = 0;
  FrameKind kind = FrameKind::kItem;
  std::string head;
  std::string body;
  uint8_t call = 0;
};

// RFC 6455, section 5.2.
struct SocketFrame {
  static constexpr unsigned kFinal = 0x80;
  enum Opcode : uint8_t { kMore = 0, kText = 1, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };

  // The last may lack some of its payload, or even of its head.
  static std::vector<SocketFrame> AllIn(std::string_view bytes) {
    std::vector<SocketFrame> frames;
    for (Tape tape(bytes); !tape.empty();) {
      const size_t left = tape.rest().size();
      SocketFrame& frame = frames.emplace_back();
      frame.first = tape.Number();
      const unsigned second = tape.Number();
      frame.masked = second >= 128;
      frame.is_short = second % 128 < 126;
      const size_t length_bytes = frame.is_short ? 0 : second % 128 == 126 ? 2 : 8;
      const uint64_t length = frame.is_short ? second % 128 : tape.Number(length_bytes);
      const std::string_view mask = tape.Take(frame.masked ? 4 : 0);
      frame.payload = tape.Take(length);
      for (size_t i = 0; frame.masked && i < frame.payload.size(); ++i) {
        frame.payload[i] = static_cast<char>(frame.payload[i] ^ mask[i % 4]);
      }
      frame.whole =
          left >= 2 + length_bytes + (frame.masked ? 4 : 0) && frame.payload.size() == length;
    }
    return frames;
  }

  // With a mask of zeros, if any.
  static std::string Of(unsigned first, std::string_view payload, bool masked = false) {
    const bool is_short = payload.size() < 126;
    return BigEndian(first) + BigEndian((masked ? 128 : 0) + (is_short ? payload.size() : 126)) +
           BigEndian(payload.size(), is_short ? 0 : 2) +
           BigEndian(0, masked ? 4 : 0).append(payload);
  }

  // With the bits of extensions, which make it none of Opcode.
  unsigned opcode() const { return first % kFinal; }
  bool is_final() const { return first >= kFinal; }

  unsigned first = 0;
  bool masked = false;
  bool is_short = true;
  bool whole = false;
  std::string payload;
};

}  // namespace sandboxd::fuzz

#endif  // INTEGRATION_TESTS_FUZZ_MODELS_H_
