#include "daemon/service/port/port_service.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/core/ports.h"
#include "daemon/egress/streams/splice.h"
#include "daemon/ports/ingress.h"
#include "daemon/ports/preview_heads.h"
#include "daemon/service/messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/rpc.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/port.pb.h"

namespace sandboxd {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

constexpr std::string_view kPreviewList = "previews";
constexpr std::chrono::minutes kUsualWait{1};
constexpr std::chrono::hours kLongestWait{1};
constexpr milliseconds kFirstPause{5};
constexpr milliseconds kLongestPause{100};

absl::StatusOr<uint16_t> ReadPort(uint32_t port) {
  if (port >= 1 && port <= UINT16_MAX) return port;
  return InvalidField("port", "must be from 1 to 65535, but is ", port);
}

// The caller's end of a ConnectPort call.
class CallerStream final : public ByteStream {
 public:
  CallerStream(v1::ConnectPortRequest first, Source<v1::ConnectPortRequest> requests,
               Sink<v1::ConnectPortResponse> reply)
      : unread_(std::move(*first.mutable_data())),
        finished_(first.finish()),
        requests_(std::move(requests)),
        reply_(std::move(reply)) {}

  Task<absl::StatusOr<std::string>> Read() override {
    constexpr size_t kMaxPieceBytes = size_t{256} << 10U;
    while (unread_.empty() && !finished_) CO_RETURN_IF_ERROR(Take(co_await requests_()));
    if (unread_.size() <= kMaxPieceBytes) co_return std::exchange(unread_, {});
    std::string piece = unread_.substr(0, kMaxPieceBytes);
    unread_.erase(0, kMaxPieceBytes);
    co_return piece;
  }

  Task<absl::Status> Write(std::string bytes) override {
    v1::ConnectPortResponse response;
    response.set_data(std::move(bytes));
    return reply_(std::move(response));
  }

  Task<absl::Status> CloseWrite() override {
    v1::ConnectPortResponse response;
    response.set_finished(true);
    return reply_(std::move(response));
  }

 private:
  absl::Status Take(absl::StatusOr<std::optional<v1::ConnectPortRequest>> next) {
    RETURN_IF_ERROR(next);
    if (!*next) return InvalidField("finish", "was in no request, so the connection was reset");
    v1::ConnectPortRequest& request = **next;
    if (!request.sandbox_id().empty() || request.port() != 0) {
      return InvalidField("sandbox_id and port", "belong in the first request only");
    }
    RETURN_IF_ERROR(CheckData("data", request.data()));
    unread_ = std::move(*request.mutable_data());
    finished_ = request.finish();
    return absl::OkStatus();
  }

  std::string unread_;
  bool finished_;
  Source<v1::ConnectPortRequest> requests_;
  Sink<v1::ConnectPortResponse> reply_;
};

Task<absl::Status> AwaitListener(Ports& ports, uint16_t port, nanoseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (milliseconds pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    CO_ASSIGN_OR_RETURN(const std::vector<uint16_t> listening, co_await ports.Listening());
    if (std::ranges::binary_search(listening, port)) co_return absl::OkStatus();
    const nanoseconds remaining = deadline - std::chrono::steady_clock::now();
    if (remaining <= nanoseconds::zero()) {
      std::string others;
      for (size_t i = 0; i < std::min<size_t>(listening.size(), 8); ++i) {
        absl::StrAppend(&others, i == 0 ? "; there are servers on " : ", ", listening[i]);
      }
      co_return Error(Reason::kPortNotListening, "nothing in the sandbox listens on port ", port,
                      " of 127.0.0.1 or ::1 after ", FormatDuration(timeout), others);
    }
    co_await Sleep(std::min<nanoseconds>(pause, remaining));
  }
}

class PortService {
 public:
  explicit PortService(Ingress& ingress) : ingress_(ingress) {}

  Task<absl::Status> ConnectPort(const Caller& caller, Source<v1::ConnectPortRequest> requests,
                                 Sink<v1::ConnectPortResponse> reply) {
    CO_ASSIGN_OR_RETURN(std::optional<v1::ConnectPortRequest> first, co_await requests());
    if (!first) first.emplace();
    CO_RETURN_IF_ERROR(CheckSandboxId(first->sandbox_id()));
    CO_ASSIGN_OR_RETURN(const uint16_t port, ReadPort(first->port()));
    CO_RETURN_IF_ERROR(CheckData("data", first->data()));
    CO_ASSIGN_OR_RETURN(const std::unique_ptr<PortConnection> server,
                        co_await ingress_.gate.Connect(caller, first->sandbox_id(), port));
    CO_RETURN_IF_ERROR(co_await reply(v1::ConnectPortResponse()));
    CallerStream client(*std::move(first), std::move(requests), std::move(reply));
    const absl::Status status = co_await server->use().UnlessEnded(
        RunBoth(CopyToEnd(client, *server), CopyToEnd(*server, client)));
    co_return absl::IsAborted(status) ? Error(Reason::kSandboxUnreachable, status.message())
                                      : status;
  }

