#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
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

constexpr auto kCompactionKeys = std::to_array<std::string_view>(
    {"auto", "prune", "tail_turns", "preserve_recent_tokens", "reserved"});

// The provider and the model.
std::pair<std::string, std::string> SplitModel(const std::string& model) {
  return absl::StrSplit(model, absl::MaxSplits('/', 1));
}

// OpenCode drops a key that it does not know without a word.
void FitCompaction(Tree& compaction, Omissions& omissions) {
  Tree kept = Tree::object();
  for (const auto& [written, value] : compaction.items()) {
    const std::string key = written == "enabled" ? "auto" : written;
    if (std::ranges::count(kCompactionKeys, key) > 0) {
      kept[key] = value;
    } else {
      omissions.push_back(
          absl::StrCat("native.opencode.compaction.", Printable(key), " (it has no such setting)"));
    }
  }
  compaction = std::move(kept);
}

std::vector<std::string> OpenCodeTools(const ToolPermission& permission) {
  switch (permission.kind) {
    case ToolKind::kShell:
      return {"bash"};
    case ToolKind::kEdit:
      return {"edit"};
    case ToolKind::kRead:
      return {"read", "grep", "glob", "list"};
    case ToolKind::kWebFetch:
      return {"webfetch"};
    case ToolKind::kWebSearch:
      return {"websearch"};
    case ToolKind::kMcp:
      return {permission.server + "_" + (permission.detail.empty() ? "*" : permission.detail)};
    case ToolKind::kNative:
      break;
  }
  return {permission.detail};
}

// The last rule that matches counts, so the strictest go last.
Tree OpenCodePermissions(std::vector<ToolPermission> permissions) {
  std::ranges::stable_sort(permissions, {}, &ToolPermission::effect);
  Tree rules = Tree::object();
  for (const ToolPermission& permission : permissions) {
    const std::string_view effect = EffectWord(permission.effect);
    for (const std::string& tool : OpenCodeTools(permission)) {
      if (permission.kind != ToolKind::kShell || permission.detail.empty()) {
        rules.erase(tool);
        rules[tool] = effect;
        continue;
      }
      if (rules[tool].is_string()) rules[tool] = Tree{{"*", rules[tool]}};
      rules[tool][permission.detail + " *"] = effect;
    }
  }
  return rules;
}

Tree OpenCodeProjectConfig(const AgentDescription& description) {
  // Without a schema, OpenCode would write one into the file.
  Tree config = {{"$schema", "https://opencode.ai/config.json"}, {"model", description.model}};
  for (const McpServer& server : description.mcp_servers) {
    Tree& entry = config["mcp"][server.name];
    if (server.command.empty()) {
      entry = {{"type", "remote"}, {"url", server.url}, {"oauth", false}};
      if (!server.headers.empty()) entry["headers"] = server.headers;
    } else {
      entry = {{"type", "local"}, {"command", server.command}};
      if (!server.environment.empty()) entry["environment"] = server.environment;
    }
  }
  const Tree native = NativeOf(description, "opencode");
  for (const char* const key : {"lsp", "formatter", "compaction"}) {
    if (native.contains(key)) config[key] = native[key];
  }
  MergeTrees(config, Member(native, "extra_config"));
  if (!description.permissions.empty()) {
    MergeTrees(config, {{"permission", OpenCodePermissions(description.permissions)}});
  }
  return config;
}

AgentEvents ReadOpenCodeTool(const Tree& part) {
  const Tree& state = Member(part, "state");
  AgentToolCall call = {.id = TextOf(Member(part, "callID")),
                        .tool = TextOf(Member(part, "tool")),
                        .input = JsonLine(Member(state, "input"))};
  const std::string error = TextOf(Member(state, "error"));
  AgentToolResult result = {.id = call.id, .output = TextOf(Member(state, "output")) + error};
  result.refused = absl::StrContains(error, "rejected permission") ||
                   absl::StrContains(error, "a rule which prevents you");
  // A tool that is denied is taken away, and a call of it becomes one of `invalid`.
  if (call.tool == "invalid" && absl::StrContains(result.output, "unavailable tool")) {
    call.tool = TextOf(Member(state, "input", "tool"));
    call.input.clear();
    result.refused = true;
  }
  result.failed = result.refused || TextOf(Member(state, "status")) == "error" ||
                  CountOf(Member(state, "metadata", "exit")) != 0;
  return {std::move(call), std::move(result)};
}

