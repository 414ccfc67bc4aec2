#ifndef DAEMON_OPERATIONS_RELOADER_H_
#define DAEMON_OPERATIONS_RELOADER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/boundary.h"
#include "daemon/config/config.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/registry/registry.h"
#include "daemon/service/transport/rpc_server.h"
#include "daemon/storage/catalog.h"

namespace sandboxd {

// Reads the config as it is now.
using ConfigLoader = std::function<absl::StatusOr<Config>()>;

// Puts a changed config in force. All that can fail comes first, and nothing waits in between, so
// no call sees half of a reload.
class Reloader {
 public:
  struct Parts {
    const Boundary& boundary;
    const Registry& registry;
    Catalog& catalog;
    SandboxManager& sandboxes;
  };

  // The parts were made from `started`. It and they must outlive this.
  Reloader(const Config& started, ConfigLoader load, Parts parts);

  // Call it before the first reload. None may follow the server's Stop.
  void Attach(RpcServer& server) { server_ = &server; }

  // Returns the keys that have changed. Logs and records the outcome.
  absl::StatusOr<std::vector<std::string>> Reload(const std::string& caller);

 private:
  absl::StatusOr<std::vector<std::string>> LoadAndApply();
  absl::Status CheckNeedsNoRestart(const Config& config, std::vector<std::string> changed) const;
  absl::Status Apply(const Config& config) const;

  const Config& started_;
  const ConfigLoader load_;
  const Parts parts_;
  RpcServer* server_ = nullptr;
  std::string in_force_;  // As Config::effective_settings.
};

}  // namespace sandboxd

#endif  // DAEMON_OPERATIONS_RELOADER_H_
