#include <chrono>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/bounded_output.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/policy/action_gate.h"
#include "daemon/service/exec_messages.h"
#include "daemon/service/exec_trail.h"
#include "daemon/service/messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/rpc.h"
#include "daemon/service/scene.h"
#include "daemon/service/services.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

constexpr uint64_t kUsualOutputBytes = uint64_t{7} << 19U;  // 3.5 MiB
constexpr uint64_t kMostOutputBytes = uint64_t{64} << 20U;
constexpr int kHighestSignal = 64;
constexpr std::string_view kExecList = "execs";

Task<absl::Status> Collect(BoundedOutput* buffer, ExecEvent event) {
  if (auto* const output = std::get_if<Output>(&event)) {
    buffer->Add(output->stream == OutputStream::kStdout, output->offset, std::move(output->data));
  }
  co_return absl::OkStatus();
}

template <typename Response>
Sink<ExecEvent> EventsTo(const Sink<Response>& reply) {
  return [&reply](ExecEvent event) {
    Response response;
    WriteExecEvent(std::move(event), *response.mutable_event());
    return reply(std::move(response));
  };
}

// Waits for `starting`, and tells the ticket what came of it.
Task<absl::StatusOr<ExecInfo>> Reported(ExecTrail::Ticket& ticket, const SandboxUse& use,
                                        Task<absl::StatusOr<ExecInfo>> starting) {
  absl::StatusOr<ExecInfo> info = co_await use.UnlessEnded(std::move(starting));
  ticket.Report(info);
  co_return info;
}

// Waits for `reading`, which sends the events before the last, and then sends that.
template <typename Response>
Task<absl::Status> Follow(Task<absl::StatusOr<ExecInfo>> reading, const Sink<Response>& reply) {
  CO_ASSIGN_OR_RETURN(const ExecInfo finished, co_await reading);
  Response response;
  WriteExec(finished, *response.mutable_event()->mutable_finished());
  co_return co_await reply(std::move(response));
}

class ExecService {
 public:
  ExecService(SandboxManager& sandboxes, ActionGate& gate)
      : sandboxes_(sandboxes), gate_(gate), trail_(sandboxes, gate) {}

