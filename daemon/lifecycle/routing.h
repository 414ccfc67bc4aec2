// Choosing the backend for a request that names none.

#ifndef DAEMON_LIFECYCLE_ROUTING_H_
#define DAEMON_LIFECYCLE_ROUTING_H_

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/config/policy.h"
#include "daemon/store/records.h"

namespace sandboxd {

// One request's way through the configured order. Each backend's plan makes all of its own checks,
// so no route leads below a minimum tier.
class BackendRoute {
 public:
  using Planner = absl::FunctionRef<absl::StatusOr<SandboxRecord>(const std::string& backend)>;

  explicit BackendRoute(const Policy& policy) : policy_(policy) {}

  // The plan of the first backend that can honour the request and has not been passed over.
  absl::StatusOr<SandboxRecord> Choose(Planner plan);

  // Call it after `backend` has failed to make the sandbox. True if Choose is to be tried again.
  bool PassOver(const std::string& backend, const absl::Status& failure);

  // Of the last call to Choose. Empty if that failed.
  const std::string& chosen() const { return chosen_; }

 private:
  const Policy& policy_;
  std::map<std::string, absl::Status> passed_over_;
  std::string chosen_;
};

// Marks a kLimitReached that another backend need not share, so that failover goes on after it.
absl::Status OfOneBackend(absl::Status limit);

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_ROUTING_H_
