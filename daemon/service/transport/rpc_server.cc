#include "daemon/service/transport/rpc_server.h"

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <iterator>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/async/worker_pool.h"
#include "base/status_macros.h"
#include "daemon/auth/callers.h"
#include "daemon/config/policy.h"
#include "daemon/service/transport/accept.h"
#include "daemon/service/transport/connection_table.h"
#include "daemon/service/transport/grpc_front.h"
#include "daemon/service/transport/local_fronts.h"
#include "daemon/service/transport/open_calls.h"
#include "daemon/service/transport/peers.h"
#include "daemon/service/transport/tls_files.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

using Fronts = std::vector<std::unique_ptr<GrpcFront>>;

constexpr std::chrono::seconds kWaitForLastReplies{2};
constexpr std::chrono::milliseconds kWaitForReloadReply{500};
constexpr std::chrono::seconds kIdleFrontPeriod{30};
constexpr std::chrono::seconds kComplaintPeriod{10};
constexpr std::chrono::seconds kTlsReviewPeriod{5};
constexpr size_t kMaxFormerTlsFronts = 8;

// gRPC can swap a server's certificates only by reading files that nobody has checked. So each set
// has a server of its own, which lasts as long as its connections.
struct TlsFront {
  TlsMaterial material;
  std::unique_ptr<GrpcFront> front;
  ConnectionTable connections{{.total = SIZE_MAX, .per_peer = SIZE_MAX}};
};

Task<> ShutDown(Fronts fronts) {
  if (fronts.empty()) co_return;
  WorkerPool worker(1);
  co_await worker.Run([&fronts] {
    for (const std::unique_ptr<GrpcFront>& front : fronts) front->Shutdown();
    return true;
  });
}

// The call that asked for the reload may have come through one of them.
Task<> ShutDownAfterReload(Fronts fronts) {
  co_await Sleep(kWaitForReloadReply);
  co_await ShutDown(std::move(fronts));
}

// Whether a handshake that `before` accepted might now fail for its client's certificate.
bool TrustsFewerClients(const TlsMaterial& before, const TlsMaterial& now) {
  return !absl::StrContains(now.client_ca, before.client_ca) ||
         (now.require_client_certificate && !before.require_client_certificate);
}

class Server : public RpcServer {
 public:
  Server(const Routes& routes, Listeners listeners, Callers& callers, const Limits& limits)
      : routes_(routes),
        calls_(callers, limits.calls, limits.unread_bytes),
        listeners_(std::move(listeners)),
        local_fronts_(routes, calls_, callers.authenticator(), listeners_.limits),
        tcp_connections_(listeners_.limits) {}

  absl::Status Serve() {
    if (listeners_.tls) {
      ASSIGN_OR_RETURN(auto begin, PrepareTls(*listeners_.tls));
      begin();
      serving_.Spawn(FollowTlsFiles());
    }
    if (!listeners_.local.empty()) RETURN_IF_ERROR(local_fronts_.Prepare());
    for (const auto& listener : listeners_.local) serving_.Spawn(AcceptLocal(listener.get()));
    for (const TcpListener& listener : listeners_.tcp) {
      serving_.Spawn(AcceptTcp(listener.socket.get()));
    }
    serving_.Spawn(RetireIdleFronts());
    return absl::OkStatus();
  }

  absl::StatusOr<absl::AnyInvocable<void()>> Prepare(const AuthSettings& settings) override {
    if (Listeners::ServesOtherUsers(settings) && !listeners_.serves_other_users) {
      return absl::FailedPreconditionError(
          "callers needs a restart: it now names another user or a group, and the socket is open "
          "only to the daemon's own user");
    }
    if (!listeners_.tls || !settings.tls) return [] {};
    return PrepareTls(*settings.tls);
  }

  Task<> Stop() override {
    serving_.Cancel();
    listeners_ = {};
    Fronts fronts = TakeTlsFronts(local_fronts_.TakeAll());
    for (const std::unique_ptr<GrpcFront>& front : fronts) front->ReportStopping();
    calls_.Close();
    co_await WithTimeout(kWaitForLastReplies, calls_.UntilNone());
    co_await ShutDown(std::move(fronts));
    co_await retiring_.Join();
    co_await calls_.UntilNone();
  }

