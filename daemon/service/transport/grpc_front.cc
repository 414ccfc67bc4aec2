#include "daemon/service/transport/grpc_front.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/str_cat.h"
#include "daemon/service/rpc.h"
#include "daemon/service/transport/rpc_reactors.h"
#include "daemon/telemetry/log.h"
#include "google/protobuf/descriptor.h"

namespace sandboxd {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;

constexpr int kPingIntervalMs = 30'000;
constexpr int kPingTimeoutMs = 60'000;
// Only reflection takes a thread for each call.
constexpr int kMaxBlockingThreads = 32;
constexpr int kHandshakeTimeoutMs = 10'000;
constexpr int kIdleConnectionMs = 300'000;
// gRPC has read a call's request by the time that the caller can be refused.
constexpr size_t kMaxStrangersBytes = size_t{1} << 30U;

// gRPC and Protocol Buffers log through Abseil, which would write straight to stderr.
class LibraryLogSink : public absl::LogSink {
 public:
  static void Install() { [[maybe_unused]] static const auto* const sink = new LibraryLogSink; }

  void Send(const absl::LogEntry& entry) override {
    const bool routine = entry.log_severity() == absl::LogSeverity::kInfo;
    Log(routine ? LogLevel::kDebug : LogLevel::kWarning, "message from a library",
        {{"source", entry.source_basename()}, {"text", entry.text_message()}});
  }

 private:
  LibraryLogSink() {
    absl::InitializeLog();
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
    absl::AddLogSink(this);
  }
};

Credentials CredentialsOf(const CallbackServerContext& context, const FrontOptions& options) {
  Credentials credentials = {.local = options.local};
  const auto [first, end] = context.client_metadata().equal_range("authorization");
  for (auto value = first; value != end; ++value) {
    credentials.authorization.emplace_back(value->second.data(), value->second.size());
  }
  if (!options.tls) return credentials;
  credentials.address = context.peer();
  if (first != end) return credentials;
  const std::shared_ptr<const grpc::AuthContext> verified = context.auth_context();
  for (const char* const property : {GRPC_X509_SAN_PROPERTY_NAME, GRPC_X509_CN_PROPERTY_NAME}) {
    for (const grpc::string_ref& name : verified->FindPropertyValues(property)) {
      credentials.certificate_names.emplace_back(name.data(), name.size());
    }
  }
  return credentials;
}

// Registers methods the way gRPC's generated code does for raw callbacks, but from descriptors. So
// no service needs gRPC's headers, and a request that cannot be parsed gets a proper error.
class RoutedService : public grpc::Service {
 public:
  void Add(const RpcRoute& route, OpenCalls& calls, const FrontOptions& options) {
    using Method = grpc::internal::RpcMethod;
    if (route.method->client_streaming() && route.method->server_streaming()) {
      Register(route, Method::BIDI_STREAMING,
               new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                   [&](CallbackServerContext* context) {
                     return (new BothStreamsReactor(route, calls, CredentialsOf(*context, options),
                                                    context))
                         ->Begin(nullptr);
                   }));
    } else if (route.method->client_streaming()) {
      Register(route, Method::CLIENT_STREAMING,
               new grpc::internal::CallbackClientStreamingHandler<ByteBuffer, ByteBuffer>(
                   [&](CallbackServerContext* context, ByteBuffer* response) {
                     return (new ClientStreamReactor(route, calls, CredentialsOf(*context, options),
                                                     context, response))
                         ->Begin(nullptr);
                   }));
    } else if (route.method->server_streaming()) {
      Register(route, Method::SERVER_STREAMING,
               new grpc::internal::CallbackServerStreamingHandler<ByteBuffer, ByteBuffer>(
                   [&](CallbackServerContext* context, const ByteBuffer* request) {
                     return (new ServerStreamReactor(route, calls, CredentialsOf(*context, options),
                                                     context))
                         ->Begin(request);
                   }));
    } else {
      Register(
          route, Method::NORMAL_RPC,
          new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
              [&](CallbackServerContext* context, const ByteBuffer* request, ByteBuffer* response) {
                return (new UnaryReactor(route, calls, CredentialsOf(*context, options), context,
                                         response))
                    ->Begin(request);
              }));
    }
  }

 private:
  void Register(const RpcRoute& route, grpc::internal::RpcMethod::RpcType type,
                grpc::internal::MethodHandler* handler) {
    paths_.push_back(
        absl::StrCat("/", route.method->service()->full_name(), "/", route.method->name()));
    AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(), type, nullptr));
    MarkMethodRawCallback(static_cast<int>(paths_.size()) - 1, handler);
  }

  std::deque<std::string> paths_;  // gRPC keeps pointers to them.
};

void Configure(grpc::ServerBuilder& builder, const FrontOptions& options) {
  // Quiet connections are pinged, so that nothing on the way drops them, and clients may ping as
  // often as they like.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);

  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMaxBlockingThreads);
  if (options.admits_strangers) {
    quota.Resize(kMaxStrangersBytes);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs);
  }
  builder.SetResourceQuota(quota);
  builder.SetSyncServerOption(grpc::ServerBuilder::NUM_CQS, 1);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 1);
}

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const TlsMaterial& tls) {
  const std::vector<grpc::experimental::IdentityKeyCertPair> identity = {
      {.private_key = tls.key, .certificate_chain = tls.certificate}};
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::StaticDataCertificateProvider>(tls.client_ca, identity));
  options.set_min_tls_version(TLS1_2);
  options.watch_identity_key_cert_pairs();
  if (!tls.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(tls.require_client_certificate
                                      ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                      : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

class Front : public GrpcFront {
 public:
  explicit Front(FrontOptions options) : options_(std::move(options)) {}

  absl::Status Serve(const Routes& routes, OpenCalls& calls) {
    for (const RpcRoute& route : routes.all()) {
      services_[std::string(route.method->service()->full_name())].Add(route, calls, options_);
    }
    grpc::ServerBuilder builder;
    Configure(builder, options_);
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    // gRPC's own listener would take the socket of a live daemon, and leave its mode to the umask.
    builder.experimental().AddPassiveListener(
        options_.tls ? TlsCredentials(*options_.tls) : grpc::InsecureServerCredentials(),
        connections_);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::InternalError("gRPC did not start; the log says why");
    for (const auto& [name, service] : services_) {
      server_->GetHealthCheckService()->SetServingStatus(name, true);
    }
    return absl::OkStatus();
  }

  absl::Status Adopt(UniqueFd connection) override {
    RETURN_IF_ERROR(connections_->AcceptConnectedFd(connection.get()));
    static_cast<void>(connection.Release());
    return absl::OkStatus();
  }

  void ReportStopping() override { server_->GetHealthCheckService()->Shutdown(); }

  void Shutdown() override { server_->Shutdown(std::chrono::system_clock::now()); }

 private:
  const FrontOptions options_;
  std::map<std::string, RoutedService> services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::PassiveListener> connections_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcFront>> GrpcFront::Start(const Routes& routes, OpenCalls& calls,
                                                            FrontOptions options) {
  LibraryLogSink::Install();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto front = std::make_unique<Front>(std::move(options));
  RETURN_IF_ERROR(front->Serve(routes, calls));
  return front;
}

}  // namespace sandboxd
