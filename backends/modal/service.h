#ifndef BACKENDS_MODAL_SERVICE_H_
#define BACKENDS_MODAL_SERVICE_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/modal/rpc.h"
#include "base/async/task.h"
#include "google/protobuf/message_lite.h"

namespace sandboxd::modal {

using Message = google::protobuf::MessageLite;

// One of Modal's two gRPC services, with the credentials that each call to it has. Its errors are
// those of hosted/errors.h. The config must outlive it.
struct Service {
  // A unary call, which is sent again after a failure that may pass, and after the wait that a busy
  // server asks for. Every attempt has the same idempotency key. `timeout` replaces the config's.
  Task<absl::Status> Call(std::string_view method, const Message& request, Message& response,
                          std::optional<std::chrono::nanoseconds> timeout = {}) const;

  // Starts a streaming call, with no deadline, and sends its first message.
  Task<absl::StatusOr<std::unique_ptr<Rpc>>> Open(std::string_view method, const Message& first,
                                                  bool is_last) const;

  // Reads the next message of such a call. False at its clean end.
  Task<absl::StatusOr<bool>> Next(Rpc& rpc, Message& message) const;

  const hosted::Config* config;
  RpcServer server;
  RpcHead head;  // Its path lacks the method.
};

// Whether a call that failed so may succeed if it is made again.
bool MayPass(const absl::Status& status);

// Modal's clients make their ids and keys in this form.
std::string RandomUuid();

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_SERVICE_H_
