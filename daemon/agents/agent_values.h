// The values of agents. agent.proto says what the fields mean; enums have its numbers.

#ifndef DAEMON_AGENTS_AGENT_VALUES_H_
#define DAEMON_AGENTS_AGENT_VALUES_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/exec_values.h"
#include "daemon/core/rule_values.h"

namespace sandboxd {

enum class AgentFeature : uint8_t {
  kInstructions = 1,
  kModel = 2,
  kSkills = 3,
  kMcpStdio = 4,
  kMcpHttp = 5,
  kPermissions = 6,
  kOutputSchema = 7,
  kContinue = 8,
  kBaseUrl = 9,
};

using AgentFeatures = std::set<AgentFeature>;

struct ModelApi {
  std::string provider;
  std::string host;
  std::string key_variable;
  std::string key_header;
};

enum class FileMerge : uint8_t { kReplace = 1, kAppend = 2, kJson = 3, kToml = 4 };

struct AgentFile {
  bool in_home() const { return path.starts_with("~/"); }

  std::string path;
  std::string content;
  FileMerge merge = FileMerge::kReplace;
  bool executable = false;
  // The first of these that exists takes the place of `path`. For a program that reads only one of
  // several files.
  std::vector<std::string> rather;
};

struct Skill {
  std::string name;
  std::vector<AgentFile> files;  // With paths beneath the skill's folder.
};

struct McpServer {
  std::string name;
  std::vector<std::string> command;
  Environment environment;
  std::string url;
  std::map<std::string, std::string> headers;
};

enum class ToolKind : uint8_t { kShell, kEdit, kRead, kWebFetch, kWebSearch, kMcp, kNative };

struct ToolPermission {
  std::string key;  // As the caller wrote it.
  ToolKind kind = ToolKind::kShell;
  std::string server;  // For kMcp.
  // The first words of a command, an MCP server's tool, or a native name. Empty for all.
  std::string detail;
  Effect effect = Effect::kAllow;
};

struct AgentDescription {
  std::string name;
  std::string instructions;
  std::string model;
  std::vector<Skill> skills;
  std::vector<McpServer> mcp_servers;
  std::vector<ToolPermission> permissions;
  Environment environment;
  std::string output_schema;
  bool strict = true;
  std::map<std::string, std::string> native;  // JSON objects, by kind.
  std::string base_url;
  std::string secret;
};

enum class EventFormat : uint8_t {
  kText = 1,
  kSandboxd = 2,
  kCodex = 3,
  kOpenCode = 4,
  kGemini = 5,
  kClaude = 6,
};

struct AgentCommand {
  std::vector<std::string> argv;
  Environment environment;
  std::string input;
};

struct AgentLaunch {
  std::vector<AgentFile> files;
  AgentCommand command;
  EventFormat format = EventFormat::kText;
};

// CustomAgent in agent.proto.
struct CallersAgent {
  AgentLaunch launch;
  AgentFeatures features;
  std::vector<std::string> hosts;
};

// What a run does once its agent has been started.
struct Aftermath {
  std::vector<std::string> verify;
  std::chrono::nanoseconds verify_timeout = std::chrono::minutes(10);
  std::vector<std::string> artifacts;
};

struct AgentTask {
  std::string agent_id;
  std::string prompt;
  AgentDescription description;
  std::optional<CallersAgent> custom;
  std::string working_directory;
  std::chrono::nanoseconds timeout = std::chrono::minutes(30);
  Aftermath aftermath;
  std::string continue_run_id;
  bool cumulative_diff = false;
  std::string program;
  bool skip_diff = false;
};

struct AgentMessage {
  std::string text;
  bool partial = false;
};

struct AgentToolCall {
  std::string id;
  std::string tool;
  std::string input;
};

struct AgentToolResult {
  std::string id;
  std::string output;
  bool failed = false;
  bool refused = false;
};

struct AgentUsage {
  uint64_t input_tokens = 0;
  uint64_t cached_input_tokens = 0;
  uint64_t output_tokens = 0;
  double cost_usd = 0;
};

inline constexpr std::array kTokenCounts = {
    &AgentUsage::input_tokens, &AgentUsage::cached_input_tokens, &AgentUsage::output_tokens};

struct AgentError {
  std::string message;
  bool fatal = false;
  bool malformed = false;
};

struct AgentLog {
  std::string text;
};

// The program names its conversation. Callers see only the raw line.
struct ConversationName {
  std::string id;
};

// Text in it is UTF-8.
using AgentEvent = std::variant<std::monostate, AgentMessage, AgentToolCall, AgentToolResult,
                                AgentUsage, AgentError, AgentLog, ConversationName>;
using AgentEvents = std::vector<AgentEvent>;

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_AGENT_VALUES_H_
