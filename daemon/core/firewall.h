#ifndef DAEMON_CORE_FIREWALL_H_
#define DAEMON_CORE_FIREWALL_H_

#include <string>
#include <vector>

#include "daemon/core/network.h"

namespace sandboxd {

// A Network whose backend can also let a sandbox reach some hosts directly. The daemon then sees
// and records nothing of those connections.
class Firewall : public Network {
 public:
  // Null for any other network.
  static Firewall* Of(Network& network) { return dynamic_cast<Firewall*>(&network); }

  // Offers the hosts that the rules allow outright on ports 80 and 443: each "example.com" or
  // "*.example.com". The next Open lets all of them through, or none. Close lets none through.
  virtual void Offer(std::vector<std::string> hosts) = 0;

  // Those that it may be letting through, or is about to.
  virtual std::vector<std::string> DirectHosts() const = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_FIREWALL_H_
