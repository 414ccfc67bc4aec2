// Docker's Engine API, which Podman also serves.

#ifndef BACKENDS_DOCKER_ENGINE_H_
#define BACKENDS_DOCKER_ENGINE_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/http/client.h"
#include "backends/http/refusal.h"
#include "backends/json/json.h"
#include "daemon/core/channel.h"
#include "daemon/core/stream.h"

namespace sandboxd::docker {

inline constexpr int kNotFound = 404;
inline constexpr int kConflict = 409;

using http::RefusalOf;

// An engine that cannot be reached gives kBackendUnavailable; one that refuses gives kBackendFailed
// or kNoSpace, with its own words. A `target` is a path and query, without the API's version.
class Engine {
 public:
  explicit Engine(http::Client client) : client_(std::move(client)) {}

  const std::string& address() const { return client_.address(); }

  // Returns once the engine has answered anything, or is known to be down.
  Task<> Ping();

  // Settles the version of the API, and returns /version. The other calls do so if none has.
  Task<absl::StatusOr<Json>> Negotiate();

  Task<absl::StatusOr<Json>> Call(std::string method, std::string target);
  Task<absl::StatusOr<Json>> Post(std::string target, Json body);

  // Succeeds also if it is already gone.
  Task<absl::Status> Delete(std::string target);

  // For work of any length, whose reply is a log that may end in an error. Without a `tar` the body
  // is "{}", since Podman and Docker 23 take no commit that has none.
  Task<absl::Status> Follow(std::string method, std::string target, Source<std::string> tar);

  // The connection, once the engine has joined it to a process's standard streams.
  Task<absl::StatusOr<std::unique_ptr<Channel>>> Hijack(std::string target, Json body);

 private:
  Task<absl::StatusOr<http::Request>> NewRequest(std::string method, std::string target, Json body);
  Task<absl::StatusOr<Json>> Ask(http::Request request);

  http::Client client_;
  std::string version_;
};

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_ENGINE_H_
