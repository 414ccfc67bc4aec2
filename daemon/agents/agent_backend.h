// The port that an agent's program is driven through. It knows nothing of sandboxes, and no call
// has effects.

#ifndef DAEMON_AGENTS_AGENT_BACKEND_H_
#define DAEMON_AGENTS_AGENT_BACKEND_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/agents/agent_values.h"

namespace sandboxd {

struct AgentTraits {
  std::string id;
  std::string program;
  std::string npm_package;  // That has the program, if any.
  AgentFeatures features;
  std::vector<ModelApi> apis;
  EventFormat format = EventFormat::kText;
  bool counts_whole_conversation = false;  // In its usage, also when it continues one.
};

// What only the sandbox can say of a run.
struct AgentSite {
  std::string directory = "/workspace";
  std::string home = "~";  // The agent's own folder, which its runs in one sandbox share.
  std::string conversation_id;
  bool root = false;
  bool has_ripgrep = true;
  // Whether the user's HOME can be written, and lies outside `directory`.
  bool user_home_fits = true;
};

// A line for each thing that was left out of a description, which starts with its field.
using Omissions = std::vector<std::string>;

class AgentBackend {
 public:
  virtual ~AgentBackend() = default;

  virtual const AgentTraits& traits() const = 0;

  // Takes out of `description` what the program cannot honour although it has the feature. Fails
  // with kInvalidArgument if it could not run at all. The calls below get only what has passed.
  virtual absl::StatusOr<Omissions> Fit(AgentDescription& /*description*/) const {
    return Omissions();
  }

  // What will not work for want of something in this sandbox.
  virtual Omissions LackingAt(const AgentDescription& /*description*/,
                              const AgentSite& /*site*/) const {
    return {};
  }

  // The API that it will call. What is not known, or not needed, is empty.
  virtual ModelApi ApiFor(const AgentDescription& /*description*/) const {
    return traits().apis.empty() ? ModelApi() : traits().apis.front();
  }

  // The files to write before it starts.
  virtual absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& task,
                                                             const AgentSite& site) const = 0;

  // `task.program` is set.
  virtual AgentCommand BuildCommand(const AgentTask& task, const AgentSite& site) const = 0;

  // Reads any bytes, and keeps no state, so that a reader can start at any line. `line` has its end
  // of line, if it had one.
  virtual AgentEvents ParseEvents(OutputStream stream, std::string_view line) const = 0;

  // What an exit code says that its events do not, if anything.
  virtual std::string ExplainExit(int32_t /*code*/) const { return ""; }
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_AGENT_BACKEND_H_
