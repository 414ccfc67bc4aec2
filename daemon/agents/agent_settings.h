// The registry of agents, as `[agents]` in the config fills it. docs/agent-reference.md says what
// the keys mean.

#ifndef DAEMON_AGENTS_AGENT_SETTINGS_H_
#define DAEMON_AGENTS_AGENT_SETTINGS_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/agents/agent_backend.h"
#include "daemon/config/config_table.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/storage/storage_settings.h"

namespace sandboxd {

// A program that was found on the daemon's host, for sandboxes that have no image.
struct HostCopy {
  std::vector<Mount> mounts;  // A sandbox has the program if it has the first.
  std::string program;
  std::vector<std::string> path;
};

struct RegisteredAgent {
  // How to get `program` into a sandbox.
  std::string InstallHint() const;

  std::string id;
  std::shared_ptr<const AgentBackend> backend;
  std::vector<std::string> tenants = {"*"};
  std::string program;
  std::vector<std::string> path;
  std::vector<Mount> mounts;
  std::string image;
  std::string model;
  std::string base_url;
  std::string secret;
  std::vector<std::string> hosts;
  Environment environment;
  std::optional<HostCopy> host_copy;  // No key sets it.
};

struct AgentSettings {
  // By id.
  std::vector<const RegisteredAgent*> For(const std::string& tenant) const;

  // Fails with kAgentNotFound.
  absl::StatusOr<const RegisteredAgent*> Find(const std::string& tenant,
                                              const std::string& id) const;

  std::map<std::string, RegisteredAgent> enabled;
};

absl::StatusOr<std::shared_ptr<const AgentSettings>> ReadAgentSettings(
    ConfigTable& top, const std::vector<MountRoot>& mount_roots);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_AGENT_SETTINGS_H_
