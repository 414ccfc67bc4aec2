#include "backends/modal/command.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#include "backends/hosted/errors.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::modal {
namespace {

constexpr size_t kMaxKeptOutput = 4096;

absl::Status InputIsLost() {
  return Error(Reason::kBackendUnavailable, "Modal no longer takes a command's input");
}

// After any other error the command has stopped reading, and its output says why.
bool IsLoss(const absl::Status& written) {
  return MayPass(written) || hosted::RefusalOf(written) == 401;
}

}  // namespace

Command::Command(Router router) : service_(std::move(router.service)) {
  id_.set_task_id(std::move(router.task_id));
  id_.set_exec_id(RandomUuid());
}

Task<absl::StatusOr<std::unique_ptr<Command>>> Command::Start(Router router,
                                                              std::vector<std::string> argv,
                                                              std::chrono::seconds limit) {
  auto command = std::make_unique<Command>(std::move(router));
  const Service& service = command->service_;
  wire::TaskExecStartRequest start;
  start.set_task_id(command->id_.task_id());
  start.set_exec_id(command->id_.exec_id());
  start.mutable_command_args()->Assign(argv.begin(), argv.end());
  start.set_stdout_config(wire::TaskExecStartRequest::TASK_EXEC_STDOUT_CONFIG_PIPE);
  start.set_stderr_config(wire::TaskExecStartRequest::TASK_EXEC_STDERR_CONFIG_STDOUT);
  start.set_timeout_secs(static_cast<uint32_t>(limit.count()));
  wire::Empty started;
  CO_RETURN_IF_ERROR(co_await service.Call("TaskExecStart", start, started));
  wire::TaskExecStdinWriteStreamRequest first;
  *first.mutable_start() = command->id_;
  CO_ASSIGN_OR_RETURN(command->input_,
                      co_await service.Open("TaskExecStdinWriteStream", first, false));
  CO_ASSIGN_OR_RETURN(command->output_,
                      co_await service.Open("TaskExecStdioRead", command->id_, true));
  co_return command;
}

Task<absl::StatusOr<std::optional<std::string>>> Command::Read() {
  wire::TaskExecStdioReadResponse piece;
  const auto more = co_await Until(AwaitBreak(), service_.Next(*output_, piece));
  if (!more) {
    CO_RETURN_IF_ERROR(co_await AwaitEndOfInput());
    co_return InputIsLost();
  }
  CO_RETURN_IF_ERROR(*more);
  if (!**more) co_return std::nullopt;
  co_return std::move(*piece.mutable_data());
}

Task<absl::Status> Command::Write(std::string bytes) {
  wire::TaskExecStdinWriteStreamRequest piece;
  piece.set_data(std::move(bytes));
  const bool sent = co_await input_->Send(piece.SerializeAsString(), false);
  if (sent) co_return absl::OkStatus();
  CO_RETURN_IF_ERROR(co_await AwaitEndOfInput());
  co_return InputIsLost();
}

Task<absl::Status> Command::Finish() {
  wire::TaskExecStdinWriteStreamRequest last;
  last.mutable_end();
  co_await input_->Send(last.SerializeAsString(), true);
  wire::TaskExecWaitResponse end;
  // It is asked for at once, to save a round trip, but may never come if input was lost.
  const auto waited = co_await Until(AwaitLostInput(), service_.Call("TaskExecWait", id_, end));
  const absl::Status written = co_await AwaitEndOfInput();
  if (!waited || IsLoss(written)) co_return written;
  CO_RETURN_IF_ERROR(*waited);
  if (end.has_code() && end.code() == 0) co_return written;
  wire::TaskExecStdioReadResponse said;
  CO_RETURN_IF_ERROR(co_await service_.Next(*output_, said));
  co_return Error(Reason::kBackendFailed, "a command in Modal's sandbox failed: ",
                  service_.config->Scrub(said.data().substr(0, kMaxKeptOutput)));
}

Task<absl::Status> Command::AwaitEndOfInput() {
  wire::Empty reply;
  // One reply, and then the status.
  for (int i = 0; i < 2; ++i) {
    CO_ASSIGN_OR_RETURN(const bool more, co_await service_.Next(*input_, reply));
    if (!more) co_return absl::OkStatus();
  }
  co_return hosted::BadReply(*service_.config, "a command's input has two replies");
}

Task<> Command::AwaitLostInput() {
  Condition never;
  if (!IsLoss(co_await AwaitEndOfInput())) co_await never.Wait();
}

Task<> Command::AwaitBreak() {
  const absl::Status ended = co_await AwaitEndOfInput();
  if (!MayPass(ended)) co_await Sleep(std::chrono::seconds(1));
}

}  // namespace sandboxd::modal
