#ifndef DAEMON_SERVICE_TRANSPORT_RPC_SERVER_H_
#define DAEMON_SERVICE_TRANSPORT_RPC_SERVER_H_

#include <cstddef>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/service/transport/listeners.h"

namespace sandboxd {

class Callers;
class Routes;
struct Limits;

// Serves routes over gRPC, with the standard health and reflection services. Only those
// two are open to callers that it does not know.
class RpcServer {
 public:
  // `routes` and `callers` must outlive the server, and Stop must have finished before it is
  // destroyed.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Routes& routes, Listeners listeners,
                                                          Callers& callers, const Limits& limits);
  virtual ~RpcServer() = default;

  // Fails unless it can serve under `settings`, whose addresses and limits must be as before.
  // Nothing changes until the result is called, which must be before the next wait, if at all.
  // Connections that are open keep the certificates that they began with.
  virtual absl::StatusOr<absl::AnyInvocable<void()>> Prepare(const AuthSettings& settings) = 0;

  // Removes the sockets, ends open calls with SHUTTING_DOWN, and closes the connections. A client
  // that does not read cannot hold it up for long.
  virtual Task<> Stop() = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_RPC_SERVER_H_
