#include "daemon/agents/agent_settings.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/builtin_agents.h"
#include "daemon/agents/custom_agents.h"
#include "daemon/agents/web_address.h"
#include "daemon/core/error.h"
#include "daemon/core/image_reference.h"
#include "daemon/egress/rules/host_pattern.h"

namespace sandboxd {
namespace {

bool IsAgentId(const std::string& id) {
  return IsMadeOf(id, "._-", 63) && absl::ascii_isalnum(id[0]);
}

absl::StatusOr<std::shared_ptr<const AgentBackend>> ReadKind(ConfigTable& table,
                                                             const std::string& id) {
  const auto builtins = BuiltinAgents();
  std::vector<std::string_view> kinds;
  kinds.reserve(builtins.size() + 1);
  for (const AgentBackend* const agent : builtins) kinds.emplace_back(agent->traits().id);
  const size_t usual = std::ranges::find(kinds, id) - kinds.begin();
  kinds.emplace_back("custom");
  ASSIGN_OR_RETURN(const size_t kind, table.GetChoice("kind", usual, kinds));
  if (kind == builtins.size()) return ReadCustomAgent(table);
  // It owns nothing.
  return std::shared_ptr<const AgentBackend>(std::shared_ptr<void>(), builtins[kind]);
}

absl::Status ReadAgentMounts(ConfigTable& table, const std::vector<MountRoot>& roots,
                             std::vector<Mount>& mounts) {
  ASSIGN_OR_RETURN(const std::vector<std::string> texts, table.GetStrings("mounts", {}));
  for (const std::string& text : texts) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
    ASSIGN_OR_RETURN(const std::filesystem::path host,
                     table.ResolvePath("mounts", "", parts.first));
    const std::string path = parts.second.empty() ? host.native() : parts.second;
    if (!path.starts_with('/') || absl::StrContains(parts.second, ':')) {
      return table.Invalid("mounts", Quoted(text) + " is not HOST or HOST:/PATH");
    }
    std::error_code error;
    const std::filesystem::path real = std::filesystem::weakly_canonical(host, error);
    if (std::ranges::none_of(roots,
                             [&](const MountRoot& root) { return LiesWithin(real, root.path); })) {
      return table.Invalid("mounts", Quoted(host.native()) + " lies in none of [[mount_roots]]");
    }
    mounts.push_back({.path = path, .read_only = true, .host_path = host});
  }
  return absl::OkStatus();
}

absl::Status ReadAgentProgram(ConfigTable& table, RegisteredAgent& agent) {
  ASSIGN_OR_RETURN(agent.program, table.GetString("program", agent.backend->traits().program));
  if (agent.program.empty()) return table.Invalid("program", "must not be empty");
  ASSIGN_OR_RETURN(agent.path, table.GetStrings("path", {}));
  for (const std::string& folder : agent.path) {
    if (!folder.starts_with('/') || absl::StrContains(folder, ':')) {
      return table.Invalid("path", Quoted(folder) + " is not one absolute path");
    }
  }
  ASSIGN_OR_RETURN(agent.image, table.GetString("image", ""));
  if (!agent.image.empty()) {
    const absl::Status parsed = ImageReference::Parse(agent.image).status();
    if (!parsed.ok()) return table.Invalid("image", parsed.message());
  }
  ConfigTable& variables = table.Table("environment");
  for (const std::string& name : variables.Keys()) {
    if (name.empty() || absl::StrContains(name, '=') || absl::StrContains(name, '\0')) {
      return variables.Invalid(name, "is not the name of a variable");
    }
    ASSIGN_OR_RETURN(agent.environment[name], variables.GetString(name, ""));
  }
  return absl::OkStatus();
}

absl::Status ReadAgentModel(ConfigTable& table, RegisteredAgent& agent) {
  ASSIGN_OR_RETURN(agent.model, table.GetString("model", ""));
  ASSIGN_OR_RETURN(agent.base_url, table.GetString("base_url", ""));
  const AgentFeatures& features = agent.backend->traits().features;
  if (!agent.model.empty() && !features.contains(AgentFeature::kModel)) {
    return table.Invalid("model", "is set, but this agent takes none");
  }
  if (!agent.base_url.empty()) {
    if (!features.contains(AgentFeature::kBaseUrl)) {
      return table.Invalid("base_url", "is set, but this agent takes none");
    }
    const absl::Status parsed = WebAddress::Parse(agent.base_url).status();
    if (!parsed.ok()) return table.Invalid("base_url", parsed.message());
  }
  ASSIGN_OR_RETURN(agent.secret, table.GetString("secret", ""));
  ASSIGN_OR_RETURN(agent.hosts, table.GetStrings("hosts", {}));
  for (const std::string& host : agent.hosts) {
    const absl::Status parsed = HostPattern::Parse(host, DefaultPorts::kWeb).status();
    if (!parsed.ok()) return table.Invalid("hosts", parsed.message());
  }
  return absl::OkStatus();
}

}  // namespace

std::string RegisteredAgent::InstallHint() const {
  const std::string& package = backend->traits().npm_package;
  return absl::StrCat(
      "use an image that has it",
      package.empty() ? "" : absl::StrCat(" (npm install --global ", package, ")"),
      ", or mount a folder of the host that has it read-only; the daemon's config can do either "
      "for every run, with agents.",
      id, ".image, or agents.", id, ".mounts and agents.", id, ".path");
}

std::vector<const RegisteredAgent*> AgentSettings::For(const std::string& tenant) const {
  std::vector<const RegisteredAgent*> agents;
  for (const auto& [id, agent] : enabled) {
    if (ListsTenant(agent.tenants, tenant)) agents.push_back(&agent);
  }
  return agents;
}

absl::StatusOr<const RegisteredAgent*> AgentSettings::Find(const std::string& tenant,
                                                           const std::string& id) const {
  std::vector<std::string_view> others;
  for (const RegisteredAgent* const agent : For(tenant)) {
    if (agent->id == id) return agent;
    others.emplace_back(agent->id);
  }
  return Error(Reason::kAgentNotFound, "there is no agent ", Quoted(id), "; the daemon has ",
               others.empty() ? "none" : absl::StrJoin(others, ", "));
}

absl::StatusOr<std::shared_ptr<const AgentSettings>> ReadAgentSettings(
    ConfigTable& top, const std::vector<MountRoot>& mount_roots) {
  ConfigTable& tables = top.Table("agents");
  std::set<std::string> ids;
  for (const std::string& id : tables.Keys()) ids.insert(id);
  for (const AgentBackend* const agent : BuiltinAgents()) ids.insert(agent->traits().id);
  auto settings = std::make_shared<AgentSettings>();
  for (const std::string& id : ids) {
    if (!IsAgentId(id)) {
      return tables.Invalid(id,
                            "must have up to 63 letters, digits, ., _ or -, and start with a "
                            "letter or a digit");
    }
    ConfigTable& table = tables.Table(id);
    RegisteredAgent agent = {.id = id};
    ASSIGN_OR_RETURN(const bool enabled, table.GetBool("enabled", true));
    ASSIGN_OR_RETURN(agent.backend, ReadKind(table, id));
    ASSIGN_OR_RETURN(agent.tenants, table.GetStrings("tenants", agent.tenants));
    RETURN_IF_ERROR(ReadAgentProgram(table, agent));
    RETURN_IF_ERROR(ReadAgentMounts(table, mount_roots, agent.mounts));
    RETURN_IF_ERROR(ReadAgentModel(table, agent));
    if (enabled) settings->enabled[id] = std::move(agent);
  }
  return settings;
}

}  // namespace sandboxd