  Task<absl::StatusOr<v1::WaitForPortResponse>> WaitForPort(const Caller& caller,
                                                            v1::WaitForPortRequest request) {
    CO_ASSIGN_OR_RETURN(const uint16_t port, ReadPort(request.port()));
    nanoseconds timeout = kUsualWait;
    if (request.has_timeout()) {
      CO_ASSIGN_OR_RETURN(timeout, ReadDuration("timeout", request.timeout()));
    }
    if (timeout > kLongestWait) co_return InvalidField("timeout", "must be at most 1h");
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Find(caller, request.sandbox_id()));
    CO_RETURN_IF_ERROR(
        co_await use.UnlessEnded(AwaitListener(*use.sandbox().ports(), port, timeout)));
    co_return v1::WaitForPortResponse();
  }

  Task<absl::StatusOr<v1::ExposePortResponse>> ExposePort(const Caller& caller,
                                                          v1::ExposePortRequest request) {
    CO_ASSIGN_OR_RETURN(const uint16_t port, ReadPort(request.port()));
    std::optional<nanoseconds> ttl;
    if (request.has_ttl()) {
      CO_ASSIGN_OR_RETURN(ttl, ReadDuration("ttl", request.ttl()));
      if (*ttl == nanoseconds::zero()) co_return InvalidField("ttl", "must be more than zero");
    }
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Find(caller, request.sandbox_id()));
    // A sandbox that is too old for ports says so now, and not to the first visitor.
    CO_RETURN_IF_ERROR(co_await use.UnlessEnded(use.sandbox().ports()->Listening()));
    CO_RETURN_IF_ERROR(ingress_.server.Open());
    CO_ASSIGN_OR_RETURN(const Previews::Made made,
                        co_await ingress_.previews.Add(caller, use.facts(), port, ttl));
    v1::ExposePortResponse response;
    WritePreview(made.record, *response.mutable_preview());
    response.set_token(made.token);
    response.set_access_url(
        absl::StrCat(response.preview().url(), "?", kPreviewTokenParameter, "=", made.token));
    co_return response;
  }

  Task<absl::StatusOr<v1::ListPortsResponse>> ListPorts(const Caller& caller,
                                                        v1::ListPortsRequest request) {
    CO_ASSIGN_OR_RETURN(uint64_t position,
                        ReadNumberToken("page_token", kPreviewList, request.page_token()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Find(caller, request.sandbox_id(), Activity::kNone));
    v1::ListPortsResponse response;
    if (request.page_token().empty()) {
      CO_ASSIGN_OR_RETURN(const std::vector<uint16_t> listening,
                          co_await use.UnlessEnded(use.sandbox().ports()->Listening()));
      response.mutable_listening_ports()->Assign(listening.begin(), listening.end());
    }
    const uint32_t page_size = PageSize(request.page_size(), 100, 1000);
    for (const auto& preview : ingress_.previews.Of(use.facts().id)) {
      const uint64_t own = preview->record.create_time.time_since_epoch().count();
      if (own <= position || !preview->IsOpen()) continue;
      if (std::cmp_equal(response.previews_size(), page_size)) {
        response.set_next_page_token(MakeToken(kPreviewList, absl::StrCat(position)));
        break;
      }
      WritePreview(preview->record, *response.add_previews());
      position = own;
    }
    co_return response;
  }

  Task<absl::StatusOr<v1::ClosePortResponse>> ClosePort(const Caller& caller,
                                                        v1::ClosePortRequest request) {
    if (request.has_port()) {
      CO_RETURN_IF_ERROR(ReadPort(request.port()));
    } else if (!request.preview_id().starts_with(kPreviewIdPrefix)) {
      co_return InvalidField("port", "or a preview_id, which starts with ", kPreviewIdPrefix,
                             ", must be set");
    }
    CO_ASSIGN_OR_RETURN(const SandboxUse use, Find(caller, request.sandbox_id(), Activity::kNone));
    Previews::Selection chosen = ingress_.previews.Of(use.facts().id);
    std::erase_if(chosen, [&](const auto& preview) {
      return preview->record.port != request.port() && preview->record.id != request.preview_id();
    });
    v1::ClosePortResponse response;
    for (const auto& preview : chosen) response.add_preview_ids(preview->record.id);
    CO_RETURN_IF_ERROR(co_await ingress_.previews.Close(caller, std::move(chosen)));
    co_return response;
  }

 private:
  absl::StatusOr<SandboxUse> Find(const Caller& caller, std::string_view which,
                                  Activity activity = Activity::kThroughout) {
    RETURN_IF_ERROR(CheckSandboxId(which));
    return ingress_.gate.Use(caller, which, activity);
  }

  void WritePreview(const PreviewRecord& record, v1::Preview& message) const {
    message.set_id(record.id);
    message.set_sandbox_id(record.sandbox_id);
    message.set_port(record.port);
    message.set_url(ingress_.server.UrlOf(record.id));
    message.set_creator(record.creator);
    WriteTime(record.create_time, *message.mutable_create_time());
    if (record.expire_time) WriteTime(*record.expire_time, *message.mutable_expire_time());
  }

  Ingress& ingress_;
};

}  // namespace

void AddPortService(Routes& routes, Ingress& ingress) {
  auto& service = routes.Own<PortService>(ingress);
  routes.Add(service, &PortService::ConnectPort, Access::kSandboxUser);
  routes.Add(service, &PortService::WaitForPort, Access::kSandboxUser);
  // A preview would outlast the limited token that made it.
  routes.Add(service, &PortService::ExposePort, Access::kUser);
  routes.Add(service, &PortService::ListPorts, Access::kSandboxUser);
  routes.Add(service, &PortService::ClosePort, Access::kSandboxUser);
}

}  // namespace sandboxd
