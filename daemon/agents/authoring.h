// What the agents' backends share in fitting a description, writing files and reading events.

#ifndef DAEMON_AGENTS_AUTHORING_H_
#define DAEMON_AGENTS_AUTHORING_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/agents/agent_backend.h"
#include "daemon/agents/documents.h"

namespace sandboxd {

// As rules and the agents' programs write it.
std::string_view EffectWord(Effect effect);

// The description's native fields for `kind`. An empty object if it has none.
Tree NativeOf(const AgentDescription& description, const std::string& kind);

struct NativeField {
  std::string_view name;
  std::vector<Tree::value_t> types;
  std::string_view types_in_words;
};

// The same, once each field is found to be `model`, `extra_config` or one of `more`, with its type.
// Fails with kInvalidArgument.
absl::StatusOr<Tree> CheckNative(const AgentDescription& description, const std::string& kind,
                                 std::vector<NativeField> more);

// Takes out each permission for which `obstacle` has something to say.
void OmitPermissions(AgentDescription& description, Omissions& omissions,
                     absl::FunctionRef<std::string_view(const ToolPermission&)> obstacle);

// Takes out each MCP server that has `mark` in any text, which the program would expand.
void OmitServersWith(std::string_view mark, AgentDescription& description, Omissions& omissions);

// The instructions, to be appended to `file` or to the first of `rather` that exists, and the
// skills, beneath `skills_directory`.
std::vector<AgentFile> GuidanceFiles(const AgentDescription& description, std::string file,
                                     std::vector<std::string> rather,
                                     std::string_view skills_directory);

// The `mcpServers` object that most programs read: `command`, `args` and `env`, or `type`, `url`
// and `headers`.
Tree UsualMcpServers(const std::vector<McpServer>& servers);

// Gives `read` each line of stdout that is a JSON object with a `type`. Any other line that is not
// blank is malformed, and one of stderr is a log.
AgentEvents ReadJsonLine(OutputStream stream, std::string_view line,
                         absl::FunctionRef<AgentEvents(const std::string& type, const Tree&)> read);

// The text of a tool's answer, which is a string or a list of blocks.
std::string TextOfContent(const Tree& content);

AgentLog LogOf(std::string_view line);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_AUTHORING_H_
