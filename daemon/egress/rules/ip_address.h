#ifndef DAEMON_EGRESS_RULES_IP_ADDRESS_H_
#define DAEMON_EGRESS_RULES_IP_ADDRESS_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// An IPv4 or IPv6 address. One that is written as `::ffff:1.2.3.4` is the IPv4 address.
class IpAddress {
 public:
  // Four decimal numbers without leading zeros, or IPv6 without brackets or a zone.
  static std::optional<IpAddress> Parse(std::string_view text);

  // From 4 or 16 bytes in network order.
  static IpAddress FromBytes(std::span<const uint8_t> bytes);

  bool is_v4() const { return is_v4_; }

  // 4 or 16, in network order.
  std::span<const uint8_t> bytes() const { return {bytes_.data(), is_v4_ ? 4U : 16U}; }

  // The usual form, without brackets.
  std::string ToString() const;

  auto operator<=>(const IpAddress&) const = default;

 private:
  bool is_v4_ = true;
  std::array<uint8_t, 16> bytes_ = {};
};

// The addresses of one family that share a prefix.
class IpRange {
 public:
  // `ADDRESS/BITS`, or one address. Bits that are set beyond the prefix are an error.
  static absl::StatusOr<IpRange> Parse(std::string_view text);

  explicit IpRange(const IpAddress& only);

  bool Contains(const IpAddress& address) const;
  bool Contains(const IpRange& other) const;

  const IpAddress& first() const { return first_; }
  int prefix_bits() const { return prefix_bits_; }

  bool operator==(const IpRange&) const = default;

 private:
  IpAddress first_;
  int prefix_bits_;
};

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_RULES_IP_ADDRESS_H_
