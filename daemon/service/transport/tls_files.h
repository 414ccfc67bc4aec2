#ifndef DAEMON_SERVICE_TRANSPORT_TLS_FILES_H_
#define DAEMON_SERVICE_TRANSPORT_TLS_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "daemon/auth/auth_settings.h"

namespace sandboxd {

// TlsSettings with the files' contents, as PEM, in place of their paths.
struct TlsMaterial {
  bool operator==(const TlsMaterial&) const = default;

  std::string certificate;
  std::string key;
  std::string client_ca;
  bool require_client_certificate = false;
};

// Checks nothing. A file that cannot be read counts as empty.
TlsMaterial PeekAtTlsFiles(const TlsSettings& tls);

// Fails, naming the file and the remedy, unless a server could work with these files. gRPC itself
// would start, and then fail every handshake.
absl::StatusOr<TlsMaterial> ReadTlsFiles(const TlsSettings& tls);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_TLS_FILES_H_
