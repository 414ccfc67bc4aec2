// Which addresses are public, after IANA's registries of special-purpose addresses.

#ifndef DAEMON_EGRESS_RULES_ADDRESS_KIND_H_
#define DAEMON_EGRESS_RULES_ADDRESS_KIND_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "daemon/egress/rules/ip_address.h"

namespace sandboxd {

enum class AddressKind : uint8_t {
  kPublic,
  kUnspecified,
  kLoopback,
  kPrivate,  // RFC 1918, unique-local and site-local.
  kShared,   // Carrier-grade NAT.
  kLinkLocal,
  kMetadata,  // A cloud's service for its own machines.
  kMulticast,
  kDocumentation,
  kBenchmarking,
  kTunnelled,  // IPv4 inside IPv6: compatible, 6to4, Teredo and local NAT64.
  kReserved,
};

// An address under NAT64's well-known prefix has the kind of the IPv4 address that it stands for.
AddressKind KindOf(const IpAddress& address);

// Such as "a loopback address".
std::string_view Describe(AddressKind kind);

// The IPv4 address that one in 64:ff9b::/96 stands for.
std::optional<IpAddress> BehindNat64(const IpAddress& address);

// The same for all of a range's addresses that lie there, if any do.
std::optional<IpRange> BehindNat64(const IpRange& range);

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_RULES_ADDRESS_KIND_H_
