// The items of a call that has a `staging` path may travel in that file, which a provider's own
// transfer moves, and not in the channel. One such run of items is a part. The sender announces it
// with an offer, and the receiver answers with an item whose head is a bool: whether it has taken
// the part. What was not taken is sent through the channel.

#ifndef BACKENDS_GUEST_PROTOCOL_STAGED_PART_H_
#define BACKENDS_GUEST_PROTOCOL_STAGED_PART_H_

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"

namespace sandboxd {

// A call's first bytes, as many as this, go through the channel, and so does a smaller part.
inline constexpr uint64_t kLeastStagedBytes = uint64_t{1} << 20U;
inline constexpr uint64_t kMostStagedBytes = uint64_t{8} << 20U;

// An offer is an item with this as its `call`, and the part's size as its head.
inline constexpr uint8_t kOfferMark = 1;
inline Frame PartOffer(uint64_t size) { return {.head = Encode(size), .call = kOfferMark}; }

// In a part, this comes before each item's head and body.
struct PackedSizes {
  uint32_t head = 0;
  uint32_t body = 0;
};

inline uint64_t PackedBytes(const Frame& item) {
  return sizeof(PackedSizes) + item.head.size() + item.body.size();
}

inline void PackItem(const Frame& item, std::string& part) {
  const PackedSizes sizes = {static_cast<uint32_t>(item.head.size()),
                             static_cast<uint32_t>(item.body.size())};
  part.resize(part.size() + sizeof(sizes));
  std::memcpy(&part[part.size() - sizeof(sizes)], &sizes, sizeof(sizes));
  part.append(item.head).append(item.body);
}

// `fill` fills a span with the part's next bytes, or returns false. Empty if the part is malformed.
template <typename Fill>
std::optional<Frame> UnpackItem(Fill fill) {
  PackedSizes sizes;
  std::string bytes(sizeof(sizes), '\0');
  if (!fill(std::span<char>(bytes))) return std::nullopt;
  std::memcpy(&sizes, bytes.data(), sizeof(sizes));
  if (uint64_t{sizes.head} + sizes.body > kMaxFrameBytesToDaemon) return std::nullopt;
  Frame item = {.head = std::string(sizes.head, '\0'), .body = std::string(sizes.body, '\0')};
  if (!fill(std::span<char>(item.head)) || !fill(std::span<char>(item.body))) return std::nullopt;
  return item;
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_STAGED_PART_H_
