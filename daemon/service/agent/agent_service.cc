#include "daemon/service/agent/agent_service.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/runs/agent_runs.h"
#include "daemon/service/agent/run_messages.h"
#include "daemon/service/agent/task_messages.h"
#include "daemon/service/messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/rpc.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

constexpr std::string_view kAgentEventList = "agent-events";

// Sends a run's events, each with the cursor that leads past it.
class EventFeed {
 public:
  explicit EventFeed(Sink<v1::AttachAgentRunResponse> send) : send_(std::move(send)) {}

  absl::Status StartAt(std::string_view cursor) {
    ASSIGN_OR_RETURN(const std::string position, ReadToken("cursor", kAgentEventList, cursor));
    if (position.empty()) return absl::OkStatus();
    const std::vector<std::string> parts = absl::StrSplit(position, '.');
    if (parts.size() == 4 && absl::SimpleAtoi(parts[0], &offsets_.stdout_offset) &&
        absl::SimpleAtoi(parts[1], &offsets_.stderr_offset) &&
        absl::SimpleAtoi(parts[2], &sent_.front()) && absl::SimpleAtoi(parts[3], &sent_.back())) {
      return absl::OkStatus();
    }
    return InvalidField("cursor", "is not one that AttachAgentRun sent");
  }

  OutputOffsets offsets() const { return offsets_; }

  Task<absl::Status> SendLine(EventLine line) {
    size_t& sent = sent_[line.stream == OutputStream::kStdout ? 0 : 1];
    for (size_t i = sent; i < line.events.size(); ++i) {
      const bool last = i + 1 == line.events.size();
      offsets_ = last ? line.after : line.before;
      sent = last ? 0 : i + 1;
      v1::AttachAgentRunResponse response;
      WriteAgentEvent(line.events[i], line.raw, *response.mutable_event());
      CO_RETURN_IF_ERROR(co_await Send(std::move(response)));
    }
    offsets_ = line.after;
    sent = 0;
    co_return absl::OkStatus();
  }

  Task<absl::Status> Send(v1::AttachAgentRunResponse response) {
    const std::array<uint64_t, 4> position = {offsets_.stdout_offset, offsets_.stderr_offset,
                                              sent_[0], sent_[1]};
    response.set_cursor(MakeToken(kAgentEventList, absl::StrJoin(position, ".")));
    return send_(std::move(response));
  }

  Task<absl::Status> SendProgress(const RunRecord& record) {
    v1::AttachAgentRunResponse response;
    WriteRun(record, *response.mutable_progress());
    return Send(std::move(response));
  }

 private:
  const Sink<v1::AttachAgentRunResponse> send_;
  OutputOffsets offsets_;
  std::array<size_t, 2> sent_ = {};  // For each stream, of the events of its next line.
};

void AddMounts(const std::vector<Mount>& mounts, v1::CreateSandboxRequest& sandbox) {
  for (const Mount& mount : mounts) {
    const auto has_its_path = [&](const v1::Mount& other) { return other.path() == mount.path; };
    if (std::ranges::any_of(sandbox.mounts(), has_its_path)) continue;
    v1::Mount& added = *sandbox.add_mounts();
    added.set_path(mount.path);
    added.set_host_path(mount.host_path);
    added.set_read_only(true);
  }
}

void AddAccess(const AgentPlan& plan, v1::CreateSandboxRequest& sandbox) {
  if (!plan.secret.empty() && std::ranges::count(sandbox.secrets(), plan.secret) == 0) {
    sandbox.add_secrets(plan.secret);
  }
  const v1::NetworkMode mode = sandbox.network().mode();
  if (plan.hosts.empty() || mode == v1::NETWORK_MODE_NONE ||
      mode == v1::NETWORK_MODE_UNRESTRICTED) {
    return;
  }
  v1::EgressRule& rule = *sandbox.mutable_network()->add_rules();
  rule.set_effect(v1::RULE_EFFECT_ALLOW);
  rule.set_name("agent");
  rule.mutable_hosts()->Assign(plan.hosts.begin(), plan.hosts.end());
}

