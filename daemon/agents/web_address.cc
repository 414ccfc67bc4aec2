#include "daemon/agents/web_address.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd {

absl::StatusOr<WebAddress> WebAddress::Parse(std::string_view url) {
  WebAddress address;
  address.https = absl::StartsWithIgnoreCase(url, "https://");
  if (!address.https && !absl::StartsWithIgnoreCase(url, "http://")) {
    return Error(Reason::kInvalidArgument, "it must start with https:// or http://");
  }
  if (!std::ranges::all_of(url, absl::ascii_isgraph) ||
      url.find_first_of("{}\\\"") != std::string_view::npos) {
    return Error(Reason::kInvalidArgument,
                 "it must be ASCII without spaces, braces, quotes or backslashes; percent-encode "
                 "those");
  }
  url.remove_prefix(url.find("//") + 2);
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  if (absl::StrContains(authority, '@')) {
    return Error(Reason::kInvalidArgument, "it must not hold a user or a password; use a secret");
  }
  ASSIGN_OR_RETURN(address.destination, Destination::Parse(authority, address.https ? 443 : 80));
  return address;
}

bool WebAddress::IsLoopback() const {
  const std::string& host = destination.host.text();
  return host == "localhost" || host == "::1" ||
         (destination.host.address() && host.starts_with("127."));
}

}  // namespace sandboxd
