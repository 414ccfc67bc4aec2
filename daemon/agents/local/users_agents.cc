#include "daemon/agents/local/users_agents.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "daemon/agents/agent_settings.h"
#include "daemon/agents/local/host_program.h"
#include "daemon/core/caller.h"
#include "daemon/core/secret.h"
#include "daemon/secrets/credential.h"

namespace sandboxd {
namespace {

constexpr std::string_view kProgramsInSandbox = "/opt/sandboxd-agent";

void AdoptKey(const ModelApi& api, std::vector<ConfiguredSecret>& secrets) {
  const auto is_host = [&](const std::string& host) {
    return absl::EqualsIgnoreCase(host, api.host) ||
           absl::EqualsIgnoreCase(host, api.host + ":443");
  };
  const auto comes_first = [&](const ConfiguredSecret& other) {
    return other.binding.name == api.provider || std::ranges::any_of(other.binding.hosts, is_host);
  };
  const char* const value = std::getenv(api.key_variable.c_str());
  if (value == nullptr || std::ranges::any_of(secrets, comes_first)) return;
  const auto credential = Credential::Make({.name = api.provider,
                                            .hosts = {api.host},
                                            .header = api.key_header,
                                            .variable = api.key_variable,
                                            .defined_in_config = true},
                                           Secret(value));
  // A value that cannot be a key must not stop a daemon that may have other work.
  if (!credential.ok()) return;
  secrets.push_back({.binding = (*credential)->binding(),
                     .source = SecretSource::kEnvironment,
                     .location = api.key_variable,
                     .tenants = {std::string(kDefaultTenant)}});
}

// Adds the mount that shows sandboxes `name`, and returns the program's path there.
std::optional<std::filesystem::path> OfferProgram(const std::string& name, Config& config,
                                                  std::vector<Mount>& mounts) {
  const char* const path = std::getenv("PATH");
  const std::optional<HostProgram> found = FindHostProgram(name, path == nullptr ? "" : path);
  if (!found || LiesWithin(config.state_directory, found->folder)) return std::nullopt;
  // Node finds a package's dependencies only beneath a folder that is called node_modules.
  const auto inside = std::filesystem::path(kProgramsInSandbox) / name / found->folder.filename();
  config.storage.mount_roots.push_back(
      {.path = found->folder, .tenants = {std::string(kDefaultTenant)}});
  mounts.push_back(
      {.path = inside, .read_only = true, .host_path = found->folder, .host_root = found->folder});
  return inside / found->file;
}

void AdoptProgram(RegisteredAgent& agent, Config& config) {
  const AgentTraits& traits = agent.backend->traits();
  if (traits.npm_package.empty() || agent.program != traits.program || !agent.path.empty() ||
      !agent.mounts.empty() || !agent.image.empty()) {
    return;
  }
  HostCopy copy;
  const auto program = OfferProgram(agent.program, config, copy.mounts);
  if (!program) return;
  copy.program = *program;
  if (const auto node = OfferProgram("node", config, copy.mounts)) {
    copy.path.push_back(node->parent_path());
  }
  agent.host_copy = std::move(copy);
}

}  // namespace

void AdoptUsersAgents(Config& config) {
  auto settings = std::make_shared<AgentSettings>(*config.agents);
  for (auto& [id, agent] : settings->enabled) {
    for (const ModelApi& api : agent.backend->traits().apis) {
      AdoptKey(api, config.boundary.secrets.secrets);
    }
    AdoptProgram(agent, config);
  }
  config.agents = std::move(settings);
}

}  // namespace sandboxd