template <typename Request>
absl::Status CheckRunName(const Request& request) {
  RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
  if (!request.run_id().empty() && CheckRequestId(request.run_id()).ok()) return absl::OkStatus();
  return InvalidField("run_id", Quoted(request.run_id()), " is not the id of a run");
}

class AgentService {
 public:
  explicit AgentService(AgentRuns& runs) : runs_(runs) {}

  Task<absl::StatusOr<v1::ListAgentsResponse>> ListAgents(const Caller& caller,
                                                          v1::ListAgentsRequest /*request*/) {
    v1::ListAgentsResponse response;
    for (const RegisteredAgent* const agent : runs_.settings().For(caller.tenant)) {
      WriteAgent(*agent, *response.add_agents());
    }
    co_return response;
  }

  Task<absl::StatusOr<v1::PlanAgentRunResponse>> Plan(const Caller& caller,
                                                      v1::PlanAgentRunRequest request) {
    CO_ASSIGN_OR_RETURN(AgentTask task, ReadAgentTask(request.task()));
    v1::PlanAgentRunResponse response;
    v1::CreateSandboxRequest& sandbox = *response.mutable_sandbox() = request.sandbox();
    const std::vector<std::string> asked(sandbox.secrets().begin(), sandbox.secrets().end());
    CO_ASSIGN_OR_RETURN(AgentPlan plan, runs_.Plan(caller, std::move(task), asked));
    const RegisteredAgent& agent = plan.agent;
    AddAccess(plan, sandbox);
    AddMounts(agent.mounts, sandbox);
    if (sandbox.image().empty() && sandbox.snapshot().empty() && sandbox.template_name().empty()) {
      sandbox.set_image(agent.image);
      if (agent.host_copy && agent.image.empty() && plan.task.program == agent.program &&
          runs_.CanMountHostFolders(caller, sandbox.backend())) {
        AddMounts(agent.host_copy->mounts, sandbox);
        plan.PreferHostCopy(agent.host_copy->mounts);
      }
    }
    AgentSite site;
    if (!plan.task.continue_run_id.empty()) site.conversation_id = "CONVERSATION";
    CO_ASSIGN_OR_RETURN(const AgentLaunch launch, plan.LaunchAt(site, ""));
    WriteLaunch(launch, *response.mutable_launch());
    for (const std::string& warning : plan.warnings) response.add_warnings(ToUtf8(warning));
    co_return response;
  }

  Task<absl::StatusOr<v1::StartAgentRunResponse>> Start(const Caller& caller,
                                                        v1::StartAgentRunRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_RETURN_IF_ERROR(CheckRequestId(request.request_id()));
    CO_ASSIGN_OR_RETURN(AgentTask task, ReadAgentTask(request.task()));
    const RequestKey key = {request.request_id(), Fingerprint(request.task())};
    CO_ASSIGN_OR_RETURN(const RunHandle run,
                        co_await runs_.Start(caller, request.sandbox_id(), key, std::move(task)));
    co_return co_await Answer<v1::StartAgentRunResponse>(caller, *run);
  }

