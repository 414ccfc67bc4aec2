#ifndef CLIENTS_CLI_AGENT_TRANSCRIPT_H_
#define CLIENTS_CLI_AGENT_TRANSCRIPT_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

// Shows a run: its steps on stderr and its diff on stdout, or all as lines of JSON on stdout.
class Transcript {
 public:
  Transcript(bool json, bool quiet) : json_(json), quiet_(quiet) {}

  absl::Status Show(const v1::AttachAgentRunResponse& step);
  absl::Status ShowEnd(const v1::AgentRun& run);

 private:
  void ShowEvent(const v1::AgentEvent& event);
  void ShowWarnings(const v1::AgentRun& run);
  void Say(std::string_view text);
  void EndLine();

  bool json_;
  bool quiet_;
  bool in_line_ = false;  // Whether the last piece of a message left its line open.
  v1::AgentRunState state_ = v1::AGENT_RUN_STATE_UNSPECIFIED;
  std::set<std::string> warned_;
};

// Printable, but for tabs and line breaks.
std::string PrintableLines(std::string_view text);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_TRANSCRIPT_H_
