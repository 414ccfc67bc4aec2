#include "daemon/service/agent/task_messages.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/agents/agent_plan.h"
#include "daemon/agents/custom_agents.h"
#include "daemon/egress/rules/host_pattern.h"
#include "daemon/service/messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

static_assert(Same(AgentFeature::kBaseUrl, v1::AGENT_FEATURE_BASE_URL));
static_assert(Same(FileMerge::kToml, v1::AGENT_FILE_MERGE_TOML));
static_assert(Same(EventFormat::kClaude, v1::AGENT_EVENT_FORMAT_CLAUDE));

constexpr size_t kMaxLabelTextBytes = 256;
constexpr size_t kMaxVerifyBytes = size_t{64} << 10U;
constexpr size_t kMaxSkillFiles = 512;
constexpr std::chrono::hours kLongestAgentTime{24};

absl::Status CheckCount(std::string_view field, size_t count, size_t most) {
  if (count <= most) return absl::OkStatus();
  return InvalidField(field, "has ", count, " entries, and the most is ", most);
}

absl::Status CheckOneLine(std::string_view field, std::string_view text) {
  if (text.size() <= kMaxLabelTextBytes && Printable(text) == text) return absl::OkStatus();
  return InvalidField(field, Quoted(text), " must be one line of up to ", kMaxLabelTextBytes,
                      " bytes");
}

absl::Status CheckAgentPath(std::string_view field, std::string_view path) {
  const std::string_view fault = FaultOfAgentPath(path);
  return fault.empty() ? absl::OkStatus() : InvalidField(field, Quoted(path), " ", fault);
}

bool IsNameOf(std::string_view name, std::string_view punctuation) {
  return IsMadeOf(name, punctuation, 64);
}

absl::Status ReadAgentTime(std::string_view field, const google::protobuf::Duration& message,
                           std::chrono::nanoseconds& time) {
  ASSIGN_OR_RETURN(const std::chrono::nanoseconds asked, ReadDuration(field, message));
  if (asked > kLongestAgentTime) return InvalidField(field, "must be at most 24 hours");
  if (asked.count() > 0) time = asked;
  return absl::OkStatus();
}

// The programs pass over a skill in silence if it has a byte-order mark or lacks these.
absl::Status CleanSkillText(const std::string& field, std::string& text) {
  text = absl::StrReplaceAll(WithoutByteOrderMark(text), {{"\r\n", "\n"}});
  if (!IsUtf8(text) || absl::StrContains(text, '\0')) {
    return InvalidField(field, "has a SKILL.md that is not UTF-8");
  }
  const size_t end = text.starts_with("---") ? text.find("\n---") : std::string::npos;
  const std::string front = end == std::string::npos ? "" : text.substr(0, end);
  if (absl::StrContains(front, "\nname:") && absl::StrContains(front, "\ndescription:")) {
    return absl::OkStatus();
  }
  return InvalidField(field,
                      "has a SKILL.md that does not start with front matter: a line \"---\", "
                      "lines \"name: ...\" and \"description: ...\", and \"---\"");
}

absl::StatusOr<Skill> ReadSkill(const v1::Skill& message) {
  const std::string field = absl::StrCat("skills[", Quoted(message.name()), "]");
  if (!IsNameOf(message.name(), "-") || absl::AsciiStrToLower(message.name()) != message.name()) {
    return InvalidField(field, "must have a name of up to 64 lowercase letters, digits or -");
  }
  Skill skill = {.name = message.name()};
  for (const v1::SkillFile& file : message.files()) {
    RETURN_IF_ERROR(CheckAgentPath(field + " path", file.path()));
    skill.files.push_back(
        {.path = file.path(), .content = file.content(), .executable = file.executable()});
  }
  const auto main = std::ranges::find(skill.files, "SKILL.md", &AgentFile::path);
  if (main == skill.files.end()) return InvalidField(field, "has no file SKILL.md");
  RETURN_IF_ERROR(CleanSkillText(field, main->content));
  return skill;
}

