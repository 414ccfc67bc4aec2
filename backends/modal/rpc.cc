#include "backends/modal/rpc.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backends/http/route.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"
#include "daemon/telemetry/span.h"
#include "grpcpp/channel.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace sandboxd::modal {
namespace {

constexpr int kMaxMessageBytes = 16 << 20;
constexpr size_t kMaxComplaintBytes = 1024;

// gRPC's threads only post to the loop, where all its state changes. It keeps itself alive until
// gRPC is done with it.
struct Reactor final : grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
  void Release() {
    if (std::exchange(held, false)) RemoveHold();
  }

  void OnReadDone(bool ok) override {
    EventLoop::Post([this, ok] {
      reading = false;
      if (std::vector<grpc::Slice> slices; ok && incoming.Dump(&slices).ok()) {
        received.emplace();
        for (const grpc::Slice& slice : slices) received->append(slice.begin(), slice.end());
      } else {
        Release();
      }
      changed.NotifyAll();
    });
  }

  void OnWriteDone(bool ok) override {
    EventLoop::Post([this, ok] {
      writing = false;
      broken = !ok;
      outgoing.Clear();
      changed.NotifyAll();
    });
  }

  void OnDone(const grpc::Status& last) override {
    EventLoop::Post([this, last] {
      const std::shared_ptr<Reactor> alive = std::move(self);
      status = last;
      changed.NotifyAll();
    });
  }

  std::shared_ptr<Reactor> self;
  grpc::ClientContext context;
  grpc::ByteBuffer outgoing;
  grpc::ByteBuffer incoming;
  bool held = true;
  bool reading = false;
  bool writing = false;
  bool broken = false;
  std::optional<std::string> received;
  std::optional<grpc::Status> status;
  Condition changed;
};

class RunningRpc final : public Rpc {
 public:
  RunningRpc(std::shared_ptr<grpc::Channel> channel, RpcHead head) : head_(std::move(head)) {
    grpc::ClientContext& context = call_->context;
    for (const auto& [name, value] : head_.metadata) context.AddMetadata(name, value);
    for (const auto& [name, value] : head_.credentials) {
      context.AddMetadata(name, std::string(SecretAccess::Reveal(value)));
    }
    if (head_.timeout) context.set_deadline(std::chrono::system_clock::now() + *head_.timeout);
    call_->self = call_;
    grpc::GenericStubCallback(std::move(channel))
        .PrepareBidiStreamingCall(&context, head_.path, {}, call_.get());
    // Lets the loop start reads and writes, until Release.
    call_->AddHold();
    call_->StartCall();
  }

  ~RunningRpc() override {
    if (!call_->status) call_->context.TryCancel();
    call_->Release();
  }

  Task<bool> Send(std::string message, bool is_last) override {
    while (call_->writing) co_await call_->changed.Wait();
    if (!call_->held || call_->broken) co_return false;
    const grpc::Slice slice(message);
    call_->outgoing = grpc::ByteBuffer(&slice, 1);
    call_->writing = true;
    grpc::WriteOptions options;
    if (is_last) options.set_last_message();
    call_->StartWrite(&call_->outgoing, options);
    while (call_->writing) co_await call_->changed.Wait();
    co_return !call_->broken;
  }

  Task<std::optional<std::string>> Receive() override {
    if (!call_->reading && !call_->received && call_->held) {
      call_->reading = true;
      call_->StartRead(&call_->incoming);
    }
    while (call_->reading) co_await call_->changed.Wait();
    co_return std::exchange(call_->received, std::nullopt);
  }

  Task<RpcEnd> Finish() override {
    while (!call_->status) co_await call_->changed.Wait();
    RpcEnd end = EndOf(*call_->status);
    span_.EndGrpc(end.status);
    co_return end;
  }

 private:
  RpcEnd EndOf(const grpc::Status& status) const {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    std::string message = status.error_message();
    for (const http::SecretHeader& credential : head_.credentials) {
      const std::string_view value = SecretAccess::Reveal(credential.value);
      absl::StrReplaceAll({{absl::StripPrefix(value, "Bearer "), "[hidden]"}}, &message);
    }
    if (message.empty()) message = absl::StatusCodeToString(code);
    return {{code, Printable(message.substr(0, kMaxComplaintBytes))}, status.error_details()};
  }

  const RpcHead head_;
  TraceSpan span_{SpanKind::kClient, absl::StripPrefix(head_.path, "/")};
  const std::shared_ptr<Reactor> call_ = std::make_shared<Reactor>();
};

// gRPC ends the process at any other.
absl::Status CheckMetadata(std::string_view name, std::string_view value) {
  if (std::ranges::all_of(value, absl::ascii_isprint)) return absl::OkStatus();
  return Error(Reason::kBackendFailed, name, " has a character that gRPC does not allow");
}

}  // namespace

absl::StatusOr<RpcServer> RpcServer::At(const http::Endpoint& endpoint) {
  ASSIGN_OR_RETURN(const http::Route route, http::Route::To(endpoint));
  if (!route.prefix.empty()) {
    return Error(Reason::kInvalidArgument, "the URL of a gRPC server has no path");
  }
  // gRPC would pass over any other, and connect directly.
  if (!endpoint.proxy.empty() && !endpoint.proxy.starts_with("http://")) {
    return Error(Reason::kInvalidArgument, "gRPC takes only a proxy whose URL starts with http://");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A fixed window bounds what the server can have the daemon hold for each call.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
  // The limit on a message's size would hold only once it had been unpacked.
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Else it would take a proxy from the daemon's environment.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, endpoint.proxy.empty() ? 0 : 1);
  if (!endpoint.proxy.empty()) arguments.SetString(GRPC_ARG_HTTP_PROXY, endpoint.proxy);
  const bool has_port = absl::StrContains(route.authority, ':') && !route.authority.ends_with(']');
  const std::string target =
      absl::StrCat("dns:///", route.authority, has_port || route.uses_tls ? "" : ":80");
  return RpcServer(grpc::CreateCustomChannel(
      target,
      route.uses_tls ? grpc::SslCredentials({.pem_root_certs = route.endpoint.roots})
                     : grpc::InsecureChannelCredentials(),
      arguments));
}

absl::StatusOr<std::unique_ptr<Rpc>> RpcServer::Start(RpcHead head) const {
  for (const auto& [name, value] : head.metadata) RETURN_IF_ERROR(CheckMetadata(name, value));
  for (const auto& [name, value] : head.credentials) {
    RETURN_IF_ERROR(CheckMetadata(name, SecretAccess::Reveal(value)));
  }
  return std::make_unique<RunningRpc>(channel_, std::move(head));
}

}  // namespace sandboxd::modal
