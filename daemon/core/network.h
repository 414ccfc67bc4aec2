#ifndef DAEMON_CORE_NETWORK_H_
#define DAEMON_CORE_NETWORK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/byte_stream.h"

namespace sandboxd {

inline constexpr size_t kMaxCaughtPorts = 256;

struct NetworkSetup {
  // Where connections to a name are caught, for programs that ignore proxy variables. At most
  // kMaxCaughtPorts. A port that the workload holds is left to the proxy.
  std::vector<uint16_t> ports;
  // PEM certificates that programs are to trust besides the system's.
  std::string trusted_roots;
  // Those that the rules allow outright on ports 80 and 443: each "example.com" or "*.example.com".
  // A backend with a firewall of its own may let all of them through, or none.
  std::vector<std::string> plain_hosts;
};

// A connection that a program in a sandbox has made. All of it is the sandbox's word.
struct OutboundConnection {
  // The name that the program looked up. Empty if it called the proxy, in which case the stream
  // starts with its HTTP or SOCKS request.
  std::string host;
  uint16_t port = 0;
  std::unique_ptr<ByteStream> stream;
};

// A sandbox's only way out. It decides nothing: it hands each connection to the daemon. A backend
// without Capability::kEgress fails each call with kCapabilityMissing.
class Network {
 public:
  virtual ~Network() = default;

  // From now on the sandbox answers name lookups itself and takes connections, and new commands get
  // the proxy and trust variables. Replaces the setup before, and lasts across a restart of the
  // daemon. Open connections are not affected.
  virtual Task<absl::Status> Open(NetworkSetup setup) = 0;

  // Undoes Open, if there was one.
  virtual Task<absl::Status> Close() = 0;

  // The next connection. One call at a time; connections wait a bounded time while there is none.
  // After kSandboxUnreachable it may be called again.
  virtual Task<absl::StatusOr<OutboundConnection>> Accept() = 0;

  // The name for which the sandbox made up this IPv4 address, or empty. For programs that look a
  // name up themselves and then give the address to the proxy.
  virtual Task<absl::StatusOr<std::string>> NameBehind(std::string address) = 0;

  // The plain hosts that it may be letting through, or is about to. The daemon sees and records
  // nothing of those connections.
  virtual std::vector<std::string> DirectHosts() const { return {}; }
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_NETWORK_H_
