#ifndef BACKENDS_RUNLOOP_POLICIES_H_
#define BACKENDS_RUNLOOP_POLICIES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "base/async/condition.h"
#include "base/async/task.h"

namespace sandboxd::runloop {

// The account's network policies. A devbox names one at its create, and keeps it for life. That is
// either its own, which has its name, or one that denies everything, which all daemons share and
// none changes or deletes.
class Policies {
 public:
  explicit Policies(hosted::Api api) : api_(std::move(api)) {}

  // These return the id of one that denies everything. If Runloop refuses to make another, as it
  // does beyond an account's quota, the second gives the shared one too.
  Task<absl::StatusOr<std::string>> Shared();
  Task<absl::StatusOr<std::string>> MakeOwn(std::string name);

  // As Machine::SetFirewall, for the devbox that this describes.
  Task<absl::Status> Allow(Json devbox, std::vector<std::string> hosts) const;

  // As Provider::ListFirewalls and Provider::DeleteFirewall.
  Task<absl::StatusOr<std::vector<std::string>>> Names(std::string owner) const;
  Task<absl::Status> Delete(std::string name) const;

 private:
  Task<absl::StatusOr<std::vector<Json>>> Search(std::string part) const;
  // Empty if none of that name denies everything.
  Task<absl::StatusOr<std::string>> FindClosed(std::string name) const;
  Task<absl::StatusOr<std::string>> MakeClosed(std::string name) const;

  const hosted::Api api_;
  bool making_shared_ = false;
  Condition made_shared_;
};

}  // namespace sandboxd::runloop

#endif  // BACKENDS_RUNLOOP_POLICIES_H_
