#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr std::string_view kNoInnerSandbox = "danger-full-access";
// Codex cuts instructions after 32 KiB by default, and ours come last.
constexpr int kMaxCodexInstructionBytes = 4 << 20;

// `where` is the field that `settings` came from.
void FitCodexSettings(Tree& settings, std::string_view where, Omissions& omissions) {
  const auto require = [&](const std::string& key, const std::vector<std::string_view>& allowed,
                           std::string_view why) {
    if (!settings.contains(key) || std::ranges::count(allowed, TextOf(settings[key])) > 0) return;
    omissions.push_back(absl::StrCat(
        where, ".", key, " = ", Printable(JsonLine(settings[key]).substr(0, 64)), " (", why, ")"));
    settings.erase(key);
  };
  require("sandbox_mode", {kNoInnerSandbox},
          "its inner sandbox needs namespaces that sandboxd's denies; only danger-full-access "
          "works, and a read-only mount keeps files from changing");
  require("approval_policy", {"never", "on-request"}, "codex exec takes never or on-request");
}

std::string_view CodexObstacle(const ToolPermission& permission, const AgentDescription& all) {
  if (permission.effect == Effect::kAllow) return "";
  if (permission.kind == ToolKind::kShell || permission.kind == ToolKind::kWebSearch) return "";
  if (permission.kind != ToolKind::kMcp) {
    return "it can refuse only shell, web_search and the tools of MCP servers";
  }
  return std::ranges::count(all.mcp_servers, permission.server, &McpServer::name) > 0
             ? ""
             : "the description has no such MCP server";
}

// `.codex/config.toml`.
Tree CodexProjectConfig(const AgentDescription& description) {
  const Tree native = NativeOf(description, "codex");
  Tree config = {{"sandbox_mode", kNoInnerSandbox},
                 {"approval_policy", native.value("approval_policy", "never")}};
  if (!description.model.empty()) config["model"] = description.model;
  Tree servers = UsualMcpServers(description.mcp_servers);
  for (Tree& server : servers) {
    server.erase("type");
    if (server.contains("headers")) server["http_headers"] = Tree(server["headers"]);
    server.erase("headers");
    // Otherwise a server that is slow to start, or fails to, is passed over in silence.
    server["required"] = true;
    server["default_tools_approval_mode"] = "approve";
  }
  for (const ToolPermission& permission : description.permissions) {
    if (permission.effect == Effect::kAllow) continue;
    if (permission.kind == ToolKind::kWebSearch) {
      config["web_search"] = "disabled";
    } else if (permission.kind == ToolKind::kShell && permission.detail.empty()) {
      config["features"]["shell_tool"] = false;
    } else if (permission.kind == ToolKind::kMcp && permission.detail.empty()) {
      servers[permission.server]["enabled"] = false;
    } else if (permission.kind == ToolKind::kMcp) {
      servers[permission.server]["disabled_tools"].push_back(permission.detail);
    }
  }
  if (!servers.empty()) config["mcp_servers"] = std::move(servers);
  MergeTrees(config, Member(native, "extra_config"));
  return config;
}

// Only the user's config can name a provider, and have Codex trust the project's.
Tree CodexUserConfig(const AgentDescription& description, const AgentSite& site, Tree& project) {
  Tree config = {{"model_provider", "sandboxd"},
                 {"project_doc_max_bytes", kMaxCodexInstructionBytes},
                 {"check_for_update_on_startup", false}};
  config["model_providers"]["sandboxd"] = {
      {"name", "sandboxd"},
      {"base_url",
       description.base_url.empty() ? "https://api.openai.com/v1" : description.base_url},
      {"env_key", "OPENAI_API_KEY"}};
  config["projects"][site.directory]["trust_level"] = "trusted";
  config["analytics"]["enabled"] = false;
  config["features"] = {{"plugins", false},
                        {"api_key_model_discovery", false},
                        {"unbounded_connection_retries", false},
                        {"omit_skill_descriptions", false}};
  const Tree native = NativeOf(description, "codex");
  MergeTrees(config, Member(native, "extra_config"));
  project.erase("model_provider");
  project.erase("model_providers");
  return config;
}

// Starlark, whose strings and lists can be written as JSON.
std::string CodexRules(const AgentDescription& description) {
  std::string rules;
  for (const ToolPermission& permission : description.permissions) {
    if (permission.kind != ToolKind::kShell || permission.detail.empty() ||
        permission.effect == Effect::kAllow) {
      continue;
    }
    const std::vector<std::string> words = absl::StrSplit(permission.detail, ' ');
    absl::StrAppend(&rules, "prefix_rule(pattern=", JsonLine(words), ", decision=\"",
                    permission.effect == Effect::kAsk ? "prompt" : "forbidden", "\")\n");
  }
  return rules;
}

