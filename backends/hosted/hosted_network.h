#ifndef BACKENDS_HOSTED_HOSTED_NETWORK_H_
#define BACKENDS_HOSTED_HOSTED_NETWORK_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/guest/client/guest_link.h"
#include "backends/hosted/site.h"
#include "base/async/task_group.h"
#include "daemon/core/network.h"

namespace sandboxd::hosted {

// The provider blocks all egress, so the ways out are the guest's proxy port and what the firewall
// is told to allow. One task tells both, so that an older policy never lands after a newer one.
// While the sandbox is paused, changes wait for its thaw.
class HostedNetwork : public Network {
 public:
  // `carrier` is the guest's network. Unless `is_new`, the firewall may allow anything.
  HostedNetwork(Site& site, GuestLink& link, Network& carrier, bool is_new);

  std::vector<std::string> DirectHosts() const override;

  Task<absl::Status> Open(NetworkSetup setup) override;
  Task<absl::Status> Close() override;
  Task<absl::StatusOr<OutboundConnection>> Accept() override { return carrier_.Accept(); }
  Task<absl::StatusOr<std::string>> NameBehind(std::string address) override;

  // Puts `setup` in force, or closes the network, and keeps trying until that is done.
  void Want(std::optional<NetworkSetup> setup);

  // The firewall and the guest may have forgotten what they were told.
  void Doubt();

  // Returns once what is wanted is in force.
  Task<> AwaitSettled() { return telling_.Join(); }

 private:
  Task<absl::Status> AwaitAttempt();
  Task<> KeepTelling();
  Task<absl::Status> Tell(std::optional<NetworkSetup> setup, std::vector<std::string> hosts);
  Task<absl::Status> SetFirewall(const std::vector<std::string>& hosts);

  Site& site_;
  GuestLink& link_;
  Network& carrier_;

  std::optional<NetworkSetup> setup_;
  std::vector<std::string> hosts_;
  uint64_t wishes_ = 0;
  uint64_t attempted_ = 0;  // The wish of the last attempt.
  absl::Status outcome_;
  Condition changed_;

  std::set<std::string> allowed_;  // After a failure, all that it may be allowing.
  bool is_sure_;
  TaskGroup telling_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_HOSTED_NETWORK_H_
