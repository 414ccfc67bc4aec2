#ifndef BACKENDS_KUBERNETES_API_SERVER_H_
#define BACKENDS_KUBERNETES_API_SERVER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/http/client.h"
#include "backends/json/json.h"
#include "backends/kubernetes/kubeconfig.h"
#include "base/async/condition.h"
#include "base/async/task.h"

namespace sandboxd::kubernetes {

struct Reply {
  bool succeeded() const { return status / 100 == 2; }
  // OK if it succeeded. Else the server's own words on why it would not do `action`.
  absl::Status Check(std::string_view action) const;

  int status = 0;
  Json body;
};

// The cluster's API. It renews credentials as they expire or are refused, and waits out a 429.
class ApiServer {
 public:
  explicit ApiServer(ClusterAccess access) : access_(std::move(access)) {}

  const std::string& url() const { return access_.endpoint.url; }

  Task<absl::StatusOr<Reply>> Get(std::string target);
  // Tries again after a conflict with the server's own bookkeeping, but not with another object.
  Task<absl::StatusOr<Reply>> Post(std::string target, const Json& body);
  Task<absl::StatusOr<Reply>> Put(std::string target, const Json& body);
  Task<absl::StatusOr<Reply>> Delete(std::string target, const Json& options);

  // One list that holds the items of all pages. `selector` may be empty.
  Task<absl::StatusOr<Json>> List(std::string path, std::string selector);

  // The response may be a refusal.
  Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Watch(std::string target);

  // A connection to the exec subresource.
  Task<absl::StatusOr<std::unique_ptr<http::WebSocket>>> Exec(std::string target);

 private:
  struct Session {
    http::Client client;
    Credential credential;
  };

  Task<absl::StatusOr<Reply>> Call(std::string method, std::string target, std::string body);
  Task<absl::StatusOr<std::shared_ptr<const Session>>> CurrentSession();
  Task<absl::StatusOr<Credential>> FetchCredential() const;
  // Whether the server has refused the session's credential, which is then given up.
  bool IsRefused(const Session& session, int status);

  const ClusterAccess access_;
  std::shared_ptr<const Session> session_;
  bool renewing_ = false;
  Condition renewed_;
};

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_API_SERVER_H_
