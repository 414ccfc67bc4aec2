#ifndef DAEMON_AGENTS_WEB_ADDRESS_H_
#define DAEMON_AGENTS_WEB_ADDRESS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/egress/rules/host.h"

namespace sandboxd {

// Where the URL of a model or an MCP server leads.
struct WebAddress {
  // Fails with kInvalidArgument, and then does not quote a URL that may hold a password.
  static absl::StatusOr<WebAddress> Parse(std::string_view url);

  // Whether it stays within the sandbox.
  bool IsLoopback() const;

  Destination destination;
  bool https = false;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_WEB_ADDRESS_H_