  Task<absl::Status> Attach(const Caller& caller, v1::AttachAgentRunRequest request,
                            Sink<v1::AttachAgentRunResponse> send) {
    CO_RETURN_IF_ERROR(CheckRunName(request));
    EventFeed feed(std::move(send));
    CO_RETURN_IF_ERROR(feed.StartAt(request.cursor()));
    CO_ASSIGN_OR_RETURN(const RunHandle run,
                        co_await runs_.Find(caller, request.sandbox_id(), request.run_id()));
    RunState told = std::clamp(run->record.state, RunState::kRunning, RunState::kVerifying);
    CO_RETURN_IF_ERROR(co_await feed.SendProgress(run->record));
    co_await run->UntilPast(RunState::kPreparing);
    const Sink<EventLine> lines = std::bind_front(&EventFeed::SendLine, &feed);
    CO_RETURN_IF_ERROR(co_await runs_.ReadOutput(caller, *run, feed.offsets(), lines));
    co_await run->UntilPast(told);
    while (!run->finished()) {
      told = run->record.state;
      CO_RETURN_IF_ERROR(co_await feed.SendProgress(run->record));
      co_await run->UntilPast(told);
    }
    v1::AttachAgentRunResponse response;
    co_await Describe(caller, *run, *response.mutable_finished());
    co_return co_await feed.Send(std::move(response));
  }

  Task<absl::StatusOr<v1::GetAgentRunResponse>> Get(const Caller& caller,
                                                    v1::GetAgentRunRequest request) {
    CO_RETURN_IF_ERROR(CheckRunName(request));
    CO_ASSIGN_OR_RETURN(const RunHandle run,
                        co_await runs_.Find(caller, request.sandbox_id(), request.run_id()));
    co_return co_await Answer<v1::GetAgentRunResponse>(caller, *run);
  }

  Task<absl::StatusOr<v1::ListAgentRunsResponse>> List(const Caller& caller,
                                                       v1::ListAgentRunsRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_ASSIGN_OR_RETURN(const std::vector<RunHandle> runs,
                        co_await runs_.List(caller, request.sandbox_id()));
    v1::ListAgentRunsResponse response;
    for (const RunHandle& run : runs) WriteRun(run->record, *response.add_runs());
    co_return response;
  }

  Task<absl::StatusOr<v1::CancelAgentRunResponse>> Cancel(const Caller& caller,
                                                          v1::CancelAgentRunRequest request) {
    CO_RETURN_IF_ERROR(CheckRunName(request));
    CO_ASSIGN_OR_RETURN(const RunHandle run,
                        co_await runs_.Cancel(caller, request.sandbox_id(), request.run_id()));
    co_return co_await Answer<v1::CancelAgentRunResponse>(caller, *run);
  }

 private:
  template <typename Response>
  Task<Response> Answer(const Caller& caller, const AgentRun& run) {
    Response response;
    co_await Describe(caller, run, *response.mutable_run());
    co_return response;
  }

  Task<> Describe(const Caller& caller, const AgentRun& run, v1::AgentRun& message) {
    const RunRecord& record = run.record;
    WriteRun(record, message);
    if (!run.finished()) co_return;
    v1::AgentResult& result = *message.mutable_result();
    WriteResult(record, result);
    if (record.diff) {
      MaybeFile diff = co_await runs_.Fetch(caller, run, *record.diff, record.diff->path);
      if (diff) result.set_diff(*std::move(diff));
    }
    for (int i = 0; i < result.artifacts_size(); ++i) {
      const KeptFile& file = record.artifacts[i];
      MaybeFile content =
          co_await runs_.Fetch(caller, run, file, record.directory + "/" + file.path);
      if (content) result.mutable_artifacts(i)->set_content(*std::move(content));
    }
  }

  AgentRuns& runs_;
};

}  // namespace

void AddAgentService(Routes& routes, AgentRuns& runs) {
  auto& service = routes.Own<AgentService>(runs);
  routes.Add(service, &AgentService::ListAgents, Access::kUser);
  routes.Add(service, &AgentService::Plan, Access::kUser);
  // A run makes a fork, or widens a network again, which a limited token may not.
  routes.Add(service, &AgentService::Start, Access::kUser);
  routes.Add(service, &AgentService::Attach, Access::kSandboxUser);
  routes.Add(service, &AgentService::Get, Access::kSandboxUser);
  routes.Add(service, &AgentService::List, Access::kSandboxUser);
  routes.Add(service, &AgentService::Cancel, Access::kSandboxUser);
}

}  // namespace sandboxd
