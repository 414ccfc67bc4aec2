#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"

namespace sandboxd {
namespace {

// Gemini CLI expands variables in its settings and has no escape, so a dollar sign is written as a
// variable that holds one.
constexpr std::string_view kDollarVariable = "SANDBOXD_DOLLAR";

void ShieldDollars(std::string& text) {
  absl::StrReplaceAll({{"$", absl::StrCat("${", kDollarVariable, "}")}}, &text);
}

// Those it expands a second time.
bool HasDollarInVariablesOrHeaders(const McpServer& server) {
  const auto has_dollar = [](const auto& entry) { return absl::StrContains(entry.second, '$'); };
  return std::ranges::any_of(server.environment, has_dollar) ||
         std::ranges::any_of(server.headers, has_dollar);
}

Tree GeminiTools(const ToolPermission& permission) {
  switch (permission.kind) {
    case ToolKind::kShell:
      return "run_shell_command";
    case ToolKind::kEdit:
      return Tree::array({"write_file", "replace"});
    case ToolKind::kRead:
      return Tree::array({"read_file", "read_many_files", "list_directory", "glob", "grep_search"});
    case ToolKind::kWebFetch:
      return "web_fetch";
    case ToolKind::kWebSearch:
      return "google_web_search";
    case ToolKind::kMcp:
    case ToolKind::kNative:
      break;
  }
  return permission.detail.empty() ? "*" : permission.detail;
}

// The rule with the highest priority counts.
Tree GeminiPolicy(const std::vector<ToolPermission>& permissions) {
  Tree policy = Tree::object();
  for (const ToolPermission& permission : permissions) {
    if (permission.effect == Effect::kAllow) continue;
    const bool deny = permission.effect == Effect::kDeny;
    Tree rule = {{"toolName", GeminiTools(permission)},
                 {"decision", deny ? "deny" : "ask_user"},
                 {"priority", deny ? 999 : 998}};
    if (permission.kind == ToolKind::kMcp) rule["mcpName"] = permission.server;
    if (permission.kind == ToolKind::kShell && !permission.detail.empty()) {
      rule["commandPrefix"] = permission.detail;
    }
    policy["rule"].push_back(std::move(rule));
  }
  return policy;
}

Tree GeminiProjectSettings(const AgentDescription& description) {
  std::vector<McpServer> servers = description.mcp_servers;
  for (McpServer& server : servers) {
    std::ranges::for_each(server.command, ShieldDollars);
    ShieldDollars(server.url);
  }
  Tree settings = Tree::object();
  Tree entries = UsualMcpServers(servers);
  for (Tree& entry : entries) {
    if (entry.erase("type") == 0) continue;
    entry["httpUrl"] = Tree(entry["url"]);
    entry.erase("url");
  }
  if (!entries.empty()) settings["mcpServers"] = std::move(entries);
  const Tree native = NativeOf(description, "gemini");
  MergeTrees(settings, Member(native, "extra_config"));
  return settings;
}

Tree GeminiUserSettings() {
  Tree settings;
  settings["security"]["auth"]["selectedType"] = "gemini-api-key";
  settings["privacy"]["usageStatisticsEnabled"] = false;
  settings["general"]["enableAutoUpdate"] = false;
  settings["context"]["fileName"] = Tree::array({"GEMINI.md", "AGENTS.md"});
  return settings;
}

AgentEvents ReadGeminiEvent(const std::string& type, const Tree& event) {
  if (type == "init") return {ConversationName{TextOf(Member(event, "session_id"))}};
  if (type == "message" && Member(event, "role") == "assistant") {
    return {AgentMessage{.text = TextOf(Member(event, "content")),
                         .partial = Member(event, "delta") == Tree(true)}};
  }
  if (type == "tool_use") {
    return {AgentToolCall{.id = TextOf(Member(event, "tool_id")),
                          .tool = TextOf(Member(event, "tool_name")),
                          .input = JsonLine(Member(event, "parameters"))}};
  }
  const bool failed = Member(event, "status") == "error";
  const std::string error = TextOf(Member(event, "error", "message"));
  if (type == "tool_result") {
    // A tool that is denied altogether is not registered.
    const std::string cause = TextOf(Member(event, "error", "type"));
    return {AgentToolResult{.id = TextOf(Member(event, "tool_id")),
                            .output = error.empty() ? TextOf(Member(event, "output")) : error,
                            .failed = failed,
                            .refused = cause == "policy_violation" ||
                                       cause == "tool_not_registered" ||
                                       absl::StrContains(error, "requires user confirmation")}};
  }
  if (type == "error") return {AgentError{TextOf(Member(event, "message"))}};
  if (type != "result") return {};
  const Tree& stats = Member(event, "stats");
  AgentEvents events = {AgentUsage{.input_tokens = CountOf(Member(stats, "input_tokens")),
                                   .cached_input_tokens = CountOf(Member(stats, "cached")),
                                   .output_tokens = CountOf(Member(stats, "output_tokens"))}};
  if (failed) events.emplace_back(AgentError{.message = error, .fatal = true});
  return events;
}

class Gemini : public AgentBackend {
 public:
  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<Omissions> Fit(AgentDescription& description) const override {
    RETURN_IF_ERROR(CheckNative(description, traits_.id, {}));
    Omissions omissions;
    std::erase_if(description.mcp_servers, [&](const McpServer& server) {
      if (!HasDollarInVariablesOrHeaders(server)) return false;
      omissions.push_back(absl::StrCat("mcp_servers[", Quoted(server.name),
                                       "] (it would expand the $ in a variable or a header)"));
      return true;
    });
    OmitPermissions(description, omissions, [](const ToolPermission& permission) {
      return permission.effect != Effect::kAllow && absl::StrContains(permission.server, '_')
                 ? "its rules miss a server with _ in its name"
                 : "";
    });
    return omissions;
  }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                     const AgentSite& /*site*/) const override {
    const AgentDescription& description = task.description;
    std::vector<AgentFile> files = GuidanceFiles(description, "GEMINI.md", {}, ".gemini/skills");
    if (const Tree settings = GeminiProjectSettings(description); !settings.empty()) {
      files.push_back({".gemini/settings.json", JsonFile(settings), FileMerge::kJson});
    }
    files.push_back({"~/.gemini/settings.json", JsonFile(GeminiUserSettings())});
    ASSIGN_OR_RETURN(std::string policy, TomlFile(GeminiPolicy(description.permissions)));
    files.push_back({"~/.gemini/policies/sandboxd.toml", std::move(policy)});
    return files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const override {
    const AgentDescription& description = task.description;
    // Only the variable, and not --skip-trust, has it start the project's MCP servers.
    AgentCommand command = {
        .argv = {task.program, "--approval-mode", "yolo", "--output-format", "stream-json"},
        .environment = {{"GEMINI_CLI_HOME", site.home},
                        {"GEMINI_CLI_TRUST_WORKSPACE", "true"},
                        {"GEMINI_CLI_NO_RELAUNCH", "true"},
                        {"GEMINI_SANDBOX", "false"},
                        {std::string(kDollarVariable), "$"}},
        .input = task.prompt};
    if (!description.model.empty()) command.argv.push_back("--model=" + description.model);
    if (!site.conversation_id.empty()) command.argv.push_back("--resume=" + site.conversation_id);
    if (!description.base_url.empty()) {
      command.environment["GOOGLE_GEMINI_BASE_URL"] = description.base_url;
    }
    return command;
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    return ReadJsonLine(stream, line, ReadGeminiEvent);
  }

  // After an error of the API it exits with the HTTP status, of which only a byte is left.
  std::string ExplainExit(int32_t code) const override {
    return code + 256 >= 400 ? absl::StrCat("HTTP ", code + 256) : "";
  }

 private:
  using enum AgentFeature;
  const AgentTraits traits_ = {
      .id = "gemini",
      .program = "gemini",
      .npm_package = "@google/gemini-cli",
      .features = {kInstructions, kModel, kSkills, kMcpStdio, kMcpHttp, kPermissions, kContinue,
                   kBaseUrl},
      .apis = {{"google", "generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key"}},
      .format = EventFormat::kGemini};
};

}  // namespace

const AgentBackend& GeminiAgent() {
  static const Gemini& agent = *new Gemini();
  return agent;
}

}  // namespace sandboxd
