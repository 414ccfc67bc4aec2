#ifndef BACKENDS_HOSTED_INVENTORY_H_
#define BACKENDS_HOSTED_INVENTORY_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/hosted/ledger.h"
#include "backends/hosted/provider.h"
#include "base/async/task_group.h"
#include "daemon/core/backend_factory.h"

namespace sandboxd::hosted {

// Which of a provider's sandboxes are this backend's, by the daemon's ids. It makes each at most
// once, and finds it again when the provider's reply was lost.
class Inventory {
 public:
  Inventory(const BackendContext& context, const Config& config, Provider& provider,
            WorkerPool& worker);

  const std::string& owner() const { return owner_; }

  // Fills in the order's name and owner.
  Task<absl::StatusOr<std::unique_ptr<Machine>>> Make(std::string id, Order order);

  // For one that an earlier daemon made.
  void Note(const std::string& id, const std::string& native_id) { known_[id].insert(native_id); }

  // As in Backend.
  Task<absl::Status> Destroy(std::string id);
  Task<absl::StatusOr<std::vector<std::string>>> List();

 private:
  using NativeIds = std::map<std::string, std::set<std::string>>;

  std::string NameOf(const std::string& id) const { return owner_ + "-" + id; }
  Task<absl::StatusOr<NativeIds>> Scan();
  // Also has those of which only a firewall is left, with no native id.
  Task<absl::StatusOr<NativeIds>> ScanWithFirewalls();
  Task<absl::StatusOr<std::set<std::string>>> Find(const std::string& id);
  Task<absl::Status> Remove(std::string id, std::set<std::string> native_ids);
  Task<> SweepLatecomers();

  const Config& config_;
  Provider& provider_;
  const std::string owner_;
  Ledger ledger_;  // Only without Traits::can_list.
  NativeIds known_;
  std::set<std::string> refused_;    // The provider has most likely made nothing.
  std::set<std::string> doubted_;    // Its create may still be under way there.
  std::set<std::string> abandoned_;  // Likewise, and the daemon is done with it.
  TaskGroup sweeping_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_INVENTORY_H_
