#include "daemon/egress/rules/host_pattern.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/egress/rules/address_kind.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxHostPatternBytes = 300;

absl::StatusOr<std::vector<PortRange>> ParsePorts(std::optional<std::string_view> text,
                                                  DefaultPorts default_ports) {
  if (!text && default_ports == DefaultPorts::kWeb) {
    return std::vector<PortRange>{{.first = 80, .last = 80}, {.first = 443, .last = 443}};
  }
  if (!text || *text == "*") return std::vector{kEveryPort};
  const size_t dash = text->find('-');
  const absl::StatusOr<uint16_t> first = ParsePort(text->substr(0, dash));
  const absl::StatusOr<uint16_t> last =
      dash == std::string_view::npos ? first : ParsePort(text->substr(dash + 1));
  if (!first.ok() || !last.ok() || *first > *last) {
    return absl::InvalidArgumentError(
        "after the colon comes a port from 1 to 65535, a range such as 8000-8100, or *");
  }
  return std::vector{PortRange{.first = *first, .last = *last}};
}

// For the mistakes that people make. Empty if there is none of them.
std::string_view HintFor(std::string_view text) {
  if (text.size() > kMaxHostPatternBytes) return "it is too long";
  if (absl::StrContains(text, "://")) {
    return "it is a URL; write only HOST or HOST:PORT, and put a path in the rule's paths";
  }
  if (text.find_first_of(", \t\n") != std::string_view::npos) {
    return "give each host, with its port or one range of ports, as an item of its own";
  }
  if (text.starts_with('.')) return "write *.example.com for the names beneath one";
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return "";
  const std::string_view before = absl::StripPrefix(text.substr(0, slash), "[");
  if (!IpAddress::Parse(absl::StripSuffix(before, "]"))) {
    return "only an address can have a /, as in 203.0.113.0/24; a path goes in the rule's paths";
  }
  if (!text.starts_with('[') && absl::StrContains(before, ':') &&
      absl::StrContains(text.substr(slash), ':')) {
    return "IPv6 goes in brackets if ports follow, as in [2001:db8::/32]:443";
  }
  return "";
}

// Whether `range` matches addresses of `other` for the IPv4 addresses that they stand for.
bool MeetsUnderNat64(const IpRange& range, const IpRange& other) {
  const std::optional<IpRange> meant = BehindNat64(other);
  return meant && (range.Contains(*meant) || meant->Contains(range));
}

}  // namespace

absl::StatusOr<HostPattern> HostPattern::Parse(std::string_view text, DefaultPorts default_ports) {
  text = absl::StripAsciiWhitespace(text);
  HostPattern pattern;
  pattern.text_ = text;
  const auto read = [&]() -> absl::Status {
    if (const std::string_view hint = HintFor(text); !hint.empty()) {
      return absl::InvalidArgumentError(hint);
    }
    ASSIGN_OR_RETURN(const HostAndPort parts, SplitHostAndPort(text));
    RETURN_IF_ERROR(pattern.ReadHost(parts.host));
    ASSIGN_OR_RETURN(pattern.ports_, ParsePorts(parts.port, default_ports));
    return absl::OkStatus();
  };
  if (absl::Status status = read(); !status.ok()) {
    const std::string quoted = Quoted(text);
    if (absl::StrContains(status.message(), quoted)) return status;
    return Error(Reason::kInvalidArgument, quoted, " is not HOST[:PORTS]: ", status.message());
  }
  return pattern;
}

absl::Status HostPattern::ReadHost(std::string_view host) {
  if (host == "*") return absl::OkStatus();
  if (absl::StrContains(host, '/')) {
    ASSIGN_OR_RETURN(range_, IpRange::Parse(host));
    return absl::OkStatus();
  }
  const bool beneath = absl::ConsumePrefix(&host, "*.");
  if (absl::StrContains(host, '*')) {
    return absl::InvalidArgumentError(
        "* stands alone or starts a name, as in *.example.com; for addresses write a range such as "
        "203.0.113.0/24");
  }
  ASSIGN_OR_RETURN(const Host parsed, Host::Parse(host));
  if (!parsed.address()) {
    name_ = beneath ? "." + parsed.text() : parsed.text();
  } else if (beneath) {
    return absl::InvalidArgumentError("an address has no names beneath it");
  } else {
    range_.emplace(*parsed.address());
  }
  return absl::OkStatus();
}

bool HostPattern::MatchesName(std::string_view name) const {
  return name_.starts_with('.') ? name.ends_with(name_) : name == name_;
}

bool HostPattern::Matches(const Destination& destination) const {
  if (std::ranges::none_of(ports_, [&](const PortRange& ports) {
        return ports.first <= destination.port && destination.port <= ports.last;
      })) {
    return false;
  }
  const std::optional<IpAddress>& address = destination.host.address();
  if (!range_) return name_.empty() || (!address && MatchesName(destination.host.text()));
  if (!address) return false;
  return range_->Contains(*address) || range_->Contains(BehindNat64(*address).value_or(*address));
}

bool HostPattern::CoversHostsOf(const HostPattern& other) const {
  if (range_) return other.range_ && range_->Contains(*other.range_);
  return name_.empty() || MatchesName(other.name_);
}

bool HostPattern::Covers(const HostPattern& other) const {
  return CoversHostsOf(other) && std::ranges::all_of(other.ports_, [&](const PortRange& theirs) {
           return std::ranges::any_of(ports_, [&](const PortRange& ours) {
             return ours.first <= theirs.first && theirs.last <= ours.last;
           });
         });
}

bool HostPattern::Overlaps(const HostPattern& other) const {
  const bool translated =
      range_ && other.range_ &&
      (MeetsUnderNat64(*range_, *other.range_) || MeetsUnderNat64(*other.range_, *range_));
  return (translated || CoversHostsOf(other) || other.CoversHostsOf(*this)) &&
         std::ranges::any_of(other.ports_, [&](const PortRange& theirs) {
           return std::ranges::any_of(ports_, [&](const PortRange& ours) {
             return ours.first <= theirs.last && theirs.first <= ours.last;
           });
         });
}

bool HostPattern::is_catch_all() const {
  return range_ ? range_->prefix_bits() == 0 : name_.empty();
}

bool AnyMatches(const std::vector<HostPattern>& patterns, const Destination& destination) {
  return std::ranges::any_of(
      patterns, [&](const HostPattern& pattern) { return pattern.Matches(destination); });
}

}  // namespace sandboxd