AgentEvents ReadOpenCodeEvent(const std::string& type, const Tree& event) {
  const Tree& part = Member(event, "part");
  if (type == "step_start") return {ConversationName{TextOf(Member(event, "sessionID"))}};
  if (type == "text") return {AgentMessage{TextOf(Member(part, "text"))}};
  if (type == "tool_use") return ReadOpenCodeTool(part);
  if (type == "error") {
    const Tree& error = Member(event, "error");
    const uint64_t status = CountOf(Member(error, "data", "statusCode"));
    return {AgentError{.message = absl::StrCat(TextOf(Member(error, "name")),
                                               status == 0 ? "" : absl::StrCat(" ", status), ": ",
                                               TextOf(Member(error, "data", "message"))),
                       .fatal = true}};
  }
  if (type != "step_finish") return {};
  const Tree& tokens = Member(part, "tokens");
  const uint64_t cached = CountOf(Member(tokens, "cache", "read"));
  return {AgentUsage{
      .input_tokens =
          CountOf(Member(tokens, "input")) + cached + CountOf(Member(tokens, "cache", "write")),
      .cached_input_tokens = cached,
      .output_tokens = CountOf(Member(tokens, "output")) + CountOf(Member(tokens, "reasoning")),
      .cost_usd = AmountOf(Member(part, "cost"))}};
}

class OpenCode : public AgentBackend {
 public:
  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<Omissions> Fit(AgentDescription& description) const override {
    const std::vector switch_or_table = {Tree::value_t::boolean, Tree::value_t::object};
    ASSIGN_OR_RETURN(Tree native,
                     CheckNative(description, traits_.id,
                                 {{"lsp", switch_or_table, "true, false or a table"},
                                  {"formatter", switch_or_table, "true, false or a table"},
                                  {"compaction", {Tree::value_t::object}, "a table"}}));
    const auto [provider, model] = SplitModel(description.model);
    if (provider.empty() || model.empty() || absl::StrContains(description.model, '{')) {
      return Error(Reason::kInvalidArgument,
                   "opencode needs a model as PROVIDER/MODEL, such as "
                   "\"anthropic/claude-sonnet-4-5\", but got ",
                   Quoted(description.model), "; with none it would choose a hosted one itself");
    }
    Omissions omissions;
    if (native.contains("compaction")) FitCompaction(native["compaction"], omissions);
    description.native[traits_.id] = JsonLine(native);
    OmitServersWith("{env:", description, omissions);
    OmitServersWith("{file:", description, omissions);
    OmitPermissions(description, omissions, [](const ToolPermission& permission) {
      return permission.detail.find_first_of("{?") == std::string::npos ? ""
                                                                        : "it would expand { and ?";
    });
    return omissions;
  }

  Omissions LackingAt(const AgentDescription& description, const AgentSite& site) const override {
    if (description.skills.empty() || site.has_ripgrep) return {};
    return {"skills (it loads them with ripgrep, and the sandbox has no rg in PATH)"};
  }

