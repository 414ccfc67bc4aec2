#include "clients/cpp/client.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/default_paths.h"
#include "base/status_macros.h"
#include "clients/cpp/address.h"
#include "clients/cpp/transport.h"
#include "sandboxd/v1/admin.pb.h"

namespace sandboxd::client {
namespace {

constexpr absl::Duration kGreetingTime = absl::Seconds(30);

absl::StatusOr<Endpoint> DefaultSocket() {
  ASSIGN_OR_RETURN(const std::filesystem::path path, DefaultSocketPath());
  return ParseAddress("unix:" + path.string());
}

absl::StatusOr<Endpoint> FindDaemon(const ClientOptions& options) {
  const std::string named = options.address.empty() ? AddressFromEnvironment() : options.address;
  if (!named.empty()) return ParseAddress(named);
  absl::StatusOr<Endpoint> socket = DefaultSocket();
  if (socket.ok()) return socket;
  return absl::UnavailableError(absl::StrCat("no daemon is named in SANDBOXD_ADDRESS, and there ",
                                             "is no default socket: ", socket.status().message()));
}

// Over TCP, only a call shows why a connection cannot be made.
absl::Status Greet(Transport& transport, absl::Duration timeout) {
  v1::GetCallerResponse caller;
  return transport.Call(v1::GetCallerRequest(), caller, std::min(timeout, kGreetingTime), {});
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  ASSIGN_OR_RETURN(const Endpoint endpoint, FindDaemon(options));
  const bool local = !endpoint.socket_path.empty();
  const Connection probe = {.retry_time = options.connect_time};
  if (local) RETURN_IF_ERROR(probe.Retry([&] { return CheckListening(endpoint.socket_path); }));
  ASSIGN_OR_RETURN(const std::shared_ptr<Transport> transport,
                   Transport::For(endpoint, options.credentials));
  if (!local) RETURN_IF_ERROR(probe.Retry([&] { return Greet(*transport, options.call_timeout); }));
  return Client({transport, options.retry_time, options.call_timeout});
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
