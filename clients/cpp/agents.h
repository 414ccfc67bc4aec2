#ifndef CLIENTS_CPP_AGENTS_H_
#define CLIENTS_CPP_AGENTS_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::client {

// Coding agents. agent.proto gives the meaning and the usual order of the calls. Thread-safe.
class Agents {
 public:
  using Handler = std::function<absl::Status(const v1::AttachAgentRunResponse&)>;

  explicit Agents(Client client) : client_(std::move(client)) {}

  absl::StatusOr<v1::ListAgentsResponse> List() const;

  absl::StatusOr<v1::PlanAgentRunResponse> Plan(const v1::AgentTask& task,
                                                const v1::CreateSandboxRequest& sandbox = {}) const;

  // Starts a run once. A requested stop cancels it.
  absl::StatusOr<v1::AgentRun> Start(std::string_view sandbox_id, const v1::AgentTask& task) const;

  // Passes on each event once, also across a restart of the daemon, and returns the finished run.
  // A requested stop, or an error from `handler`, leaves the run going.
  absl::StatusOr<v1::AgentRun> Follow(std::string_view sandbox_id, std::string_view run_id,
                                      const Handler& handler) const;

  absl::StatusOr<v1::AgentRun> Get(std::string_view sandbox_id, std::string_view run_id) const;
  absl::StatusOr<v1::ListAgentRunsResponse> ListRuns(std::string_view sandbox_id) const;

  // Returns the finished run. A requested stop does not end this call.
  absl::StatusOr<v1::AgentRun> Cancel(std::string_view sandbox_id, std::string_view run_id) const;

  // Puts a diff that was too large for a finished run's result into it.
  absl::Status FetchDiff(v1::AgentRun& run) const;

 private:
  Client client_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_AGENTS_H_
