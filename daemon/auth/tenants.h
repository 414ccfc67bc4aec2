#ifndef DAEMON_AUTH_TENANTS_H_
#define DAEMON_AUTH_TENANTS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/auth/auth_records.h"
#include "daemon/core/tenant.h"

namespace sandboxd {

class Store;

// The tenants of the config and those made through the API. Both kinds are stored, so that a name
// stays taken for as long as anything may belong to it: a tenant that has left the config, or whose
// deletion is unfinished, is locked out until it has been deleted.
//
// Changes to one name take turns, and must not be cancelled while the daemon serves.
class Tenants : public TenantDirectory {
 public:
  // Deletes all that the named tenant owns. May be repeated.
  using Purge = std::function<Task<absl::Status>(std::string)>;
  // Called once a change is known to be possible. An error prevents it.
  using Permit = std::function<absl::Status()>;

  static constexpr size_t kMaxTenants = 10'000;

  // Notifies `withdrawn` when it locks a tenant out.
  Tenants(Store& store, Condition& withdrawn) : store_(store), withdrawn_(withdrawn) {}

  // Call once, before anything else.
  absl::Status Load(const std::vector<Tenant>& configured);

  // Takes the place of the config's tenants, or fails and changes nothing.
  absl::Status Configure(const std::vector<Tenant>& configured);

  const Tenant* Find(std::string_view name) const override;
  bool HasSeveral() const override { return List("", 2).size() > 1; }
  // As Find, with a kTenantNotFound that says why.
  absl::StatusOr<const Tenant*> Get(std::string_view name) const;
  // Up to `count` of those whose names come after `after`, in order.
  std::vector<const Tenant*> List(std::string_view after, size_t count) const;
  // The names of those whose deletion has begun.
  std::vector<std::string> Deleting() const;

  Task<absl::Status> Create(Tenant tenant, Permit permit, Purge purge);
  Task<absl::Status> Update(Tenant tenant, Permit permit);
  // Yields whether it existed.
  Task<absl::StatusOr<bool>> Delete(std::string name, Permit permit, Purge purge);

 private:
  class Turn;

  Task<Turn> TakeTurn(const std::string& name);
  bool IsLockedOut(const TenantRecord& record) const;
  Task<absl::Status> Put(TenantRecord record);

  Store& store_;
  Condition& withdrawn_;
  std::map<std::string, Tenant, std::less<>> configured_;
  std::map<std::string, TenantRecord, std::less<>> records_;
  std::set<std::string> changing_;
  Condition turn_ended_;
  TaskGroup writes_;
};

}  // namespace sandboxd

#endif  // DAEMON_AUTH_TENANTS_H_
