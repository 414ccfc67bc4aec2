#ifndef BACKENDS_HOSTED_HOSTED_GUEST_H_
#define BACKENDS_HOSTED_HOSTED_GUEST_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "backends/guest/client/guest_link.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/hosted/expiry_keeper.h"
#include "backends/hosted/hosted_network.h"
#include "backends/hosted/site.h"
#include "backends/hosted/succession.h"
#include "base/async/task_group.h"
#include "daemon/core/backend.h"

namespace sandboxd::hosted {

// A guest at a provider, through pauses and snapshots. The guest stops the workload before either,
// so that a snapshot is of one moment, and a copy of memory never runs a command a second time.
class HostedGuest {
 public:
  using Clock = std::chrono::steady_clock;

  // A guest's backstop is set this much later, so that a small move needs no call, behind which a
  // command would wait.
  static constexpr std::chrono::seconds kBackstopSlack{5};

  // What the provider and the guest were told at the create.
  struct Told {
    Clock::time_point expiry;
    Clock::time_point backstop;
  };

  // `told` is empty for an earlier daemon's.
  HostedGuest(std::shared_ptr<Site> site, std::unique_ptr<GuestSandbox> guest,
              Succession succession, std::optional<Told> told);

  Site& site() const { return *site_; }
  Sandbox& guest() const { return *guest_; }
  GuestLink& link() const { return link_; }
  HostedNetwork& network() { return network_; }

  // As in Sandbox and Backend.
  void SetBackstop(std::chrono::nanoseconds remaining);
  Task<absl::Status> SetPaused(bool paused);

  // Returns the snapshot's native id.
  Task<absl::StatusOr<std::string>> Snapshot(std::string name);

  // Lets the calls that wait for the end of a pause learn that it has been deleted.
  void NoteGone();

 private:
  Task<> ConfirmPause();
  Task<absl::Status> Pause();
  Task<absl::Status> Resume();
  Task<absl::Status> Thaw();
  void SetFrozen(bool frozen);
  Task<absl::Status> Hold();
  Task<absl::Status> ReadyForSnapshot();
  void StartReleasing();
  Task<> KeepReleasing();

  const std::shared_ptr<Site> site_;
  const std::unique_ptr<GuestSandbox> guest_;
  GuestLink& link_;
  Succession succession_;
  HostedNetwork network_;
  ExpiryKeeper expiry_;
  std::optional<Clock::time_point> backstop_;
  std::optional<Clock::time_point> guests_backstop_;
  bool is_attaching_;  // Until the daemon has said whether it is paused.
  TaskGroup confirming_;
  TaskGroup releasing_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_HOSTED_GUEST_H_
