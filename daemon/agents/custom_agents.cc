#include "daemon/agents/custom_agents.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"
#include "daemon/agents/text_template.h"

namespace sandboxd {
namespace {

// In the order of the enumerators.
constexpr auto kFormatNames =
    std::to_array<std::string_view>({"text", "sandboxd", "codex", "opencode", "gemini", "claude"});
constexpr auto kMergeNames = std::to_array<std::string_view>({"replace", "append", "json", "toml"});

constexpr auto kFeaturesOfValues = std::to_array<std::pair<std::string_view, AgentFeature>>({
    {"instructions", AgentFeature::kInstructions},
    {"model", AgentFeature::kModel},
    {"mcp_servers", AgentFeature::kMcpStdio},
    {"mcp_servers", AgentFeature::kMcpHttp},
    {"permissions", AgentFeature::kPermissions},
    {"output_schema", AgentFeature::kOutputSchema},
    {"base_url", AgentFeature::kBaseUrl},
});

TextTemplate::Values TemplateValues(const AgentTask& task, const AgentSite& site) {
  const AgentDescription& description = task.description;
  Tree permissions = Tree::object();
  for (const ToolPermission& permission : description.permissions) {
    permissions[permission.key] = EffectWord(permission.effect);
  }
  return {{"prompt", task.prompt},
          {"name", description.name},
          {"instructions", description.instructions},
          {"model", description.model},
          {"base_url", description.base_url},
          {"output_schema", description.output_schema},
          {"mcp_servers", JsonLine(UsualMcpServers(description.mcp_servers))},
          {"permissions", JsonLine(permissions)},
          {"conversation_id", site.conversation_id},
          {"directory", site.directory},
          {"home", site.home}};
}

AgentEvents ReadCommonEvent(const std::string& type, const Tree& event) {
  const auto text = [&](std::string_view key) { return TextOf(Member(event, key)); };
  const auto flag = [&](std::string_view key) { return Member(event, key) == Tree(true); };
  const auto count = [&](std::string_view key) { return CountOf(Member(event, key)); };
  if (type == "conversation") return {ConversationName{text("id")}};
  if (type == "message") return {AgentMessage{text("text"), flag("partial")}};
  if (type == "tool_call") {
    return {AgentToolCall{text("id"), text("tool"), JsonLine(Member(event, "input"))}};
  }
  if (type == "tool_result") {
    return {AgentToolResult{text("id"), text("output"), flag("failed") || flag("refused"),
                            flag("refused")}};
  }
  if (type == "error") return {AgentError{text("message"), flag("fatal")}};
  if (type != "usage") return {};
  return {AgentUsage{count("input_tokens"), count("cached_input_tokens"), count("output_tokens"),
                     AmountOf(Member(event, "cost_usd"))}};
}

class TemplateAgent : public AgentBackend {
 public:
  absl::Status Read(Settings& table) {
    ASSIGN_OR_RETURN(command_, ReadCommand(table, "command"));
    if (command_.empty()) {
      return table.Invalid("command", "must name a program, unless kind is a built-in agent");
    }
    traits_.program = command_.front().Fill(TemplateValues({}, {}));
    ASSIGN_OR_RETURN(continue_command_, ReadCommand(table, "continue_command"));
    if (!continue_command_.empty()) traits_.features.insert(AgentFeature::kContinue);
    ASSIGN_OR_RETURN(input_, ReadText(table, "stdin"));
    ASSIGN_OR_RETURN(const size_t format, table.GetChoice("events", 0, kFormatNames));
    traits_.format = static_cast<EventFormat>(format + 1);
    ASSIGN_OR_RETURN(key_variable_, table.GetString("key_variable", ""));
    if (absl::StrContains(key_variable_, '=')) return table.Invalid("key_variable", "has a =");
    ASSIGN_OR_RETURN(skills_directory_, table.GetString("skills_directory", ""));
    if (!skills_directory_.empty()) {
      const std::string_view fault = FaultOfAgentPath(skills_directory_);
      if (!fault.empty()) return table.Invalid("skills_directory", fault);
      traits_.features.insert(AgentFeature::kSkills);
    }
    Settings& files = table.Table("files");
    for (const std::string& path : files.Keys()) RETURN_IF_ERROR(ReadFile(files, path));
    if (has_prompt_) return absl::OkStatus();
    return table.Invalid("command", "or stdin or a file must have {{prompt}}");
  }

  const AgentTraits& traits() const override { return traits_; }

