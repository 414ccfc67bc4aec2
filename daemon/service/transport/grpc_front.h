#ifndef DAEMON_SERVICE_TRANSPORT_GRPC_FRONT_H_
#define DAEMON_SERVICE_TRANSPORT_GRPC_FRONT_H_

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "daemon/auth/credentials.h"
#include "daemon/service/transport/tls_files.h"

namespace sandboxd {

class OpenCalls;
class Routes;

struct FrontOptions {
  std::optional<LocalPeer> local;  // Whose connections it gets.
  std::optional<TlsMaterial> tls;
  // Tightens the bounds on handshakes, idle connections and memory.
  bool admits_strangers = true;
};

// One gRPC server, for connections that have their options in common.
//
// gRPC does not say which connection a call came on, but only the peer's address, which a Unix
// client chooses itself. So each local user has a server of its own, whose handlers know that user.
// Nothing is looked up by descriptor or address, and so nothing can be mixed up.
class GrpcFront {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcFront>> Start(const Routes& routes, OpenCalls& calls,
                                                          FrontOptions options);
  virtual ~GrpcFront() = default;

  virtual absl::Status Adopt(UniqueFd connection) = 0;

  // Through the health service.
  virtual void ReportStopping() = 0;

  // Closes the connections and cancels the calls. It waits for those, and they need the event loop,
  // so call it on another thread.
  virtual void Shutdown() = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_GRPC_FRONT_H_
