#include "daemon/agents/agent_plan.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"
#include "daemon/agents/custom_agents.h"
#include "daemon/agents/file_merge.h"
#include "daemon/agents/web_address.h"
#include "daemon/core/error.h"
#include "daemon/egress/rules/host_pattern.h"

namespace sandboxd {
namespace {

constexpr auto kToolNames = std::to_array<std::pair<std::string_view, ToolKind>>({
    {"shell", ToolKind::kShell},
    {"edit", ToolKind::kEdit},
    {"read", ToolKind::kRead},
    {"web_fetch", ToolKind::kWebFetch},
    {"web_search", ToolKind::kWebSearch},
    {"mcp", ToolKind::kMcp},
    {"native", ToolKind::kNative},
});

bool IsToolName(std::string_view name) { return IsMadeOf(name, "._-"); }

absl::StatusOr<RegisteredAgent> ChooseAgent(const AgentSettings& settings,
                                            const std::string& tenant, AgentTask& task) {
  if (!task.custom) {
    ASSIGN_OR_RETURN(const RegisteredAgent* const found, settings.Find(tenant, task.agent_id));
    return *found;
  }
  RegisteredAgent agent = {.id = task.agent_id, .hosts = task.custom->hosts};
  agent.backend = AgentOfCaller(*std::exchange(task.custom, std::nullopt));
  agent.program = agent.backend->traits().program;
  return agent;
}

// The fields that hold JSON as text.
absl::Status CheckJsonFields(const AgentDescription& description) {
  const auto check = [](std::string_view field, std::string_view json) {
    const absl::Status parsed = ParseJsonObject(json).status();
    return parsed.ok() ? parsed : Error(Reason::kInvalidArgument, field, ": ", parsed.message());
  };
  for (const auto& [kind, json] : description.native) {
    const auto is_kind = [id = std::string_view(kind)](const AgentBackend* agent) {
      return agent->traits().id == id && agent != &ShellAgent();
    };
    if (std::ranges::none_of(BuiltinAgents(), is_kind)) {
      return Error(Reason::kInvalidArgument, "native has fields for ", Quoted(kind),
                   ", but only codex, opencode, gemini and claude take any");
    }
    RETURN_IF_ERROR(check("native." + kind, json));
  }
  if (description.output_schema.empty()) return absl::OkStatus();
  return check("output_schema", description.output_schema);
}

Omissions OmitMissingFeatures(const AgentFeatures& features, AgentDescription& description) {
  Omissions omissions;
  const auto need = [&](AgentFeature feature, std::string_view name, auto& field) {
    if (field.empty() || features.contains(feature)) return;
    omissions.emplace_back(name);
    field.clear();
  };
  need(AgentFeature::kInstructions, "instructions", description.instructions);
  need(AgentFeature::kModel, "model", description.model);
  need(AgentFeature::kSkills, "skills", description.skills);
  need(AgentFeature::kPermissions, "permissions", description.permissions);
  need(AgentFeature::kOutputSchema, "output_schema", description.output_schema);
  need(AgentFeature::kBaseUrl, "base_url", description.base_url);
  std::erase_if(description.mcp_servers, [&](const McpServer& server) {
    const bool http = server.command.empty();
    if (features.contains(http ? AgentFeature::kMcpHttp : AgentFeature::kMcpStdio)) return false;
    omissions.push_back(
        absl::StrCat("mcp_servers[", Quoted(server.name), "] over ", http ? "HTTP" : "stdio"));
    return true;
  });
  return omissions;
}

absl::StatusOr<WebAddress> AddressOf(std::string_view field, std::string_view url) {
  absl::StatusOr<WebAddress> address = WebAddress::Parse(url);
  if (address.ok()) return address;
  return Error(Reason::kInvalidArgument, field, ": ", address.status().message());
}

bool IsSecretFor(const SecretBinding& secret, const WebAddress& model) {
  return model.https && std::ranges::any_of(secret.hosts, [&](const std::string& host) {
           const absl::StatusOr<HostPattern> pattern = HostPattern::Parse(host, DefaultPorts::kWeb);
           return pattern.ok() && pattern->Matches(model.destination);
         });
}

// Null for none.
absl::StatusOr<const SecretBinding*> ChooseSecret(const std::string& name,
                                                  const std::optional<WebAddress>& model,
                                                  const std::vector<SecretBinding>& secrets,
                                                  std::string_view whose) {
  if (!name.empty()) {
    const auto named = std::ranges::find(secrets, name, &SecretBinding::name);
    if (named == secrets.end()) {
      return Error(Reason::kSecretNotFound, whose, " has no secret ", Quoted(name),
                   " for the model's key");
    }
    if (!model || IsSecretFor(*named, *model)) return &*named;
    return Error(Reason::kInvalidArgument, "the secret ", Quoted(name), " goes only over HTTPS to ",
                 absl::StrJoin(named->hosts, ", "), ", but the model is at ",
                 model->https ? "https://" : "http://", model->destination.ToString());
  }
  const SecretBinding* chosen = nullptr;
  for (const SecretBinding& secret : secrets) {
    if (!model || !IsSecretFor(secret, *model)) continue;
    if (chosen != nullptr) {
      return Error(Reason::kInvalidArgument, "the secrets ", Quoted(chosen->name), " and ",
                   Quoted(secret.name), " are both for ", model->destination.ToString(),
                   "; name one as the description's secret");
    }
    chosen = &secret;
  }
  return chosen;
}

absl::Status PlanHosts(const std::optional<WebAddress>& model, bool callers_url, AgentPlan& plan) {
  plan.hosts = plan.agent.hosts;
  const auto add = [&](const WebAddress& address) {
    const std::string host = address.destination.ToString();
    if (!address.IsLoopback() && std::ranges::count(plan.hosts, host) == 0) {
      plan.hosts.push_back(host);
    }
  };
  if (model && (plan.hosts.empty() || callers_url)) add(*model);
  for (const McpServer& server : plan.task.description.mcp_servers) {
    if (!server.command.empty()) continue;
    ASSIGN_OR_RETURN(
        const WebAddress address,
        AddressOf(absl::StrCat("mcp_servers[", Quoted(server.name), "].url"), server.url));
    add(address);
  }
  return absl::OkStatus();
}

absl::Status PlanModel(const std::vector<SecretBinding>& secrets, std::string_view whose,
                       AgentPlan& plan) {
  AgentDescription& description = plan.task.description;
  const bool callers_url = !description.base_url.empty();
  if (!callers_url) description.base_url = plan.agent.base_url;
  const ModelApi api = plan.agent.backend->ApiFor(description);
  const bool gateway = !description.base_url.empty();
  std::optional<WebAddress> model;
  if (gateway || !api.host.empty()) {
    ASSIGN_OR_RETURN(model,
                     AddressOf("base_url", gateway ? description.base_url : "https://" + api.host));
  } else if (!api.provider.empty() && plan.agent.hosts.empty()) {
    plan.warnings.push_back(absl::StrCat("sandboxd does not know where the provider ",
                                         Quoted(api.provider),
                                         " is; give a base_url, or allow its host"));
  }
  RETURN_IF_ERROR(PlanHosts(model, callers_url, plan));

  const std::string& name = description.secret.empty() ? plan.agent.secret : description.secret;
  ASSIGN_OR_RETURN(const SecretBinding* const secret, ChooseSecret(name, model, secrets, whose));
  if (secret != nullptr) plan.secret = secret->name;
  if (api.key_variable.empty()) return absl::OkStatus();
  const std::string header =
      api.key_header.empty() ? "" : absl::StrCat(" and header = \"", api.key_header, "\"");
  if (secret != nullptr) {
    plan.key[api.key_variable] = secret->placeholder;
    if (!gateway && !api.host.empty() && !absl::EqualsIgnoreCase(secret->header, api.key_header)) {
      plan.warnings.push_back(absl::StrCat("the secret ", Quoted(secret->name), " is not sent as ",
                                           api.host, " expects it; give it scheme = \"",
                                           header.empty() ? "bearer" : "header", "\"", header));
    }
  } else if (model) {
    // A gateway may need no key, but the programs do not start without one.
    if (gateway) plan.key[api.key_variable] = "none";
    plan.warnings.push_back(absl::StrCat(
        whose,
        " has no secret for the model's key; if it needs one, grant a secret with hosts = [\"",
        model->destination.ToString(), "\"]", header, model->https ? "" : ", and use HTTPS",
        gateway ? "" : "; a private daemon takes it from " + api.key_variable));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AgentPlan::Omit(const Omissions& what) {
  if (what.empty()) return absl::OkStatus();
  const std::string subject = absl::StrCat("the agent ", Quoted(agent.id), " cannot honour ");
  if (task.description.strict) {
    return Error(Reason::kAgentFeatureMissing, subject, absl::StrJoin(what, "; "),
                 "; leave that out, or set strict to false");
  }
  for (const std::string& each : what) warnings.push_back(subject + each + ", so it is left out");
  return absl::OkStatus();
}

void AgentPlan::PreferHostCopy(const std::vector<Mount>& mounts) {
  const std::optional<HostCopy>& copy = agent.host_copy;
  if (!copy || task.program != agent.program) return;
  if (!copy->mounts.empty() &&
      std::ranges::count(mounts, copy->mounts[0].path, &Mount::path) == 0) {
    return;
  }
  task.program = copy->program;
  agent.path.insert(agent.path.end(), copy->path.begin(), copy->path.end());
}

absl::StatusOr<AgentLaunch> AgentPlan::LaunchAt(const AgentSite& site,
                                                std::string_view path) const {
  AgentLaunch launch = {.command = agent.backend->BuildCommand(task, site),
                        .format = agent.backend->traits().format};
  ASSIGN_OR_RETURN(launch.files, agent.backend->Materialise(task, site));
  std::set<std::string_view> paths;
  for (const AgentFile& file : launch.files) {
    if (!paths.insert(file.path).second) {
      return Error(Reason::kInvalidArgument, "the agent has two files at ", Quoted(file.path));
    }
    if (const absl::Status parsed = MergeFile(file.merge, "", file.content).status();
        !parsed.ok()) {
      return Error(Reason::kInvalidArgument, "the agent's file ", Quoted(file.path),
                   " cannot be merged: ", parsed.message());
    }
  }
  // The first to name a variable counts.
  Environment all = task.description.environment;
  all.insert(agent.environment.begin(), agent.environment.end());
  all.merge(launch.command.environment);
  all.insert(key.begin(), key.end());
  all["SANDBOXD_AGENT_HOME"] = site.home;
  if (!agent.path.empty()) {
    const std::string rest(all.contains("PATH") ? all["PATH"] : path);
    all["PATH"] = absl::StrCat(absl::StrJoin(agent.path, ":"), rest.empty() ? "" : ":", rest);
  }
  launch.command.environment = std::move(all);
  return launch;
}

absl::StatusOr<AgentPlan> PlanAgent(const AgentSettings& settings, const std::string& tenant,
                                    AgentTask task, const std::vector<SecretBinding>& secrets,
                                    std::string_view whose) {
  AgentPlan plan;
  ASSIGN_OR_RETURN(plan.agent, ChooseAgent(settings, tenant, task));
  plan.task = std::move(task);
  AgentDescription& description = plan.task.description;
  const AgentTraits& traits = plan.agent.backend->traits();
  RETURN_IF_ERROR(CheckJsonFields(description));
  if (!description.output_schema.empty()) {
    description.output_schema = JsonLine(*ParseJsonObject(description.output_schema));
  }
  if (plan.task.program.empty()) plan.task.program = plan.agent.program;
  const Tree native = NativeOf(description, traits.id);
  if (native.contains("model")) description.model = TextOf(native["model"]);
  if (description.model.empty()) description.model = plan.agent.model;

  Omissions omissions = OmitMissingFeatures(traits.features, description);
  if (!plan.task.continue_run_id.empty() && !traits.features.contains(AgentFeature::kContinue)) {
    omissions.emplace_back("continue_run_id");
  }
  ASSIGN_OR_RETURN(const Omissions more, plan.agent.backend->Fit(description));
  omissions.insert(omissions.end(), more.begin(), more.end());
  RETURN_IF_ERROR(plan.Omit(omissions));
  RETURN_IF_ERROR(PlanModel(secrets, whose, plan));
  return plan;
}

absl::StatusOr<ToolPermission> ParseToolPermission(std::string_view key, Effect effect) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(key, absl::MaxSplits(':', 1));
  const auto& [name, rest] = parts;
  const auto tool =
      std::ranges::find(kToolNames, name, [](const auto& each) { return each.first; });
  ToolPermission permission = {.key = std::string(key), .effect = effect};
  bool valid = tool != kToolNames.end() && !key.ends_with(':') && Printable(key) == key;
  if (valid) permission.kind = tool->second;
  if (permission.kind == ToolKind::kShell) {
    permission.detail = absl::StrJoin(absl::StrSplit(rest, ' ', absl::SkipEmpty()), " ");
    valid &= rest.empty() == permission.detail.empty() && !absl::StrContains(rest, '*');
  } else if (permission.kind == ToolKind::kMcp) {
    std::tie(permission.server, permission.detail) =
        std::pair<std::string, std::string>(absl::StrSplit(rest, absl::MaxSplits(':', 1)));
    valid &= IsToolName(permission.server) &&
             (permission.detail.empty() || IsToolName(permission.detail));
  } else {
    permission.detail = rest;
    valid &= permission.kind == ToolKind::kNative ? IsToolName(rest) : rest.empty();
  }
  if (valid) return permission;
  return Error(Reason::kInvalidArgument, "permissions has the tool ", Quoted(key),
               ", which is not shell, shell:WORDS (with no *), edit, read, web_fetch, web_search, "
               "mcp:SERVER, mcp:SERVER:TOOL or native:NAME");
}

}  // namespace sandboxd
