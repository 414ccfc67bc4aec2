#ifndef DAEMON_SERVICE_TRANSPORT_LISTENERS_H_
#define DAEMON_SERVICE_TRANSPORT_LISTENERS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/service/transport/tcp_listener.h"
#include "daemon/service/transport/unix_listener.h"

namespace sandboxd {

// The daemon's listening sockets. Callers wait in their queues until RpcServer takes them over.
struct Listeners {
  // Checks the TLS files first, if there is a TCP address.
  static absl::StatusOr<Listeners> Open(const AuthSettings& settings);

  // Whether the sockets must be open to other users than the daemon's.
  static bool ServesOtherUsers(const AuthSettings& settings);

  // Such as "unix:/run/a.sock, 127.0.0.1:7443".
  const std::string& Describe() const { return description; }

  std::vector<std::unique_ptr<UnixListener>> local;
  std::vector<TcpListener> tcp;
  std::optional<TlsSettings> tls;  // Set if there is TCP.
  bool serves_other_users = false;
  ConnectionLimits limits;
  std::string description;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_LISTENERS_H_
