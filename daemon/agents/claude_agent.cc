#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"

namespace sandboxd {
namespace {

std::string ClaudeRule(const ToolPermission& permission) {
  const std::string& detail = permission.detail;
  switch (permission.kind) {
    case ToolKind::kShell:
      return detail.empty() ? "Bash" : absl::StrCat("Bash(", detail, " *)");
    case ToolKind::kEdit:
      return "Edit";
    case ToolKind::kRead:
      return "Read";
    case ToolKind::kWebFetch:
      return "WebFetch";
    case ToolKind::kWebSearch:
      return "WebSearch";
    case ToolKind::kMcp:
      return absl::StrCat("mcp__", permission.server, detail.empty() ? "" : "__", detail);
    case ToolKind::kNative:
      break;
  }
  return detail;
}

// Claude Code adds these to the project's own, and weighs deny, then ask, then allow.
Tree ClaudeSettings(const AgentDescription& description) {
  Tree rules;
  // For root, which may not skip the questions.
  rules["allow"] = Tree::array({"Bash", "Edit", "Read", "WebFetch", "WebSearch", "Skill"});
  for (const McpServer& server : description.mcp_servers) {
    rules["allow"].push_back("mcp__" + server.name);
  }
  Tree settings = {{"permissions", std::move(rules)}};
  for (const ToolPermission& permission : description.permissions) {
    Tree one;
    one["permissions"][std::string(EffectWord(permission.effect))].push_back(
        ClaudeRule(permission));
    MergeTrees(settings, one);
  }
  settings["sandbox"]["enabled"] = false;
  const Tree native = NativeOf(description, "claude");
  MergeTrees(settings, Member(native, "extra_config"));
  return settings;
}

AgentEvents ReadClaudeBlocks(const Tree& event, bool from_model) {
  AgentEvents events;
  for (const Tree& block : ItemsOf(Member(event, "message", "content"))) {
    const std::string type = TextOf(Member(block, "type"));
    if (type == "text" && from_model) {
      events.emplace_back(AgentMessage{TextOf(Member(block, "text"))});
    } else if (type == "tool_use") {
      events.emplace_back(AgentToolCall{.id = TextOf(Member(block, "id")),
                                        .tool = TextOf(Member(block, "name")),
                                        .input = JsonLine(Member(block, "input"))});
    } else if (type == "tool_result") {
      events.emplace_back(AgentToolResult{.id = TextOf(Member(block, "tool_use_id")),
                                          .output = TextOfContent(Member(block, "content")),
                                          .failed = Member(block, "is_error") == Tree(true)});
    }
  }
  return events;
}

AgentEvents ReadClaudeResult(const Tree& event) {
  AgentEvents events;
  for (const Tree& denial : ItemsOf(Member(event, "permission_denials"))) {
    events.emplace_back(AgentToolResult{
        .id = TextOf(Member(denial, "tool_use_id")),
        .output =
            absl::StrCat("permission to use ", TextOf(Member(denial, "tool_name")), " was denied"),
        .failed = true,
        .refused = true});
  }
  if (event.contains("structured_output")) {
    events.emplace_back(AgentMessage{JsonLine(event["structured_output"])});
  }
  const Tree& usage = Member(event, "usage");
  const uint64_t cached = CountOf(Member(usage, "cache_read_input_tokens"));
  events.emplace_back(
      AgentUsage{.input_tokens = CountOf(Member(usage, "input_tokens")) + cached +
                                 CountOf(Member(usage, "cache_creation_input_tokens")),
                 .cached_input_tokens = cached,
                 .output_tokens = CountOf(Member(usage, "output_tokens")),
                 .cost_usd = AmountOf(Member(event, "total_cost_usd"))});
  const std::string subtype = TextOf(Member(event, "subtype"));
  if (subtype == "success" && Member(event, "is_error") != Tree(true)) return events;
  std::string message = subtype == "success" ? TextOf(Member(event, "result")) : subtype;
  for (const Tree& error : ItemsOf(Member(event, "errors"))) {
    absl::StrAppend(&message, ": ", TextOf(error));
  }
  events.emplace_back(AgentError{.message = std::move(message), .fatal = true});
  return events;
}

AgentEvents ReadClaudeEvent(const std::string& type, const Tree& event) {
  if (type == "system" && Member(event, "subtype") == "init") {
    return {ConversationName{TextOf(Member(event, "session_id"))}};
  }
  if (type == "assistant" || type == "user") return ReadClaudeBlocks(event, type == "assistant");
  return type == "result" ? ReadClaudeResult(event) : AgentEvents();
}

class Claude : public AgentBackend {
 public:
  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<Omissions> Fit(AgentDescription& description) const override {
    RETURN_IF_ERROR(CheckNative(description, traits_.id,
                                {{"max_turns", {Tree::value_t::number_unsigned}, "a count"}}));
    Omissions omissions;
    OmitServersWith("${", description, omissions);
    return omissions;
  }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                     const AgentSite& /*site*/) const override {
    const AgentDescription& description = task.description;
    std::vector<AgentFile> files = GuidanceFiles(description, "CLAUDE.md", {}, ".claude/skills");
    if (!description.mcp_servers.empty()) {
      files.push_back({".mcp.json",
                       JsonFile({{"mcpServers", UsualMcpServers(description.mcp_servers)}}),
                       FileMerge::kJson});
    }
    files.push_back({"~/run-settings.json", JsonFile(ClaudeSettings(description))});
    return files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const override {
    const AgentDescription& description = task.description;
    AgentCommand command = {
        .argv = {task.program, "--print", "--output-format", "stream-json", "--verbose",
                 "--permission-mode", site.root ? "acceptEdits" : "bypassPermissions", "--settings",
                 site.home + "/run-settings.json"},
        .environment = {{"CLAUDE_CONFIG_DIR", site.home},
                        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}},
        .input = task.prompt};
    const auto add = [&](std::string_view flag, const std::string& value) {
      if (!value.empty()) command.argv.push_back(absl::StrCat(flag, "=", value));
    };
    const Tree native = NativeOf(description, traits_.id);
    add("--model", description.model);
    add("--mcp-config", description.mcp_servers.empty() ? "" : ".mcp.json");
    add("--json-schema", description.output_schema);
    add("--max-turns", native.contains("max_turns") ? JsonLine(native["max_turns"]) : "");
    add("--resume", site.conversation_id);
    if (!description.base_url.empty()) {
      command.environment["ANTHROPIC_BASE_URL"] = description.base_url;
    }
    return command;
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    return ReadJsonLine(stream, line, ReadClaudeEvent);
  }

 private:
  using enum AgentFeature;
  const AgentTraits traits_ = {
      .id = "claude",
      .program = "claude",
      .npm_package = "@anthropic-ai/claude-code",
      .features = {kInstructions, kModel, kSkills, kMcpStdio, kMcpHttp, kPermissions, kOutputSchema,
                   kContinue, kBaseUrl},
      .apis = {{"anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key"}},
      .format = EventFormat::kClaude};
};

}  // namespace

const AgentBackend& ClaudeAgent() {
  static const Claude& agent = *new Claude();
  return agent;
}

}  // namespace sandboxd