  Task<absl::StatusOr<v1::RunResponse>> Run(const Caller& caller, v1::RunRequest request) {
    const uint64_t limit = request.max_output_bytes();
    if (limit > kMostOutputBytes) {
      co_return InvalidField("max_output_bytes", "may be at most ", FormatSize(kMostOutputBytes),
                             "; Start streams any amount");
    }
    CO_ASSIGN_OR_RETURN(Command command,
                        ReadCommand(request.request_id(), *request.mutable_command()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Use(caller, request));
    CO_ASSIGN_OR_RETURN(ExecTrail::Ticket ticket,
                        co_await trail_.Admit(caller, use, command, !request.request_id().empty()));
    BoundedOutput buffer(limit == 0 ? kUsualOutputBytes : limit);
    CO_ASSIGN_OR_RETURN(
        const ExecInfo info,
        co_await Reported(
            ticket, use,
            use.processes().StartAttached(std::move(command), std::bind_front(Collect, &buffer))));
    v1::RunResponse response;
    WriteExec(info, *response.mutable_exec());
    buffer.MoveTo(response);
    co_return response;
  }

  Task<absl::Status> Start(const Caller& caller, v1::StartRequest request,
                           Sink<v1::StartResponse> reply) {
    CO_ASSIGN_OR_RETURN(Command command,
                        ReadCommand(request.request_id(), *request.mutable_command()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Use(caller, request));
    CO_ASSIGN_OR_RETURN(ExecTrail::Ticket ticket,
                        co_await trail_.Admit(caller, use, command, !request.request_id().empty()));
    const Sink<ExecEvent> events = EventsTo(reply);
    if (!request.detach()) {
      co_return co_await Follow(
          Reported(ticket, use, use.processes().StartAttached(std::move(command), events)), reply);
    }
    CO_ASSIGN_OR_RETURN(ExecInfo info,
                        co_await Reported(ticket, use, use.processes().Start(std::move(command))));
    co_return co_await events(std::move(info));
  }

  Task<absl::Status> Attach(const Caller& caller, v1::AttachRequest request,
                            Sink<v1::AttachResponse> reply) {
    CO_ASSIGN_OR_RETURN(const SandboxUse use, UseForExec(caller, request));
    const OutputOffsets from = {.stdout_offset = request.stdout_offset(),
                                .stderr_offset = request.stderr_offset()};
    co_return co_await Follow(
        use.UnlessEnded(use.processes().Attach(request.exec_id(), from, EventsTo(reply))), reply);
  }

  Task<absl::StatusOr<v1::WriteStdinResponse>> WriteStdin(const Caller& caller,
                                                          v1::WriteStdinRequest request) {
    CO_RETURN_IF_ERROR(CheckData("data", request.data()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, UseForExec(caller, request));
    Input input = {.data = std::move(*request.mutable_data()), .close = request.close()};
    if (request.has_offset()) input.offset = request.offset();
    CO_RETURN_IF_ERROR(gate_.AdmitInput(SceneOf(caller, use), request.exec_id(), input));
    CO_ASSIGN_OR_RETURN(const uint64_t given, co_await use.UnlessEnded(use.processes().WriteInput(
                                                  request.exec_id(), std::move(input))));
    v1::WriteStdinResponse response;
    response.set_stdin_bytes(given);
    co_return response;
  }

  Task<absl::StatusOr<v1::ResizeResponse>> Resize(const Caller& caller, v1::ResizeRequest request) {
    CO_ASSIGN_OR_RETURN(const TerminalSize size, ReadTerminalSize("size", request.size()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, UseForExec(caller, request));
    CO_RETURN_IF_ERROR(co_await use.UnlessEnded(use.processes().Resize(request.exec_id(), size)));
    co_return v1::ResizeResponse();
  }

  Task<absl::StatusOr<v1::SignalResponse>> Signal(const Caller& caller, v1::SignalRequest request) {
    const SignalOptions options = {.signal = request.signal(), .whole_tree = request.whole_tree()};
    if (options.signal < 1 || options.signal > kHighestSignal) {
      co_return InvalidField("signal", "must be from 1 to ", kHighestSignal, ", but is ",
                             options.signal);
    }
    CO_ASSIGN_OR_RETURN(const SandboxUse use, UseForExec(caller, request));
    CO_RETURN_IF_ERROR(gate_.AdmitSignal(SceneOf(caller, use), request.exec_id(), options));
    CO_RETURN_IF_ERROR(
        co_await use.UnlessEnded(use.processes().Signal(request.exec_id(), options)));
    co_return v1::SignalResponse();
  }

  Task<absl::StatusOr<v1::WaitResponse>> Wait(const Caller& caller, v1::WaitRequest request) {
    std::optional<std::chrono::nanoseconds> timeout;
    if (request.has_timeout()) {
      CO_ASSIGN_OR_RETURN(timeout, ReadDuration("timeout", request.timeout()));
    }
    CO_ASSIGN_OR_RETURN(const SandboxUse use, UseForExec(caller, request));
    CO_ASSIGN_OR_RETURN(const ExecInfo info,
                        co_await use.UnlessEnded(use.processes().Wait(request.exec_id(), timeout)));
    v1::WaitResponse response;
    WriteExec(info, *response.mutable_exec());
    co_return response;
  }

  Task<absl::StatusOr<v1::ListExecsResponse>> List(const Caller& caller,
                                                   v1::ListExecsRequest request) {
    ExecQuery query = {.running_only = request.running_only(),
                       .limit = PageSize(request.page_size(), 100, 1000)};
    CO_ASSIGN_OR_RETURN(query.after,
                        ReadNumberToken("page_token", kExecList, request.page_token()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Use(caller, request));
    CO_ASSIGN_OR_RETURN(const ExecPage page, co_await use.UnlessEnded(use.processes().List(query)));
    v1::ListExecsResponse response;
    for (const ExecInfo& info : page.execs) {
      // The daemon's own commands, such as code contexts, have ids that no caller can name.
      if (CheckExecId(info.id).ok()) WriteExec(info, *response.add_execs());
    }
    if (page.next != 0) response.set_next_page_token(MakeToken(kExecList, absl::StrCat(page.next)));
    co_return response;
  }

 private:
  absl::StatusOr<SandboxUse> Use(const Caller& caller, const auto& request) {
    RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    return sandboxes_.Use(caller, request.sandbox_id());
  }

  absl::StatusOr<SandboxUse> UseForExec(const Caller& caller, const auto& request) {
    RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    RETURN_IF_ERROR(CheckExecId(request.exec_id()));
    return sandboxes_.Use(caller, request.sandbox_id());
  }

  SandboxManager& sandboxes_;
  ActionGate& gate_;
  ExecTrail trail_;
};

}  // namespace

void AddExecService(Routes& routes, SandboxManager& sandboxes, ActionGate& gate) {
  auto& service = routes.Own<ExecService>(sandboxes, gate);
  routes.Add(service, &ExecService::Run, Access::kSandboxUser);
  routes.Add(service, &ExecService::Start, Access::kSandboxUser);
  routes.Add(service, &ExecService::Attach, Access::kSandboxUser);
  routes.Add(service, &ExecService::WriteStdin, Access::kSandboxUser);
  routes.Add(service, &ExecService::Resize, Access::kSandboxUser);
  routes.Add(service, &ExecService::Signal, Access::kSandboxUser);
  routes.Add(service, &ExecService::Wait, Access::kSandboxUser);
  routes.Add(service, &ExecService::List, Access::kSandboxUser);
}

}  // namespace sandboxd
