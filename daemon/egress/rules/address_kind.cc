#include "daemon/egress/rules/address_kind.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

namespace sandboxd {
namespace {

using enum AddressKind;

struct Block {
  std::string_view range;
  AddressKind kind;
};

// The first that holds an address counts. The few anycast services that IANA lists as reachable
// inside 192.0.0.0/24 and 2001::/23 are answered by the nearest router, so they are not public
// here.
constexpr auto kBlocks = std::to_array<Block>({
    {"169.254.169.254", kMetadata},
    {"100.100.100.200", kMetadata},  // Alibaba Cloud.
    {"168.63.129.16", kMetadata},    // Azure, which uses a public address for it.
    {"fd00:ec2::254", kMetadata},    // AWS.

    {"0.0.0.0/8", kUnspecified},
    {"10.0.0.0/8", kPrivate},
    {"100.64.0.0/10", kShared},
    {"127.0.0.0/8", kLoopback},
    {"169.254.0.0/16", kLinkLocal},
    {"172.16.0.0/12", kPrivate},
    {"192.0.0.0/24", kReserved},
    {"192.0.2.0/24", kDocumentation},
    {"192.88.99.0/24", kReserved},
    {"192.168.0.0/16", kPrivate},
    {"198.18.0.0/15", kBenchmarking},
    {"198.51.100.0/24", kDocumentation},
    {"203.0.113.0/24", kDocumentation},
    {"224.0.0.0/4", kMulticast},
    {"240.0.0.0/4", kReserved},
    {"0.0.0.0/0", kPublic},

    {"::", kUnspecified},
    {"::1", kLoopback},
    {"::/96", kTunnelled},
    {"64:ff9b:1::/48", kTunnelled},
    {"2001::/32", kTunnelled},
    {"2001:2::/48", kBenchmarking},
    {"2001::/23", kReserved},
    {"2001:db8::/32", kDocumentation},
    {"2002::/16", kTunnelled},
    {"3fff::/20", kDocumentation},
    {"fc00::/7", kPrivate},
    {"fe80::/10", kLinkLocal},
    {"fec0::/10", kPrivate},
    {"ff00::/8", kMulticast},
    {"2000::/3", kPublic},
});

const IpRange& Nat64Prefix() {
  static const IpRange prefix = *IpRange::Parse("64:ff9b::/96");
  return prefix;
}

}  // namespace

AddressKind KindOf(const IpAddress& address) {
  static const auto* const blocks = [] {
    auto* const parsed = new std::vector<std::pair<IpRange, AddressKind>>;
    for (const auto& [range, kind] : kBlocks) parsed->emplace_back(*IpRange::Parse(range), kind);
    return parsed;
  }();
  const IpAddress meant = BehindNat64(address).value_or(address);
  for (const auto& [range, kind] : *blocks) {
    if (range.Contains(meant)) return kind;
  }
  return kReserved;
}

std::string_view Describe(AddressKind kind) {
  switch (kind) {
    case kPublic:
      return "a public address";
    case kUnspecified:
      return "an unspecified address";
    case kLoopback:
      return "a loopback address";
    case kPrivate:
      return "a private address";
    case kShared:
      return "a carrier-grade NAT address";
    case kLinkLocal:
      return "a link-local address";
    case kMetadata:
      return "a cloud's metadata address";
    case kMulticast:
      return "a multicast address";
    case kDocumentation:
      return "a documentation address";
    case kBenchmarking:
      return "a benchmarking address";
    case kTunnelled:
      return "an IPv6 address that tunnels to IPv4";
    case kReserved:
      break;
  }
  return "a reserved address";
}

std::optional<IpAddress> BehindNat64(const IpAddress& address) {
  if (!Nat64Prefix().Contains(address)) return std::nullopt;
  return IpAddress::FromBytes(address.bytes().last(4));
}

std::optional<IpRange> BehindNat64(const IpRange& range) {
  if (range.Contains(Nat64Prefix())) return *IpRange::Parse("0.0.0.0/0");
  const std::optional<IpAddress> first = BehindNat64(range.first());
  if (!first) return std::nullopt;
  const int bits = range.prefix_bits() - Nat64Prefix().prefix_bits();
  return *IpRange::Parse(first->ToString() + "/" + std::to_string(bits));
}

}  // namespace sandboxd