 private:
  absl::StatusOr<absl::AnyInvocable<void()>> PrepareTls(const TlsSettings& settings) {
    TlsFront next;
    ASSIGN_OR_RETURN(next.material, ReadTlsFiles(settings));
    if (tls_fronts_.empty() || tls_fronts_.back().material != next.material) {
      ASSIGN_OR_RETURN(next.front, GrpcFront::Start(routes_, calls_, {.tls = next.material}));
    }
    return [this, settings, next = std::move(next)]() mutable {
      listeners_.tls = settings;
      if (!next.front) return;
      if (!tls_fronts_.empty() && TrustsFewerClients(tls_fronts_.back().material, next.material)) {
        retiring_.Spawn(ShutDownAfterReload(TakeTlsFronts({})));
      }
      tls_fronts_.push_back(std::move(next));
    };
  }

  // Adds them all to `fronts`.
  Fronts TakeTlsFronts(Fronts fronts) {
    for (TlsFront& tls : tls_fronts_) fronts.push_back(std::move(tls.front));
    tls_fronts_.clear();
    return fronts;
  }

  Task<> FollowTlsFiles() {
    TlsMaterial seen = tls_fronts_.back().material;
    while (true) {
      co_await Sleep(kTlsReviewPeriod);
      const TlsSettings settings = listeners_.tls.value_or(TlsSettings());
      const TlsMaterial before = std::exchange(seen, PeekAtTlsFiles(settings));
      if (seen == tls_fronts_.back().material) continue;
      if (auto begin = PrepareTls(settings); begin.ok()) {
        (*begin)();
        Log(LogLevel::kInfo, "the TLS files were read anew");
      } else if (seen != before) {
        Log(LogLevel::kError, "the TLS files have changed but are unusable, so the old ones stay",
            {{"error", begin.status().message()}});
      }
    }
  }

  void TakeFormerTlsFronts(Fronts& idle) {
    for (auto tls = tls_fronts_.begin(); std::distance(tls, tls_fronts_.end()) > 1;) {
      tls->connections.ForgetClosed();
      if (tls->connections.CountOf("") > 0 && tls_fronts_.size() <= kMaxFormerTlsFronts + 1) {
        ++tls;
        continue;
      }
      idle.push_back(std::move(tls->front));
      tls = tls_fronts_.erase(tls);
    }
  }

  Task<> AcceptLocal(UnixListener* listener) {
    while (true) {
      UniqueFd connection = co_await listener->Accept();
      // The default holds less than one message of a stream, and unlike TCP's it never grows.
      const int buffer_bytes = 1 << 20;
      setsockopt(connection.get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
      Report(local_fronts_.Adopt(std::move(connection)));
    }
  }

  Task<> AcceptTcp(Pollable* socket) {
    while (true) {
      UniqueFd connection = co_await AcceptFrom(*socket);
      Report(AdoptTcp(std::move(connection)));
    }
  }

  absl::Status AdoptTcp(UniqueFd connection) {
    const std::optional<std::string> peer = NetworkPeerOf(connection.get());
    if (!peer) return absl::OkStatus();
    const absl::Status room = tcp_connections_.Add(connection.get(), *peer);
    if (!room.ok()) return {room.code(), absl::StrCat(*peer, ": ", room.message())};
    TlsFront& tls = tls_fronts_.back();
    RETURN_IF_ERROR(tls.connections.Add(connection.get(), ""));
    return tls.front->Adopt(std::move(connection));
  }

  // Anyone can cause these, so not each is logged.
  void Report(const absl::Status& status) {
    if (status.ok()) return;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_complaint_) return;
    next_complaint_ = now + kComplaintPeriod;
    Log(LogLevel::kWarning, "connection refused", {{"error", status.message()}});
  }

  Task<> RetireIdleFronts() {
    while (true) {
      co_await Sleep(kIdleFrontPeriod);
      Fronts idle = local_fronts_.TakeIdle();
      TakeFormerTlsFronts(idle);
      retiring_.Spawn(ShutDown(std::move(idle)));
      co_await retiring_.Join();
    }
  }

  const Routes& routes_;
  OpenCalls calls_;
  Listeners listeners_;
  LocalFronts local_fronts_;
  std::list<TlsFront> tls_fronts_;  // The last takes new connections.
  ConnectionTable tcp_connections_;
  std::chrono::steady_clock::time_point next_complaint_;
  TaskGroup retiring_;  // Never cancelled: its threads wait for the loop.
  TaskGroup serving_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Routes& routes,
                                                            Listeners listeners, Callers& callers,
                                                            const Limits& limits) {
  auto server = std::make_unique<Server>(routes, std::move(listeners), callers, limits);
  RETURN_IF_ERROR(server->Serve());
  return server;
}

}  // namespace sandboxd