  ModelApi ApiFor(const AgentDescription& /*description*/) const override {
    return {.key_variable = key_variable_};
  }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                     const AgentSite& site) const override {
    std::vector<AgentFile> files = GuidanceFiles(task.description, "", {}, skills_directory_);
    const TextTemplate::Values values = TemplateValues(task, site);
    for (const auto& [file, content] : files_) {
      files.push_back(file);
      files.back().content = content.Fill(values);
      if (file.merge == FileMerge::kAppend && files.back().content.empty()) files.pop_back();
    }
    return files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const override {
    const TextTemplate::Values values = TemplateValues(task, site);
    AgentCommand command = {.input = input_.Fill(values)};
    for (const TextTemplate& word : task.continue_run_id.empty() ? command_ : continue_command_) {
      command.argv.push_back(word.Fill(values));
    }
    if (task.program != traits_.program) command.argv.front() = task.program;
    return command;
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    return ParseEventsAs(traits_.format, stream, line);
  }

 private:
  // The agent has the features whose values its templates use.
  absl::StatusOr<TextTemplate> Parse(Settings& table, std::string_view key, std::string_view text) {
    absl::StatusOr<TextTemplate> parsed = TextTemplate::Parse(text, TemplateValues({}, {}));
    if (!parsed.ok()) return table.Invalid(key, parsed.status().message());
    for (const auto& [name, feature] : kFeaturesOfValues) {
      if (parsed->Uses(name)) traits_.features.insert(feature);
    }
    has_prompt_ |= parsed->Uses("prompt");
    return parsed;
  }

  absl::StatusOr<TextTemplate> ReadText(Settings& table, std::string_view key) {
    ASSIGN_OR_RETURN(const std::string text, table.GetString(key, ""));
    return Parse(table, key, text);
  }

  absl::StatusOr<std::vector<TextTemplate>> ReadCommand(Settings& table, std::string_view key) {
    ASSIGN_OR_RETURN(const std::vector<std::string> words, table.GetStrings(key, {}));
    std::vector<TextTemplate> command;
    for (const std::string& word : words) {
      ASSIGN_OR_RETURN(command.emplace_back(), Parse(table, key, word));
    }
    return command;
  }

  absl::Status ReadFile(Settings& files, const std::string& path) {
    if (const std::string_view fault = FaultOfAgentPath(path); !fault.empty()) {
      return files.Invalid(path, fault);
    }
    Settings& table = files.Table(path);
    ASSIGN_OR_RETURN(const size_t merge, table.GetChoice("merge", 0, kMergeNames));
    ASSIGN_OR_RETURN(const bool executable, table.GetBool("executable", false));
    ASSIGN_OR_RETURN(TextTemplate content, ReadText(table, "content"));
    files_.emplace_back(
        AgentFile{
            .path = path, .merge = static_cast<FileMerge>(merge + 1), .executable = executable},
        std::move(content));
    return absl::OkStatus();
  }

  AgentTraits traits_ = {.id = "custom"};
  std::vector<TextTemplate> command_;
  std::vector<TextTemplate> continue_command_;
  TextTemplate input_;
  std::vector<std::pair<AgentFile, TextTemplate>> files_;
  std::string key_variable_;
  std::string skills_directory_;
  bool has_prompt_ = false;
};

class LiteralAgent : public AgentBackend {
 public:
  explicit LiteralAgent(CallersAgent agent)
      : traits_{.id = "custom",
                .program = agent.launch.command.argv.front(),
                .features = std::move(agent.features),
                .format = agent.launch.format},
        launch_(std::move(agent.launch)) {}

  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& /*task*/,
                                                     const AgentSite& /*site*/) const override {
    return launch_.files;
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& /*site*/) const override {
    AgentCommand command = launch_.command;
    command.argv.front() = task.program;
    return command;
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    return ParseEventsAs(traits_.format, stream, line);
  }

 private:
  const AgentTraits traits_;
  const AgentLaunch launch_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const AgentBackend>> ReadCustomAgent(Settings& table) {
  auto agent = std::make_shared<TemplateAgent>();
  RETURN_IF_ERROR(agent->Read(table));
  return agent;
}

std::shared_ptr<const AgentBackend> AgentOfCaller(CallersAgent agent) {
  return std::make_shared<LiteralAgent>(std::move(agent));
}

AgentEvents ParseEventsAs(EventFormat format, OutputStream stream, std::string_view line) {
  const AgentBackend* const builtin = BuiltinAgentWith(format);
  return builtin != nullptr ? builtin->ParseEvents(stream, line)
                            : ReadJsonLine(stream, line, ReadCommonEvent);
}

std::string_view FaultOfAgentPath(std::string_view path) {
  if (path.size() > 1024 || absl::StrContains(path, '\0')) {
    return "must have at most 1,024 bytes, and no NUL";
  }
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") {
      return "must be a relative path with no empty, . or .. part";
    }
  }
  return "";
}

}  // namespace sandboxd