  ModelApi ApiFor(const AgentDescription& description) const override {
    const std::string provider = SplitModel(description.model).first;
    const auto known = std::ranges::find(traits_.apis, provider, &ModelApi::provider);
    if (known != traits_.apis.end()) return *known;
    return {.provider = provider, .key_variable = "SANDBOXD_MODEL_KEY"};
  }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                     const AgentSite& /*site*/) const override {
    // OpenCode reads CLAUDE.md only while there is no AGENTS.md.
    std::vector<AgentFile> files = GuidanceFiles(task.description, "AGENTS.md",
                                                 {"AGENTS.md", "CLAUDE.md"}, ".opencode/skills");
    const Tree config = OpenCodeProjectConfig(task.description);
    files.push_back({"opencode.jsonc", JsonFile(config), FileMerge::kJson});
    // OpenCode lays that file over this one, where a table of rules would take the place of one
    // word for all, such as "bash": "deny". Merged into this one too, the word becomes the first
    // rule.
    if (config.contains("permission")) {
      const Tree rules = {{"$schema", config["$schema"]}, {"permission", config["permission"]}};
      files.push_back({"opencode.json", JsonFile(rules), FileMerge::kJson});
    }
    // What OpenCode would ask about of its own accord. The project's config outranks this one.
    files.push_back(
        {"~/opencode.json", JsonFile({{"$schema", "https://opencode.ai/config.json"},
                                      {"permission", {{"external_directory", "allow"}}}})});
    return files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const override {
    // A title saves a request to the model. As an argument the prompt would gain quotes.
    AgentCommand command = {
        .argv = {task.program, "run", "--format", "json", "--title", "sandboxd",
                 "--model=" + task.description.model},
        .environment = {{"OPENCODE_CONFIG", site.home + "/opencode.json"},
                        {"OPENCODE_CONFIG_CONTENT", JsonLine(ModelConfig(task.description))},
                        {"OPENCODE_DISABLE_AUTOUPDATE", "1"},
                        {"OPENCODE_DISABLE_MODELS_FETCH", "1"}},
        .input = task.prompt};
    if (!site.conversation_id.empty()) command.argv.push_back("--session=" + site.conversation_id);
    if (!site.user_home_fits) {
      for (const std::string_view kind : {"CONFIG", "DATA", "STATE", "CACHE"}) {
        command.environment[absl::StrCat("XDG_", kind, "_HOME")] =
            absl::StrCat(site.home, "/", absl::AsciiStrToLower(kind));
      }
    }
    return command;
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    return ReadJsonLine(stream, line, ReadOpenCodeEvent);
  }

 private:
  // Outranks every file, so that no repository can have another model answer.
  Tree ModelConfig(const AgentDescription& description) const {
    const auto [provider, model] = SplitModel(description.model);
    const ModelApi api = ApiFor(description);
    Tree entry;
    entry["models"][model] = Tree::object();
    entry["options"]["apiKey"] = absl::StrCat("{env:", api.key_variable, "}");
    if (!description.base_url.empty()) {
      entry["options"]["baseURL"] = description.base_url;
      if (api.host.empty()) entry["npm"] = "@ai-sdk/openai-compatible";
    }
    const Tree native = NativeOf(description, traits_.id);
    const Tree& extra = Member(native, "extra_config");
    MergeTrees(entry, Member(extra, "provider", provider));
    Tree config = {{"model", description.model},
                   {"small_model", description.model},
                   {"enabled_providers", Tree::array({provider})},
                   {"share", "disabled"}};
    if (extra.contains("small_model")) config["small_model"] = extra["small_model"];
    config["provider"][provider] = std::move(entry);
    return config;
  }

  using enum AgentFeature;
  const AgentTraits traits_ = {
      .id = "opencode",
      .program = "opencode",
      .npm_package = "opencode-ai",
      .features = {kInstructions, kModel, kSkills, kMcpStdio, kMcpHttp, kPermissions, kContinue,
                   kBaseUrl},
      .apis = {{"anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key"},
               {"google", "generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key"},
               {"openai", "api.openai.com", "OPENAI_API_KEY"}},
      .format = EventFormat::kOpenCode};
};

}  // namespace

const AgentBackend& OpenCodeAgent() {
  static const OpenCode& agent = *new OpenCode();
  return agent;
}

}  // namespace sandboxd
