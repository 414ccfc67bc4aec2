#include "backends/http/client.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/http/exchange.h"
#include "backends/http/multi.h"
#include "backends/http/route.h"
#include "backends/http/upgrade.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/span.h"

namespace sandboxd::http {
namespace {

using Opened = absl::StatusOr<std::unique_ptr<ResponseStream>>;

template <typename T>
Task<T> Within(std::chrono::nanoseconds timeout, const Route& route, Task<T> call) {
  IfFinished<T> result = co_await WithTimeout(timeout, std::move(call));
  if (result) co_return *std::move(result);
  co_return route.Unavailable(absl::StrCat("it took over ", FormatDuration(timeout)));
}

// Says nothing of the target or the headers, which may hold a key or a user's path.
class RequestSpan {
 public:
  RequestSpan(const Route& route, const Request& request)
      : span_(SpanKind::kClient, request.method) {
    if (!span_.recording()) return;
    span_.Set("http.request.method", request.method);
    std::string_view address = route.endpoint.unix_socket;
    if (address.empty()) {
      address = route.authority;
      int port = route.uses_tls ? 443 : 80;
      if (const size_t colon = address.rfind(':');
          colon != std::string_view::npos && !address.ends_with(']') &&
          absl::SimpleAtoi(address.substr(colon + 1), &port)) {
        address = address.substr(0, colon);
      }
      span_.Set("server.port", port);
    }
    span_.Set("server.address", address);
  }

  void End(const absl::Status& failure) { span_.End(failure); }

  void End(const Response& head) {
    span_.Set("http.response.status_code", head.status);
    span_.End(head.status >= 400 ? absl::StrCat(head.status) : "");
  }

  void End(const std::unique_ptr<ResponseStream>& stream) { End(stream->head()); }

  template <typename Stream>
  void End(const Switched<Stream>& switched) {
    End(switched.response);
  }

 private:
  TraceSpan span_;
};

template <typename T>
Task<T> Traced(const Route& route, const Request& request, Task<T> call) {
  RequestSpan span(route, request);
  T result = co_await Within(request.timeout, route, std::move(call));
  if (result.ok()) {
    span.End(*result);
  } else {
    span.End(result.status());
  }
  co_return result;
}

// How long to wait before asking again, if the server has said that it did nothing for now.
std::optional<std::chrono::nanoseconds> PauseAfter(const Response& head, int retries) {
  if (head.retry_after && (head.status == 429 || head.status == 503)) return *head.retry_after;
  if (head.status == 429) return std::chrono::milliseconds(250) * (1U << std::min(retries, 6));
  return std::nullopt;
}

Task<Opened> OpenPatiently(std::shared_ptr<const Route> route, std::shared_ptr<Multi> multi,
                           const Request& request) {
  const auto start = std::chrono::steady_clock::now();
  for (int retries = 0;; ++retries) {
    auto exchange = std::make_unique<Exchange>(route, multi);
    CO_RETURN_IF_ERROR(co_await exchange->Start(Exchange::Kind::kRequest, request));
    auto stream = std::make_unique<ResponseStream>(std::move(exchange), request.max_reply_bytes);
    const std::optional<std::chrono::nanoseconds> pause = PauseAfter(stream->head(), retries);
    if (!pause || request.body_source || retries >= request.retries_when_busy ||
        std::chrono::steady_clock::now() - start + *pause >= request.timeout) {
      co_return stream;
    }
    stream.reset();
    co_await Sleep(*pause);
  }
}

Task<absl::StatusOr<Response>> ReadWhole(Task<Opened> opening) {
  CO_ASSIGN_OR_RETURN(const std::unique_ptr<ResponseStream> stream, co_await opening);
  co_return co_await stream->ReadAll();
}

// Out of the shared pool, which closes what it takes for idle, and is searched at every read.
std::unique_ptr<Exchange> WithOwnPool(std::shared_ptr<const Route> route) {
  return std::make_unique<Exchange>(std::move(route), std::make_shared<Multi>());
}

}  // namespace

absl::StatusOr<Client> Client::For(Endpoint endpoint) {
  auto multi = std::make_shared<Multi>();
  ASSIGN_OR_RETURN(Route route, Route::To(std::move(endpoint)));
  return Client(std::make_shared<const Route>(std::move(route)), std::move(multi));
}

Client::Client(std::shared_ptr<const Route> route, std::shared_ptr<Multi> multi)
    : route_(std::move(route)), multi_(std::move(multi)) {}

const std::string& Client::address() const { return route_->address; }

Task<absl::StatusOr<Response>> Client::Send(Request request) const {
  const std::shared_ptr<const Route> route = route_;
  co_return co_await Traced(*route, request, ReadWhole(OpenPatiently(route, multi_, request)));
}

Task<Opened> Client::Open(Request request) const {
  const std::shared_ptr<const Route> route = route_;
  co_return co_await Traced(*route, request, OpenPatiently(route, multi_, request));
}

Task<absl::StatusOr<Switched<Channel>>> Client::Upgrade(Request request,
                                                        std::string protocol) const {
  const std::shared_ptr<const Route> route = route_;
  request.headers.emplace_back("Connection", "Upgrade");
  request.headers.emplace_back("Upgrade", std::move(protocol));
  co_return co_await Traced(*route, request, SwitchProtocols(WithOwnPool(route), request));
}

Task<absl::StatusOr<Switched<WebSocket>>> Client::OpenWebSocket(
    Request request, std::vector<std::string> subprotocols) const {
  constexpr std::string_view kProtocolHeader = "Sec-WebSocket-Protocol";
  const std::shared_ptr<const Route> route = route_;
  if (!subprotocols.empty()) {
    request.headers.emplace_back(std::string(kProtocolHeader), absl::StrJoin(subprotocols, ", "));
  }
  std::unique_ptr<Exchange> exchange = WithOwnPool(route);
  RequestSpan span(*route, request);
  absl::Status started = co_await Within(request.timeout, *route,
                                         exchange->Start(Exchange::Kind::kWebSocket, request));
  // libcurl takes a handshake that gets no answer for a success.
  if (started.ok() && exchange->DescribeHead().status == 0) {
    started = route->Unavailable("it hung up");
  }
  if (!started.ok()) {
    span.End(started);
    co_return started;
  }
  Switched<WebSocket> switched = {.response = exchange->DescribeHead()};
  span.End(switched);
  if (switched.response.status != 101) co_return switched;
  const std::string_view chosen = switched.response.HeaderValue(kProtocolHeader);
  if (!chosen.empty() && std::ranges::find(subprotocols, chosen) == subprotocols.end()) {
    co_return Error(Reason::kBackendFailed, route->address, " chose the subprotocol ",
                    Quoted(chosen), ", which was not offered");
  }
  switched.stream = std::make_unique<WebSocket>(std::move(exchange), request.max_reply_bytes);
  co_return switched;
}

}  // namespace sandboxd::http
