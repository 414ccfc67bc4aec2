#include "clients/cpp/execution.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/durations.h"
#include "clients/cpp/errors.h"

namespace sandboxd::client {
namespace {

constexpr size_t kStdinChunkBytes = 256 << 10;
constexpr absl::Duration kKillTime = absl::Seconds(5);
constexpr absl::Duration kOvertakingTime = absl::Seconds(1);
constexpr absl::Duration kLongestRefusal = absl::Seconds(1);

absl::Status CutShort() {
  return absl::InternalError("the daemon ended a command's stream without saying how it ended");
}

}  // namespace

template <typename Request>
Request Execution::NewRequest() const {
  Request request;
  request.set_sandbox_id(sandbox_id_);
  request.set_exec_id(id_);
  return request;
}

Execution::Execution(const Connection& connection, std::string sandbox_id, std::string id,
                     Offsets from)
    : connection_(connection),
      sandbox_id_(std::move(sandbox_id)),
      id_(std::move(id)),
      events_(connection),
      position_(NewRequest<v1::AttachRequest>()) {
  position_.set_stdout_offset(from.stdout_offset);
  position_.set_stderr_offset(from.stderr_offset);
}

absl::StatusOr<v1::Exec> Execution::Start(v1::Command command, bool detach) {
  if (connection_.stop.stop_requested()) return absl::CancelledError("cancelled");
  started_here_ = true;
  stdin_offset_ = command.stdin().size();
  v1::StartRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_request_id(id_);
  request.set_detach(detach);
  *request.mutable_command() = std::move(command);
  v1::StartResponse response;
  const absl::StatusOr<bool> received = events_.Receive(request, response, kStartRepeatable);
  if (absl::IsCancelled(received.status())) return Abandon(received.status());
  RETURN_IF_ERROR(received);
  if (!response.event().has_started()) return CutShort();
  v1::Exec started = response.event().started();
  if (detach) events_.Finish(response);
  return started;
}

absl::StatusOr<v1::RunResponse> Execution::Run(v1::Command command, uint64_t max_output_bytes) {
  if (connection_.stop.stop_requested()) return absl::CancelledError("cancelled");
  started_here_ = true;
  v1::RunRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_request_id(id_);
  request.set_max_output_bytes(max_output_bytes);
  *request.mutable_command() = std::move(command);
  const absl::Time last_chance = absl::Now() + kStartRepeatable;
  v1::RunResponse response;
  const auto attempt = [&] {
    return connection_.transport->Call(request, response, absl::InfiniteDuration(),
                                       connection_.stop);
  };
  const auto before_repeat = [&](const absl::Status& /*failure*/) -> absl::Status {
    // Or an attempt to connect that is slow to fail would count as served, again and again.
    RETURN_IF_ERROR(connection_.AwaitConnected());
    // A command that the daemon has forgotten would run again.
    return absl::Now() > last_chance ? Wait(absl::ZeroDuration()).status() : absl::OkStatus();
  };
  const absl::Status status = connection_.Retry(attempt, {kLongestRefusal, before_repeat});
  if (status.ok()) return response;
  return absl::IsCancelled(status) ? Abandon(status) : status;
}

absl::StatusOr<v1::Exec> Execution::Follow(const OutputHandler& handler) {
  v1::AttachResponse response;  // A StartResponse is the same on the wire.
  while (true) {
    const absl::StatusOr<bool> received = events_.Receive(position_, response);
    if (absl::IsCancelled(received.status())) return Abandon(received.status());
    RETURN_IF_ERROR(received);
    if (!*received) return CutShort();
    const v1::ExecEvent& event = response.event();
    if (event.has_finished()) {
      v1::Exec finished = event.finished();
      events_.Finish(response);
      if (!finished.has_result()) return CutShort();
      return finished;
    }
    if (!event.has_output()) continue;
    RETURN_IF_ERROR(Advance(event.output()));
    if (const absl::Status taken = handler(event.output()); !taken.ok()) return Abandon(taken);
  }
}

absl::Status Execution::Advance(const v1::Output& output) {
  const bool is_stderr = output.stream() == v1::OUTPUT_STREAM_STDERR;
  const uint64_t expected =
      (is_stderr ? position_.stderr_offset() : position_.stdout_offset()) + output.dropped_bytes();
  if (output.offset() != expected) {
    return absl::DataLossError(absl::StrCat("the daemon sent output at offset ", output.offset(),
                                            " in place of ", expected));
  }
  const uint64_t next = expected + output.data().size();
  if (is_stderr) {
    position_.set_stderr_offset(next);
  } else {
    position_.set_stdout_offset(next);
  }
  return absl::OkStatus();
}

absl::Status Execution::Abandon(const absl::Status& cause) {
  events_.Close();
  if (!started_here_) return cause;
  const Connection brief = {connection_.transport, std::min(connection_.retry_time, kKillTime),
                            kKillTime};
  const Execution target(brief, sandbox_id_, id_, {});
  absl::Status killed = target.Signal(SIGKILL);
  // The kill may have overtaken the request that starts the command.
  Backoff backoff(kOvertakingTime, {});
  while (ReasonOf(killed) == v1::ERROR_REASON_EXEC_NOT_FOUND) {
    if (!backoff.Pause(absl::UnavailableError("")).ok()) return cause;
    killed = target.Signal(SIGKILL);
  }
  const v1::ErrorReason reason = ReasonOf(killed);
  if (killed.ok() || reason == v1::ERROR_REASON_SANDBOX_NOT_FOUND ||
      reason == v1::ERROR_REASON_SANDBOX_ENDED) {
    return cause;
  }
  return {killed.code(), absl::StrCat(cause.message(), ", and command ", id_,
                                      " may still be running: ", killed.message())};
}

absl::Status Execution::WriteStdin(std::string_view data) {
  for (size_t sent = 0; sent < data.size(); sent += kStdinChunkBytes) {
    RETURN_IF_ERROR(SendStdin(data.substr(sent, kStdinChunkBytes), /*close=*/false));
  }
  return absl::OkStatus();
}

absl::Status Execution::CloseStdin() { return SendStdin("", /*close=*/true); }

absl::Status Execution::SendStdin(std::string_view data, bool close) {
  // On a terminal each close types the end-of-file character, which no offset counts.
  bool repeatable = true;
  if (!stdin_offset_ || close) {
    ASSIGN_OR_RETURN(const v1::Exec exec, Wait(absl::ZeroDuration()));
    stdin_offset_ = exec.stdin_bytes();
    repeatable = !close || !exec.terminal();
  }
  auto request = NewRequest<v1::WriteStdinRequest>();
  request.set_data(data);
  request.set_close(close);
  // After a failure it is not known what arrived, so the next write asks.
  request.set_offset(*std::exchange(stdin_offset_, std::nullopt));
  const Connection patient = connection_.WithoutTimeout();
  ASSIGN_OR_RETURN(const auto response, repeatable
                                            ? patient.Call<v1::WriteStdinResponse>(request)
                                            : patient.CallOnce<v1::WriteStdinResponse>(request));
  stdin_offset_ = response.stdin_bytes();
  return absl::OkStatus();
}

absl::Status Execution::Resize(const v1::TerminalSize& size) const {
  auto request = NewRequest<v1::ResizeRequest>();
  *request.mutable_size() = size;
  return connection_.Call<v1::ResizeResponse>(request).status();
}

absl::Status Execution::Signal(int signal, bool whole_tree) const {
  auto request = NewRequest<v1::SignalRequest>();
  request.set_signal(signal);
  request.set_whole_tree(whole_tree);
  // A program can tell two of any other signal from one.
  return signal == SIGKILL ? connection_.Call<v1::SignalResponse>(request).status()
                           : connection_.CallOnce<v1::SignalResponse>(request).status();
}

absl::StatusOr<v1::Exec> Execution::Wait(absl::Duration timeout) const {
  auto request = NewRequest<v1::WaitRequest>();
  const absl::Time deadline = absl::Now() + timeout;
  Backoff backoff(connection_.retry_time, connection_.stop);
  v1::WaitResponse response;
  while (true) {
    // In slices, so that an outage counts from its own start and not from an earlier one.
    const absl::Duration left = std::max(deadline - absl::Now(), absl::ZeroDuration());
    const absl::Duration slice = std::min(left, absl::Seconds(10));
    *request.mutable_timeout() = ToProto(slice);
    const absl::Status status = connection_.transport->Call(
        request, response, slice + connection_.call_timeout, connection_.stop);
    if (!status.ok()) {
      RETURN_IF_ERROR(backoff.Pause(status));
      continue;
    }
    if (response.exec().has_result() || slice == left) return response.exec();
    backoff.Reset();
  }
}

}  // namespace sandboxd::client