absl::StatusOr<McpServer> ReadMcpServer(const v1::McpServer& message) {
  const std::string field = absl::StrCat("mcp_servers[", Quoted(message.name()), "]");
  if (!IsNameOf(message.name(), "_-")) {
    return InvalidField(field, "must have a name of up to 64 letters, digits, _ or -");
  }
  McpServer server = {.name = message.name(),
                      .command = {message.command().begin(), message.command().end()},
                      .environment = {message.environment().begin(), message.environment().end()},
                      .url = message.url(),
                      .headers = {message.headers().begin(), message.headers().end()}};
  if (server.command.empty() == server.url.empty()) {
    return InvalidField(field, "must have exactly one of command and url");
  }
  if (server.url.empty() ? !server.headers.empty() : !server.environment.empty()) {
    return InvalidField(field,
                        "can have headers only with a url, and environment only with a command");
  }
  for (const auto& [name, value] : server.headers) {
    if (!IsNameOf(name, "_-") || Printable(value) != value) {
      return InvalidField(field, "has the header ", Quoted(name),
                          ", whose name or value is malformed");
    }
  }
  RETURN_IF_ERROR(CheckArgumentsAndEnvironment(field + ".command", server.command,
                                               field + ".environment", server.environment));
  return server;
}

absl::Status ReadTools(const v1::AgentDescription& message, AgentDescription& description) {
  RETURN_IF_ERROR(CheckCount("skills", message.skills_size(), 64));
  RETURN_IF_ERROR(CheckCount("mcp_servers", message.mcp_servers_size(), 64));
  RETURN_IF_ERROR(CheckCount("permissions", message.permissions_size(), 256));
  size_t files = 0;
  for (const v1::Skill& skill : message.skills()) {
    if (std::ranges::count(description.skills, skill.name(), &Skill::name) > 0) {
      return InvalidField("skills", "has ", Quoted(skill.name()), " twice");
    }
    RETURN_IF_ERROR(CheckCount("skills.files", files += skill.files_size(), kMaxSkillFiles));
    ASSIGN_OR_RETURN(description.skills.emplace_back(), ReadSkill(skill));
  }
  for (const v1::McpServer& server : message.mcp_servers()) {
    if (std::ranges::count(description.mcp_servers, server.name(), &McpServer::name) > 0) {
      return InvalidField("mcp_servers", "has ", Quoted(server.name()), " twice");
    }
    ASSIGN_OR_RETURN(description.mcp_servers.emplace_back(), ReadMcpServer(server));
  }
  for (const auto& [tool, number] : message.permissions()) {
    RETURN_IF_ERROR(CheckOneLine("permissions: the tool", tool));
    ASSIGN_OR_RETURN(const std::optional<Effect> effect,
                     ReadEnum<Effect>("permissions", number, v1::RuleEffect_IsValid));
    if (!effect) return InvalidField("permissions", "has no effect for ", Quoted(tool));
    ASSIGN_OR_RETURN(description.permissions.emplace_back(), ParseToolPermission(tool, *effect));
  }
  std::ranges::sort(description.permissions, {}, &ToolPermission::key);
  return absl::OkStatus();
}

absl::StatusOr<AgentDescription> ReadDescription(const v1::AgentDescription& message) {
  AgentDescription description = {
      .name = message.name(),
      .instructions = message.instructions(),
      .model = message.model(),
      .environment = {message.environment().begin(), message.environment().end()},
      .output_schema = message.output_schema(),
      .strict = !message.has_strict() || message.strict(),
      .base_url = message.base_url(),
      .secret = message.secret()};
  RETURN_IF_ERROR(CheckOneLine("description.name", description.name));
  RETURN_IF_ERROR(CheckOneLine("description.model", description.model));
  RETURN_IF_ERROR(
      CheckArgumentsAndEnvironment("", {}, "description.environment", description.environment));
  RETURN_IF_ERROR(ReadTools(message, description));
  for (const auto& [kind, fields] : message.native()) {
    ASSIGN_OR_RETURN(description.native[kind],
                     ReadStruct(absl::StrCat("description.native[", Quoted(kind), "]"), fields));
  }
  return description;
}

