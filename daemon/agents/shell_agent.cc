#include "base/text.h"
#include "daemon/agents/authoring.h"
#include "daemon/agents/builtin_agents.h"

namespace sandboxd {
namespace {

class Shell : public AgentBackend {
 public:
  const AgentTraits& traits() const override { return traits_; }

  absl::StatusOr<std::vector<AgentFile>> Materialise(const AgentTask& /*task*/,
                                                     const AgentSite& /*site*/) const override {
    return std::vector<AgentFile>();
  }

  AgentCommand BuildCommand(const AgentTask& task, const AgentSite& /*site*/) const override {
    return {.argv = {task.program, "-lc", task.prompt}};
  }

  AgentEvents ParseEvents(OutputStream stream, std::string_view line) const override {
    if (stream == OutputStream::kStderr) return {LogOf(line)};
    return {AgentMessage{.text = ToUtf8(line), .partial = true}};
  }

 private:
  const AgentTraits traits_ = {.id = "shell", .program = "sh"};
};

}  // namespace

const AgentBackend& ShellAgent() {
  static const Shell& agent = *new Shell();
  return agent;
}

}  // namespace sandboxd
