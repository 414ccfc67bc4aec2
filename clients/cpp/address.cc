#include "clients/cpp/address.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace sandboxd::client {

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
