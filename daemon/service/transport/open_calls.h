#ifndef DAEMON_SERVICE_TRANSPORT_OPEN_CALLS_H_
#define DAEMON_SERVICE_TRANSPORT_OPEN_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/auth/credentials.h"
#include "daemon/core/caller.h"

namespace sandboxd {

class Call;
class Callers;
struct RpcRoute;

// Admits calls, and ends those in flight whose caller is no longer welcome.
class OpenCalls {
 public:
  OpenCalls(Callers& callers, size_t limit, uint64_t max_unread_bytes);

  // Records a refusal in the audit trail.
  absl::StatusOr<Caller> Authorize(const Credentials& credentials, const RpcRoute& route);

  // For a call that has its caller.
  absl::Status Add(Call& call);
  void Remove(Call& call);

  // Counts a response until its client has taken it. A large one is refused while the tenant's
  // clients have left too much unread.
  absl::Status AddUnread(const std::string& tenant, size_t bytes);
  void RemoveUnread(const std::string& tenant, size_t bytes);

  // Ends every call, and each that comes later, with SHUTTING_DOWN.
  void Close();
  Task<> UntilNone();

 private:
  absl::Status CheckShare(const std::string& tenant) const;
  absl::Status CheckLimitedShare(const std::string& sandbox_id) const;
  Task<> ExpelWithdrawn();

  Callers& callers_;
  const size_t limit_;
  const uint64_t max_unread_bytes_;
  bool closed_ = false;
  absl::flat_hash_set<Call*> calls_;
  absl::flat_hash_map<std::string, size_t> by_tenant_;
  absl::flat_hash_map<std::string, uint64_t> unread_;  // By tenant.
  // Of callers that are limited to a sandbox.
  absl::flat_hash_map<std::string, size_t> by_sandbox_;
  size_t limited_ = 0;
  Condition none_left_;
  TaskGroup watch_;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_OPEN_CALLS_H_