absl::StatusOr<CallersAgent> ReadCallersAgent(const v1::CustomAgent& message) {
  const v1::AgentLaunch& launch = message.launch();
  CallersAgent agent = {.hosts = {message.hosts().begin(), message.hosts().end()}};
  agent.launch.command = {.argv = {launch.argv().begin(), launch.argv().end()},
                          .environment = {launch.environment().begin(), launch.environment().end()},
                          .input = launch.stdin()};
  if (launch.argv().empty() || launch.argv(0).empty()) {
    return InvalidField("custom.launch.argv", "must name a program");
  }
  ASSIGN_OR_RETURN(const auto format,
                   ReadEnum<EventFormat>("custom.launch.event_format", launch.event_format(),
                                         v1::AgentEventFormat_IsValid));
  agent.launch.format = format.value_or(EventFormat::kText);
  RETURN_IF_ERROR(CheckCount("custom.launch.files", launch.files_size(), 1024));
  for (const v1::AgentFile& file : launch.files()) {
    RETURN_IF_ERROR(CheckAgentPath("custom.launch.files: the path", file.path()));
    ASSIGN_OR_RETURN(
        const auto merge,
        ReadEnum<FileMerge>("custom.launch.files.merge", file.merge(), v1::AgentFileMerge_IsValid));
    agent.launch.files.push_back(
        {file.path(), file.content(), merge.value_or(FileMerge::kReplace), file.executable()});
  }
  for (const int number : message.features()) {
    ASSIGN_OR_RETURN(const auto feature,
                     ReadEnum<AgentFeature>("custom.features", number, v1::AgentFeature_IsValid));
    if (!feature) return InvalidField("custom.features", "has AGENT_FEATURE_UNSPECIFIED");
    agent.features.insert(*feature);
  }
  RETURN_IF_ERROR(CheckCount("custom.hosts", agent.hosts.size(), 256));
  for (const std::string& host : agent.hosts) {
    const absl::Status parsed = HostPattern::Parse(host, DefaultPorts::kWeb).status();
    if (!parsed.ok()) return InvalidField("custom.hosts:", parsed.message());
  }
  return agent;
}

absl::StatusOr<Aftermath> ReadAftermath(const v1::AgentTask& message) {
  Aftermath aftermath = {.verify = {message.verify().begin(), message.verify().end()}};
  RETURN_IF_ERROR(CheckCount("verify", aftermath.verify.size(), 16));
  for (const std::string& script : aftermath.verify) {
    // An empty one would always pass.
    if (absl::StripAsciiWhitespace(script).empty() || script.size() > kMaxVerifyBytes ||
        absl::StrContains(script, '\0')) {
      return InvalidField("verify", "has a script that is empty, is over ",
                          FormatSize(kMaxVerifyBytes), " or holds a NUL byte");
    }
  }
  RETURN_IF_ERROR(
      ReadAgentTime("verify_timeout", message.verify_timeout(), aftermath.verify_timeout));
  RETURN_IF_ERROR(CheckCount("artifacts", message.artifacts_size(), 64));
  for (const std::string& pattern : message.artifacts()) {
    aftermath.artifacts.emplace_back(absl::StripSuffix(absl::StripPrefix(pattern, "./"), "/"));
    RETURN_IF_ERROR(CheckAgentPath("artifacts:", aftermath.artifacts.back()));
  }
  return aftermath;
}

}  // namespace

absl::StatusOr<AgentTask> ReadAgentTask(const v1::AgentTask& message) {
  if (const size_t size = message.ByteSizeLong(); size > kMaxDataBytes) {
    return InvalidField("task", "has ", size, " bytes, and the most is ", FormatSize(kMaxDataBytes),
                        "; put large files in the sandbox");
  }
  AgentTask task = {.agent_id = message.agent_id(),
                    .prompt = message.prompt(),
                    .working_directory = message.working_directory(),
                    .continue_run_id = message.continue_run_id(),
                    .cumulative_diff = message.cumulative_diff(),
                    .program = message.program(),
                    .skip_diff = message.skip_diff()};
  RETURN_IF_ERROR(CheckName("agent_id", task.agent_id));
  if (absl::StripAsciiWhitespace(task.prompt).empty() || absl::StrContains(task.prompt, '\0')) {
    return InvalidField("prompt", "must not be empty, or hold a NUL byte");
  }
  RETURN_IF_ERROR(CheckOptionalPath("working_directory", task.working_directory));
  RETURN_IF_ERROR(CheckOptionalPath("program", task.program));
  RETURN_IF_ERROR(ReadAgentTime("timeout", message.timeout(), task.timeout));
  if (task.cumulative_diff && (task.continue_run_id.empty() || task.skip_diff)) {
    return InvalidField("cumulative_diff",
                        "needs continue_run_id, and cannot stand with skip_diff");
  }
  ASSIGN_OR_RETURN(task.description, ReadDescription(message.description()));
  ASSIGN_OR_RETURN(task.aftermath, ReadAftermath(message));
  if (message.has_custom()) {
    ASSIGN_OR_RETURN(task.custom, ReadCallersAgent(message.custom()));
  }
  return task;
}

}  // namespace sandboxd
