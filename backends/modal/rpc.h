// gRPC calls from the event loop. gRPC's own headers stay out of sight.

#ifndef BACKENDS_MODAL_RPC_H_
#define BACKENDS_MODAL_RPC_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/http/messages.h"
#include "base/async/task.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace sandboxd::modal {

struct RpcHead {
  std::string path;  // "/PACKAGE.SERVICE/METHOD"
  std::vector<http::Header> metadata;
  std::vector<http::SecretHeader> credentials;
  std::optional<std::chrono::nanoseconds> timeout;
};

struct RpcEnd {
  absl::Status status;  // With gRPC's code. Its message is printable and holds no credential.
  std::string details;  // The trailer grpc-status-details-bin.
};

// One call of any shape, with serialised messages. One Send and one Receive may be in progress at a
// time, and cancelling a Receive loses nothing. Destroying it cancels the call.
class Rpc {
 public:
  virtual ~Rpc() = default;

  // False if the call has ended.
  virtual Task<bool> Send(std::string message, bool is_last) = 0;
  // Empty once the server has sent its last.
  virtual Task<std::optional<std::string>> Receive() = 0;
  // Call it once Receive has come back empty.
  virtual Task<RpcEnd> Finish() = 0;
};

// A connection to one server, which is made when it is needed. Copies share it.
class RpcServer {
 public:
  // Of `endpoint`, only the URL, the proxy and the roots count. The URL can have no path.
  static absl::StatusOr<RpcServer> At(const http::Endpoint& endpoint);

  // Fails for metadata that is not printable ASCII.
  absl::StatusOr<std::unique_ptr<Rpc>> Start(RpcHead head) const;

 private:
  explicit RpcServer(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}

  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_RPC_H_
