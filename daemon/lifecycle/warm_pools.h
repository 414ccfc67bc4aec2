#ifndef DAEMON_LIFECYCLE_WARM_POOLS_H_
#define DAEMON_LIFECYCLE_WARM_POOLS_H_

#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/config/policy.h"
#include "daemon/core/tenant.h"
#include "daemon/lifecycle/sources.h"
#include "daemon/lifecycle/warm_box.h"
#include "daemon/registry/registry.h"

namespace sandboxd {

// Keeps each template's warm boxes ready. A create that takes one still passes every check, and
// leaves every record, that any other does. After a crash, recovery finds the boxes as orphans.
class WarmPools {
 public:
  WarmPools(const Policy& policy, const Registry& registry, const TenantDirectory& tenants,
            const Sources& sources, std::chrono::nanoseconds grace)
      : policy_(policy), registry_(registry), tenants_(tenants), sources_(sources), grace_(grace) {}

  // Call it after recovery, and again whenever the policy has changed.
  void Start();

  // While the daemon drains, every pool is kept empty.
  void SetDraining(bool draining);

  // Whether this is the id of a box that is being made, waits, or is being handed over.
  bool Holds(const std::string& id) const { return ids_.contains(id); }

  // Null unless the template has a box that is just what `record` asks for.
  std::unique_ptr<WarmClaim> Claim(const std::string& template_name, const SandboxRecord& record);

  // How many boxes of the template wait for a claim.
  size_t Waiting(const std::string& template_name) const {
    const auto found = pools_.find(template_name);
    return found == pools_.end() ? 0 : found->second.boxes.size();
  }

  // Destroys the boxes that nobody has claimed, and makes no more.
  Task<> Stop();

 private:
  struct Pool {
    size_t size() const { return boxes.size() + claimed.size(); }

    std::list<std::shared_ptr<WarmBox>> boxes;  // Those that wait, oldest first.
    // Until their creates are admitted, these keep their places, so held creates pin few boxes.
    std::set<const WarmBox*> claimed;
    Condition changed;
  };

  uint32_t Wanted(const std::string& name) const;
  Task<> Fill(std::string name, Pool& pool);
  Task<absl::Status> Restock(const std::string& name, Pool& pool);
  absl::StatusOr<SandboxRecord> Plan(const std::string& name, AssetUses& uses) const;
  Task<> Keep(Pool& pool, std::shared_ptr<WarmBox> box);
  Task<> Tend(WarmBox& box, WarmBox::State state) const;

  const Policy& policy_;
  const Registry& registry_;
  const TenantDirectory& tenants_;
  const Sources& sources_;
  const std::chrono::nanoseconds grace_;
  std::map<std::string, Pool> pools_;
  std::set<std::string> ids_;
  bool draining_ = false;
  bool stopping_ = false;
  Condition stopped_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_WARM_POOLS_H_
