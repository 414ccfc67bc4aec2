#include "clients/cpp/sandbox.h"

#include <thread>

#include "base/bounded_output.h"
#include "base/status_macros.h"
#include "clients/cpp/errors.h"
#include "clients/cpp/request_id.h"

namespace sandboxd::client {
namespace {

constexpr size_t kMaxInlineStdinBytes = 1 << 20;

absl::StatusOr<v1::RunResponse> Collect(Execution& execution, size_t limit) {
  BoundedOutput kept(limit);
  const auto keep = [&](const v1::Output& output) {
    kept.Add(output.stream() == v1::OUTPUT_STREAM_STDOUT, output.offset(), output.data());
    return absl::OkStatus();
  };
  v1::RunResponse run;
  ASSIGN_OR_RETURN(*run.mutable_exec(), execution.Follow(keep));
  kept.MoveTo(run);
  return run;
}

}  // namespace

v1::Command Argv(const std::vector<std::string>& argv) {
  v1::Command command;
  command.mutable_argv()->Assign(argv.begin(), argv.end());
  return command;
}

v1::Command Shell(std::string_view script) {
  v1::Command command;
  command.set_shell(script);
  return command;
}

template <typename Request>
Request Sandbox::NewRequest() const {
  Request request;
  request.set_sandbox_id(id_);
  return request;
}

absl::StatusOr<v1::Sandbox> Sandbox::Get() const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_.Call<v1::GetSandboxResponse>(NewRequest<v1::GetSandboxRequest>()));
  return response.sandbox();
}

absl::StatusOr<v1::Usage> Sandbox::GetUsage() const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_.Call<v1::GetUsageResponse>(NewRequest<v1::GetUsageRequest>()));
  return response.usage();
}

absl::StatusOr<v1::Sandbox> Sandbox::Renew(const v1::Lease& lease) const {
  auto request = NewRequest<v1::RenewSandboxRequest>();
  if (lease.kind_case() != v1::Lease::KIND_NOT_SET) *request.mutable_lease() = lease;
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::RenewSandboxResponse>(request));
  return response.sandbox();
}

absl::StatusOr<v1::Sandbox> Sandbox::Pause() const {
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::PauseSandboxResponse>(
                                            NewRequest<v1::PauseSandboxRequest>()));
  return response.sandbox();
}

absl::StatusOr<v1::Sandbox> Sandbox::Resume() const {
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::ResumeSandboxResponse>(
                                            NewRequest<v1::ResumeSandboxRequest>()));
  return response.sandbox();
}

absl::StatusOr<v1::Sandbox> Sandbox::SetNetwork(const v1::NetworkPolicy& network) const {
  auto request = NewRequest<v1::SetNetworkRequest>();
  *request.mutable_network() = network;
  ASSIGN_OR_RETURN(const auto response,
                   connection_.WithoutTimeout().Call<v1::SetNetworkResponse>(request));
  return response.sandbox();
}

absl::StatusOr<bool> Sandbox::Delete() const {
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::DeleteSandboxResponse>(
                                            NewRequest<v1::DeleteSandboxRequest>()));
  return response.existed();
}

absl::StatusOr<v1::RunResponse> Sandbox::Run(v1::Command command, const RunOptions& options) const {
  if (options.max_output_bytes == 0 || options.max_output_bytes > RunOptions().max_output_bytes) {
    return absl::InvalidArgumentError("max_output_bytes must be from 1 to 64 MiB");
  }
  if (command.stdin().size() <= kMaxInlineStdinBytes) {
    return execution(NewRequestId()).Run(std::move(command), options.max_output_bytes);
  }

  const std::string input = std::exchange(*command.mutable_stdin(), "");
  const bool close = !command.open_stdin() && !command.has_terminal();
  command.set_open_stdin(true);
  std::stop_source abandon;
  const std::stop_callback on_stop(connection_.stop, [&] { abandon.request_stop(); });
  ASSIGN_OR_RETURN(Execution execution, WithStop(abandon.get_token()).Start(std::move(command)));
  absl::Status fed;
  std::jthread feeder([&] {
    absl::Status status = execution.WriteStdin(input);
    if (status.ok() && close) status = execution.CloseStdin();
    if (status.ok() || IsInputUnwanted(status) || absl::IsCancelled(status)) return;
    fed = status;
    abandon.request_stop();
  });
  absl::StatusOr<v1::RunResponse> run = Collect(execution, options.max_output_bytes);
  abandon.request_stop();
  feeder.join();
  if (absl::IsCancelled(run.status())) RETURN_IF_ERROR(fed);
  return run;
}

absl::StatusOr<Execution> Sandbox::Start(v1::Command command) const {
  Execution started = execution(NewRequestId());
  RETURN_IF_ERROR(started.Start(std::move(command), /*detach=*/false));
  return started;
}

absl::StatusOr<v1::Exec> Sandbox::StartDetached(v1::Command command) const {
  return execution(NewRequestId()).Start(std::move(command), /*detach=*/true);
}

absl::StatusOr<v1::ListExecsResponse> Sandbox::ListExecs(v1::ListExecsRequest request) const {
  request.set_sandbox_id(id_);
  return connection_.CallForAllPages<v1::ListExecsResponse>(std::move(request));
}

}  // namespace sandboxd::client
