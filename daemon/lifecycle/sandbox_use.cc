#include "daemon/lifecycle/sandbox_use.h"

#include "daemon/lifecycle/lease_keeper.h"

namespace sandboxd {

SandboxUse::SandboxUse(SandboxEntry& entry, LeaseKeeper& leases, Activity activity)
    : entry_(entry.shared_from_this()),
      sandbox_(entry.sandbox),
      leases_(leases),
      activity_(activity) {
  if (activity == Activity::kThroughout) ++entry.users;
  if (activity != Activity::kNone) leases.Touch(entry);
}

SandboxUse::~SandboxUse() {
  if (!entry_ || activity_ != Activity::kThroughout) return;
  --entry_->users;
  leases_.Touch(*entry_);
}

}  // namespace sandboxd
