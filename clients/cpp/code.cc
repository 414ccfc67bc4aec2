#include "clients/cpp/code.h"

#include <algorithm>
#include <cstddef>
#include <memory>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/request_id.h"

namespace sandboxd::client {
namespace {

// How much of a cell's stream has come.
struct CellProgress {
  size_t out = 0;
  size_t err = 0;
  size_t results = 0;
};

// Takes from `data`, which lies at `at`, what has been passed on. False if nothing is left.
bool KeepUnseen(std::string& data, size_t& at, size_t& passed_on) {
  const size_t seen = passed_on - at;
  at += data.size();
  passed_on = std::max(passed_on, at);
  data.erase(0, seen);
  return !data.empty();
}

bool KeepUnseen(v1::StreamCellResponse& step, CellProgress& at, CellProgress& passed_on) {
  if (step.has_stdout()) return KeepUnseen(*step.mutable_stdout(), at.out, passed_on.out);
  if (step.has_stderr()) return KeepUnseen(*step.mutable_stderr(), at.err, passed_on.err);
  if (!step.has_result() || at.results++ < passed_on.results) return false;
  passed_on.results = at.results;
  return true;
}

}  // namespace

absl::StatusOr<v1::Context> Interpreter::CreateContext(v1::CreateContextRequest request) const {
  request.set_sandbox_id(sandbox_id_);
  if (request.request_id().empty()) request.set_request_id(NewRequestId());
  ASSIGN_OR_RETURN(const auto response,
                   connection_.WithoutTimeout().Call<v1::CreateContextResponse>(request));
  return response.context();
}

absl::StatusOr<v1::ListContextsResponse> Interpreter::ListContexts() const {
  v1::ListContextsRequest request;
  request.set_sandbox_id(sandbox_id_);
  return connection_.CallForAllPages<v1::ListContextsResponse>(request);
}

absl::StatusOr<bool> Interpreter::DeleteContext(std::string_view context_id) const {
  v1::DeleteContextRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_context_id(context_id);
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::DeleteContextResponse>(request));
  return response.existed();
}

absl::StatusOr<v1::RunCellResponse> Interpreter::Run(std::string_view source) const {
  v1::Code code;
  code.set_source(source);
  return Run(std::move(code));
}

absl::StatusOr<v1::RunCellResponse> Interpreter::Run(v1::Code code, std::string request_id) const {
  // Streamed, so that the sum of the output need not fit in one message.
  v1::RunCellResponse all;
  const auto collect = [&](const v1::StreamCellResponse& step) {
    all.mutable_stdout()->append(step.stdout());
    all.mutable_stderr()->append(step.stderr());
    if (step.has_result()) *all.add_results() = step.result();
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(*all.mutable_cell(), Stream(std::move(code), collect, std::move(request_id)));
  return all;
}

absl::StatusOr<v1::Cell> Interpreter::Stream(v1::Code code, const Handler& handler,
                                             std::string request_id) const {
  v1::StreamCellRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_request_id(request_id.empty() ? NewRequestId() : std::move(request_id));
  *request.mutable_code() = std::move(code);
  Backoff backoff(connection_.retry_time, connection_.stop);
  CellProgress passed_on;
  absl::Status handled;
  v1::StreamCellResponse step;
  const auto attempt = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto stream, connection_.Open(request));
    for (CellProgress at; handled.ok();) {
      ASSIGN_OR_RETURN(const bool more, stream->Receive(step));
      if (!more) return absl::DataLossError("the stream ended before the cell did");
      if (step.has_finished()) {
        v1::StreamCellResponse none;
        stream->Receive(none).IgnoreError();  // So that the call does not count as cut.
        break;
      }
      if (!KeepUnseen(step, at, passed_on)) continue;
      backoff.Reset();
      handled = handler(step);
    }
    return handled;
  };
  while (true) {
    const absl::Time began = absl::Now();
    absl::Status status = attempt();
    if (status.ok()) return step.finished();
    // A quiet cell sends nothing, so a call that lasted counts as progress too.
    backoff.ResetIfServed(status, absl::Now() - began, connection_.retry_time);
    if (handled.ok()) status = backoff.Pause(status);
    if (status.ok()) continue;
    if (!handled.ok() || connection_.stop.stop_requested()) {
      Abandon(request.code(), request.request_id());
    }
    return status;
  }
}

absl::StatusOr<v1::InterruptCellResponse> Interpreter::Interrupt(
    v1::InterruptCellRequest request) const {
  request.set_sandbox_id(sandbox_id_);
  return connection_.CallOnce<v1::InterruptCellResponse>(request);
}

void Interpreter::Abandon(const v1::Code& code, const std::string& cell_id) const {
  v1::InterruptCellRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_context_id(code.context_id());
  request.set_language(code.language());
  request.set_cell_id(cell_id);
  v1::InterruptCellResponse response;
  connection_.transport->Call(request, response, connection_.call_timeout, std::stop_token())
      .IgnoreError();
}

}  // namespace sandboxd::client