AgentEvents ReadCodexItem(const Tree& item, bool completed) {
  const std::string type = TextOf(Member(item, "type"));
  if (type == "agent_message" && completed) return {AgentMessage{TextOf(Member(item, "text"))}};
  if (type == "error" && completed) return {AgentError{TextOf(Member(item, "message"))}};
  AgentToolCall call = {.id = TextOf(Member(item, "id")), .tool = type};
  const std::string status = TextOf(Member(item, "status"));
  AgentToolResult result = {.id = call.id,
                            .failed = status == "failed" || status == "declined",
                            .refused = status == "declined"};
  if (type == "command_execution") {
    call.input = JsonLine({{"command", Member(item, "command")}});
    result.output = TextOf(Member(item, "aggregated_output"));
  } else if (type == "mcp_tool_call") {
    call.tool =
        absl::StrCat("mcp__", TextOf(Member(item, "server")), "__", TextOf(Member(item, "tool")));
    call.input = JsonLine(Member(item, "arguments"));
    result.output =
        TextOfContent(Member(item, "result", "content")) + TextOf(Member(item, "error", "message"));
  } else if (type == "file_change") {
    call.input = JsonLine({{"changes", Member(item, "changes")}});
  } else if (type == "web_search") {
    call.input = JsonLine({{"query", Member(item, "query")}});
  } else {
    return {};
  }
  if (completed) return {std::move(result)};
  return {std::move(call)};
}

AgentEvents ReadCodexEvent(const std::string& type, const Tree& event) {
  if (type == "thread.started") return {ConversationName{TextOf(Member(event, "thread_id"))}};
  if (type == "item.started") return ReadCodexItem(Member(event, "item"), false);
  if (type == "item.completed") return ReadCodexItem(Member(event, "item"), true);
  if (type == "error") return {AgentError{TextOf(Member(event, "message"))}};
  if (type == "turn.failed") {
    return {AgentError{.message = TextOf(Member(event, "error", "message")), .fatal = true}};
  }
  if (type != "turn.completed") return {};
  const Tree& usage = Member(event, "usage");
  return {AgentUsage{.input_tokens = CountOf(Member(usage, "input_tokens")),
                     .cached_input_tokens = CountOf(Member(usage, "cached_input_tokens")),
                     .output_tokens = CountOf(Member(usage, "output_tokens"))}};
}

// Codex tells of a refusal only in its log.
AgentEvents ReadCodexLog(std::string_view line) {
  AgentLog log = LogOf(line);
  const auto [head, cause] = std::pair<std::string, std::string>(
      absl::StrSplit(log.text, absl::MaxSplits("tools::router: error=", 1)));
  AgentToolCall call;
  if (cause.starts_with("unsupported ")) {
    call.tool = cause.substr(cause.rfind(' ') + 1);
  } else if (absl::StrContains(cause, "Rejected(")) {
    call.tool = cause.substr(0, cause.find(' '));
  } else {
    return {std::move(log)};
  }
  return {std::move(call), AgentToolResult{.output = cause, .failed = true, .refused = true}};
}

class Codex : public AgentBackend {
 public:
  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<Omissions> Fit(AgentDescription& description) const override {
    ASSIGN_OR_RETURN(Tree native,
                     CheckNative(description, traits_.id,
                                 {{"approval_policy", {Tree::value_t::string}, "a string"},
                                  {"sandbox_mode", {Tree::value_t::string}, "a string"}}));
    Omissions omissions;
    FitCodexSettings(native, "native.codex", omissions);
    if (native.contains("extra_config")) {
      FitCodexSettings(native["extra_config"], "native.codex.extra_config", omissions);
    }
    description.native[traits_.id] = JsonLine(native);
    OmitPermissions(description, omissions, [&](const ToolPermission& permission) {
      return CodexObstacle(permission, description);
    });
    return omissions;
  }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                     const AgentSite& site) const override {
    const AgentDescription& description = task.description;
    std::vector<AgentFile> files =
        GuidanceFiles(description, "AGENTS.md", {"AGENTS.override.md"}, ".codex/skills");
    Tree project = CodexProjectConfig(description);
    ASSIGN_OR_RETURN(std::string user_text, TomlFile(CodexUserConfig(description, site, project)));
    ASSIGN_OR_RETURN(std::string project_text, TomlFile(project));
    files.push_back({".codex/config.toml", std::move(project_text), FileMerge::kToml});
    files.push_back({"~/config.toml", std::move(user_text)});
    files.push_back({"~/rules/sandboxd.rules", CodexRules(description)});
    if (!description.output_schema.empty()) {
      files.push_back({"~/output-schema.json", description.output_schema});
    }
    return files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const override {
    std::vector<std::string> argv = {task.program, "exec",
                                     "--json",     "--skip-git-repo-check",
                                     "--sandbox",  std::string(kNoInnerSandbox)};
    if (!task.description.model.empty()) argv.push_back("--model=" + task.description.model);
    if (!task.description.output_schema.empty()) {
      argv.push_back(absl::StrCat("--output-schema=", site.home, "/output-schema.json"));
    }
    if (!site.conversation_id.empty()) argv.insert(argv.end(), {"resume", site.conversation_id});
    argv.emplace_back("-");
    return {std::move(argv), {{"CODEX_HOME", site.home}}, task.prompt};
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    if (stream == OutputStream::kStderr) return ReadCodexLog(line);
    return ReadJsonLine(stream, line, ReadCodexEvent);
  }

 private:
  using enum AgentFeature;
  const AgentTraits traits_ = {.id = "codex",
                               .program = "codex",
                               .npm_package = "@openai/codex",
                               .features = {kInstructions, kModel, kSkills, kMcpStdio, kMcpHttp,
                                            kPermissions, kOutputSchema, kContinue, kBaseUrl},
                               .apis = {{"openai", "api.openai.com", "OPENAI_API_KEY"}},
                               .format = EventFormat::kCodex,
                               .counts_whole_conversation = true};
};

}  // namespace

const AgentBackend& CodexAgent() {
  static const Codex& agent = *new Codex();
  return agent;
}

}  // namespace sandboxd
