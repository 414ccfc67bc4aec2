#include "clients/cpp/ports.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/durations.h"

namespace sandboxd::client {

absl::StatusOr<std::string> PortConnection::Read() {
  v1::ConnectPortResponse response;
  while (!read_ended_ && response.data().empty()) {
    ASSIGN_OR_RETURN(const bool more, call_->Receive(response));
    read_ended_ = !more || response.finished();
  }
  return std::move(*response.mutable_data());
}

absl::Status PortConnection::Write(std::string_view bytes) {
  constexpr size_t kPieceBytes = size_t{256} << 10U;
  v1::ConnectPortRequest request;
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    request.set_data(bytes.substr(offset, kPieceBytes));
    RETURN_IF_ERROR(Send(request));
  }
  return absl::OkStatus();
}

absl::Status PortConnection::CloseWrite() {
  v1::ConnectPortRequest request;
  request.set_finish(true);
  return Send(request);
}

absl::Status PortConnection::Finish() {
  v1::ConnectPortResponse discarded;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, call_->Receive(discarded));
    if (!more) return absl::OkStatus();
  }
}

absl::Status PortConnection::Send(const v1::ConnectPortRequest& request) {
  return call_->Send(request) ? absl::OkStatus() : absl::AbortedError("the connection is over");
}

template <typename Request>
Request Ports::ForPort(uint16_t port) const {
  Request request;
  request.set_sandbox_id(sandbox_id_);
  request.set_port(port);
  return request;
}

absl::StatusOr<PortConnection> Ports::Connect(uint16_t port) const {
  RETURN_IF_ERROR(connection_.AwaitConnected());
  ASSIGN_OR_RETURN(
      std::unique_ptr<DuplexStream> call,
      connection_.transport->OpenDuplex(ForPort<v1::ConnectPortRequest>(port), connection_.stop));
  v1::ConnectPortResponse connected;
  RETURN_IF_ERROR(call->Receive(connected));
  return PortConnection(std::move(call));
}

absl::Status Ports::WaitFor(uint16_t port, absl::Duration timeout) const {
  auto request = ForPort<v1::WaitForPortRequest>(port);
  *request.mutable_timeout() = ToProto(timeout);
  const absl::Time deadline = absl::Now() + timeout;
  v1::WaitForPortResponse response;
  return connection_.Retry([&] {
    absl::Status status = connection_.transport->Call(
        request, response, timeout + connection_.call_timeout, connection_.stop);
    *request.mutable_timeout() = ToProto(std::max(deadline - absl::Now(), absl::ZeroDuration()));
    return status;
  });
}

absl::StatusOr<v1::ExposePortResponse> Ports::Expose(uint16_t port,
                                                     std::optional<absl::Duration> ttl) const {
  auto request = ForPort<v1::ExposePortRequest>(port);
  if (ttl) *request.mutable_ttl() = ToProto(*ttl);
  return connection_.CallOnce<v1::ExposePortResponse>(request);
}

absl::StatusOr<v1::ListPortsResponse> Ports::List() const {
  v1::ListPortsRequest request;
  request.set_sandbox_id(sandbox_id_);
  return connection_.CallForAllPages<v1::ListPortsResponse>(request);
}

absl::StatusOr<v1::ClosePortResponse> Ports::Close(uint16_t port) const {
  return connection_.Call<v1::ClosePortResponse>(ForPort<v1::ClosePortRequest>(port));
}

absl::StatusOr<v1::ClosePortResponse> Ports::ClosePreview(std::string preview_id) const {
  v1::ClosePortRequest request;
  request.set_sandbox_id(sandbox_id_);
  request.set_preview_id(std::move(preview_id));
  return connection_.Call<v1::ClosePortResponse>(request);
}

}  // namespace sandboxd::client
