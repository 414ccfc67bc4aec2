#include "clients/cpp/agents.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cpp/request_id.h"

namespace sandboxd::client {
namespace {

// A result lacks a smaller diff only if the sandbox has lost or changed it.
constexpr uint64_t kLargestDiffInResult = uint64_t{2} << 20U;

template <typename Request>
Request AboutRun(std::string_view sandbox_id, std::string_view run_id) {
  Request request;
  request.set_sandbox_id(sandbox_id);
  request.set_run_id(run_id);
  return request;
}

template <typename Response>
absl::StatusOr<v1::AgentRun> RunIn(const absl::StatusOr<Response>& response) {
  RETURN_IF_ERROR(response);
  return response->run();
}

}  // namespace

absl::StatusOr<v1::ListAgentsResponse> Agents::List() const {
  return client_.connection().Call<v1::ListAgentsResponse>(v1::ListAgentsRequest());
}

absl::StatusOr<v1::PlanAgentRunResponse> Agents::Plan(
    const v1::AgentTask& task, const v1::CreateSandboxRequest& sandbox) const {
  v1::PlanAgentRunRequest request;
  *request.mutable_task() = task;
  *request.mutable_sandbox() = sandbox;
  return client_.connection().Call<v1::PlanAgentRunResponse>(request);
}

absl::StatusOr<v1::AgentRun> Agents::Start(std::string_view sandbox_id,
                                           const v1::AgentTask& task) const {
  v1::StartAgentRunRequest request;
  request.set_sandbox_id(sandbox_id);
  request.set_request_id(NewRequestId());
  *request.mutable_task() = task;
  absl::StatusOr<v1::AgentRun> run =
      RunIn(client_.connection().WithoutTimeout().Call<v1::StartAgentRunResponse>(request));
  if (absl::IsCancelled(run.status())) Cancel(sandbox_id, request.request_id()).IgnoreError();
  return run;
}

absl::StatusOr<v1::AgentRun> Agents::Follow(std::string_view sandbox_id, std::string_view run_id,
                                            const Handler& handler) const {
  auto request = AboutRun<v1::AttachAgentRunRequest>(sandbox_id, run_id);
  ResumingStream stream(client_.connection());
  while (true) {
    v1::AttachAgentRunResponse step;
    ASSIGN_OR_RETURN(const bool more, stream.Receive(request, step));
    if (!more) return absl::DataLossError("the stream ended before the run did");
    if (step.has_finished()) {
      v1::AttachAgentRunResponse none;
      stream.Finish(none);
      return std::move(*step.mutable_finished());
    }
    request.set_cursor(step.cursor());
    RETURN_IF_ERROR(handler(step));
  }
}

absl::StatusOr<v1::AgentRun> Agents::Get(std::string_view sandbox_id,
                                         std::string_view run_id) const {
  return RunIn(client_.connection().Call<v1::GetAgentRunResponse>(
      AboutRun<v1::GetAgentRunRequest>(sandbox_id, run_id)));
}

absl::StatusOr<v1::ListAgentRunsResponse> Agents::ListRuns(std::string_view sandbox_id) const {
  v1::ListAgentRunsRequest request;
  request.set_sandbox_id(sandbox_id);
  return client_.connection().Call<v1::ListAgentRunsResponse>(request);
}

absl::StatusOr<v1::AgentRun> Agents::Cancel(std::string_view sandbox_id,
                                            std::string_view run_id) const {
  return RunIn(client_.connection().WithStop({}).Call<v1::CancelAgentRunResponse>(
      AboutRun<v1::CancelAgentRunRequest>(sandbox_id, run_id)));
}

absl::Status Agents::FetchDiff(v1::AgentRun& run) const {
  v1::AgentResult& result = *run.mutable_result();
  if (result.has_diff() || result.diff_path().empty()) return absl::OkStatus();
  const uint64_t size = result.diff_size_bytes();
  if (size > kLargestDiffInResult) {
    const Files files = client_.sandbox(run.sandbox_id()).files();
    ASSIGN_OR_RETURN(std::string diff, files.Read(result.diff_path(), {.length = size + 1}));
    if (diff.size() == size) {
      result.set_diff(std::move(diff));
      return absl::OkStatus();
    }
  }
  return absl::DataLossError(
      absl::StrCat(run.sandbox_id(), " no longer has the diff of the run ", run.id()));
}

}  // namespace sandboxd::client
