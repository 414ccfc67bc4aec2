#include "clients/cpp/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace sandboxd::client {
namespace {

bool IsHost(std::string_view host) {
  if (absl::ConsumePrefix(&host, "[")) {
    in6_addr ignored = {};
    return absl::ConsumeSuffix(&host, "]") &&
           inet_pton(AF_INET6, std::string(host).c_str(), &ignored) == 1;
  }
  return IsMadeOf(host, ".-_");
}

}  // namespace

std::string Endpoint::Describe() const {
  return socket_path.empty() ? host_and_port : "unix:" + Printable(socket_path);
}

absl::StatusOr<Endpoint> ParseAddress(std::string_view address) {
  if (address.starts_with("unix:")) {
    ASSIGN_OR_RETURN(std::string path, SocketPathOf(address));
    return Endpoint{.socket_path = std::move(path)};
  }
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string_view::npos || !IsHost(address.substr(0, colon)) ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the address ", Quoted(address), " does not have the form unix:PATH or HOST:PORT"));
  }
  return Endpoint{.host_and_port = absl::StrCat(address.substr(0, colon), ":", port)};
}

std::string AddressFromEnvironment() {
  const char* address = std::getenv("SANDBOXD_ADDRESS");
  return address == nullptr ? "" : address;
}

absl::StatusOr<std::string> SocketPathOf(std::string_view address) {
  std::string_view path = address;
  if (!absl::ConsumePrefix(&path, "unix:") || path.empty() || absl::StrContains(path, '\0')) {
    return absl::InvalidArgumentError(
        absl::StrCat("the address ", Quoted(address), " does not have the form unix:PATH"));
  }
  while (path.starts_with("//")) path.remove_prefix(1);
  if (path.size() > kMaxSocketPathBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the socket path ", Quoted(path), " has ",
                                                   path.size(), " bytes, but Linux allows only ",
                                                   kMaxSocketPathBytes, "; use a shorter one"));
  }
  return std::string(path);
}

std::string GrpcTarget(std::string_view socket_path) {
  std::string target = "unix:";
  for (const char c : socket_path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/.-_", c)) {
      target += c;
    } else {
      absl::StrAppendFormat(&target, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return target;
}

absl::Status CheckListening(const std::string& socket_path) {
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!probe.valid()) return absl::ErrnoToStatus(errno, "make a socket");
  sockaddr_un peer = {.sun_family = AF_UNIX};
  socket_path.copy(peer.sun_path, kMaxSocketPathBytes);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  const std::string address = "unix:" + Printable(socket_path);
  switch (error) {
    case EAGAIN:  // It listens, and is busy.
      return absl::OkStatus();
    case ENOENT:
    case ECONNREFUSED:
      return absl::UnavailableError(
          absl::StrCat("no daemon listens at ", address,
                       "; start one with `sandboxd`, or name another in SANDBOXD_ADDRESS"));
    case EACCES:
      return absl::PermissionDeniedError(absl::StrCat("this user may not open ", address,
                                                      "; act as the user who runs that daemon"));
    default:
      return absl::ErrnoToStatus(error, absl::StrCat("connect to ", address));
  }
}

}  // namespace sandboxd::client
