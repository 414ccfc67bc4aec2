#include "clients/cpp/client.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/default_paths.h"
#include "base/status_macros.h"
#include "clients/cpp/address.h"
#include "clients/cpp/request_id.h"
#include "clients/cpp/transport.h"

namespace sandboxd::client {
namespace {

absl::StatusOr<std::string> DefaultSocket() {
  ASSIGN_OR_RETURN(const std::filesystem::path path, DefaultSocketPath());
  return SocketPathOf("unix:" + path.string());
}

absl::StatusOr<std::string> FindSocket(const ClientOptions& options) {
  const std::string named = options.address.empty() ? AddressFromEnvironment() : options.address;
  if (!named.empty()) return SocketPathOf(named);
  absl::StatusOr<std::string> path = DefaultSocket();
  if (path.ok()) return path;
  return absl::UnavailableError(absl::StrCat("no daemon is named in SANDBOXD_ADDRESS, and there ",
                                             "is no default socket: ", path.status().message()));
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  ASSIGN_OR_RETURN(const std::string path, FindSocket(options));
  const absl::Time deadline = absl::Now() + options.connect_time;
  absl::Status listening = CheckListening(path);
  while (absl::IsUnavailable(listening) && absl::Now() < deadline) {
    absl::SleepFor(absl::Milliseconds(20));
    listening = CheckListening(path);
  }
  RETURN_IF_ERROR(listening);
  return Client({Transport::ForSocket(path), options.retry_time, options.call_timeout});
}

absl::StatusOr<Sandbox> Client::Create(v1::CreateSandboxRequest request) const {
  if (request.request_id().empty()) request.set_request_id(NewRequestId());
  ASSIGN_OR_RETURN(const auto response, connection_.Call<v1::CreateSandboxResponse>(request));
  return Sandbox(connection_, response.sandbox().id(), response.sandbox());
}

absl::StatusOr<v1::ListSandboxesResponse> Client::ListSandboxes(
    v1::ListSandboxesRequest request) const {
  return connection_.CallForAllPages<v1::ListSandboxesResponse>(std::move(request));
}

absl::StatusOr<v1::ListBackendsResponse> Client::ListBackends() const {
  return connection_.Call<v1::ListBackendsResponse>(v1::ListBackendsRequest());
}

absl::Status Client::WatchEvents(v1::WatchEventsRequest request,
                                 const EventHandler& handler) const {
  ResumingStream stream(connection_);
  v1::WatchEventsResponse response;
  for (bool first = true;; first = false) {
    ASSIGN_OR_RETURN(const bool more, stream.Receive(request, response));
    if (!more) return absl::OkStatus();
    request.set_cursor(response.cursor());
    if (first || response.has_event()) RETURN_IF_ERROR(handler(response));
  }
}

}  // namespace sandboxd::client
