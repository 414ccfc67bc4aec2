#include "clients/cpp/transport.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cpp/address.h"
#include "clients/cpp/channel_settings.h"
#include "clients/cpp/connection_error.h"
#include "clients/cpp/errors.h"
#include "clients/cpp/tls_files.h"
#include "clients/cpp/variable.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/support/sync_stream.h"

namespace sandboxd::client {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using Stub = grpc::TemplatedGenericStub<Message, Message>;

std::string MethodOf(const Message& request) {
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  return absl::StrCat("/", type.file()->service(0)->full_name(), "/",
                      absl::StripSuffix(type.name(), "Request"));
}

// The daemon could not parse a request with such a string, and so could not say what is wrong.
absl::Status CheckUtf8(const Message& message) {  // NOLINT(misc-no-recursion)
  const google::protobuf::Reflection& values = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  values.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? values.FieldSize(message, field) : 1); ++i) {
      if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
        RETURN_IF_ERROR(CheckUtf8(repeated ? values.GetRepeatedMessage(message, field, i)
                                           : values.GetMessage(message, field)));
      } else if (field->type() == FieldDescriptor::TYPE_STRING) {
        const std::string text = repeated ? values.GetRepeatedString(message, field, i)
                                          : values.GetString(message, field);
        if (IsUtf8(text)) continue;
        const std::string shown = field->options().debug_redact() ? "" : " " + Quoted(text);
        return WithReason(
            absl::InvalidArgumentError(absl::StrCat(field->name(), shown, " is not UTF-8")),
            "INVALID_ARGUMENT");
      }
    }
  }
  return absl::OkStatus();
}

// What every call to one daemon has in common.
struct Peer {
  std::string address;
  std::string token;
};

// The trace that the process was started in, as OpenTelemetry passes it on. The daemon checks its
// form; gRPC would end the process at a character that no header may have.
const std::string& InheritedTraceParent() {
  static const std::string* const header = [] {
    const std::string text(absl::StripAsciiWhitespace(Variable("TRACEPARENT")));
    return new std::string(
        text.size() <= 512 && std::ranges::all_of(text, absl::ascii_isgraph) ? text : "");
  }();
  return *header;
}

// What gRPC needs for one call, with one operation pending at a time.
class CallState {
 public:
  CallState(const Peer& peer, std::stop_token stop)
      : address_(peer.address),
        stop_(std::move(stop)),
        cancel_(stop_, [this] { context_.TryCancel(); }) {
    if (!peer.token.empty()) context_.AddMetadata("authorization", "Bearer " + peer.token);
    if (const std::string& trace = InheritedTraceParent(); !trace.empty()) {
      context_.AddMetadata("traceparent", trace);
    }
  }

  ~CallState() {
    queue_.Shutdown();
    Await();
  }

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Returns whether the pending operation succeeded.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  absl::Status Translate(const grpc::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    if (stop_.stop_requested()) return absl::CancelledError("cancelled");
    const absl::Status plain(static_cast<absl::StatusCode>(status.error_code()),
                             status.error_message());
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (const auto reason = trailers.find("sandboxd-reason"); reason != trailers.end()) {
      return WithReason(plain, {reason->second.data(), reason->second.size()});
    }
    // A server that stops cancels its calls.
    if (absl::IsUnavailable(plain) || absl::IsCancelled(plain)) {
      return ConnectionError(address_, plain.message());
    }
    return {plain.code(),
            absl::StrCat("the call to ", address_, " failed with ", plain.ToString())};
  }

 private:
  const std::string address_;
  const std::stop_token stop_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  const std::stop_callback<std::function<void()>> cancel_;
};

class GrpcStream final : public Stream {
 public:
  GrpcStream(Stub& stub, const std::string& method, const Peer& peer, std::stop_token stop)
      : state_(peer, std::move(stop)) {
    // The headers leave with the first request, so starting leaves nothing to await.
    state_.context()->set_initial_metadata_corked(true);
    call_ = stub.PrepareCall(state_.context(), method, state_.queue());
    call_->StartCall(this);
  }

  ~GrpcStream() override {
    if (!end_) state_.context()->TryCancel();
    Finish().IgnoreError();
  }

  absl::Status Send(const Message& request, bool last) override {
    if (!end_) {
      grpc::WriteOptions options;
      if (last) options.set_last_message();
      call_->Write(request, options, this);
      if (state_.Await()) return absl::OkStatus();
    }
    RETURN_IF_ERROR(Finish());
    return absl::InternalError("the daemon ended a call before it had the whole request");
  }

  absl::StatusOr<bool> Receive(Message& response) override {
    if (!end_) {
      call_->Read(&response, this);
      if (state_.Await()) return true;
    }
    RETURN_IF_ERROR(Finish());
    return false;
  }

 private:
  absl::Status Finish() {
    if (!end_) {
      grpc::Status status;
      call_->Finish(&status, this);
      state_.Await();
      end_ = state_.Translate(status);
    }
    return *end_;
  }

  CallState state_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> call_;
  std::optional<absl::Status> end_;
};

// gRPC's blocking stream waits for each direction by itself, which one completion queue cannot.
class GrpcDuplexStream final : public DuplexStream {
 public:
  GrpcDuplexStream(grpc::Channel& channel, std::string method, const Peer& peer,
                   std::stop_token stop)
      : method_(std::move(method)),
        state_(peer, std::move(stop)),
        call_(grpc::internal::ClientReaderWriterFactory<Message, Message>::Create(
            &channel, {method_.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING},
            state_.context())) {}

  ~GrpcDuplexStream() override {
    if (end_) return;
    state_.context()->TryCancel();
    call_->Finish();
  }

  bool Send(const Message& request) override {
    const absl::MutexLock lock(sending_);
    return !end_ && call_->Write(request);
  }

  absl::StatusOr<bool> Receive(Message& response) override {
    if (!end_) {
      if (call_->Read(&response)) return true;
      const absl::MutexLock lock(sending_);
      end_ = state_.Translate(call_->Finish());
    }
    RETURN_IF_ERROR(*end_);
    return false;
  }

 private:
  const std::string method_;
  CallState state_;
  const std::unique_ptr<grpc::ClientReaderWriter<Message, Message>> call_;
  absl::Mutex sending_;
  std::optional<absl::Status> end_;  // Only the receiver sets it, with `sending_` held.
};

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Peer peer, std::shared_ptr<grpc::Channel> channel)
      : peer_(std::move(peer)), channel_(std::move(channel)), stub_(channel_) {}

  absl::Status Call(const Message& request, Message& response, absl::Duration timeout,
                    std::stop_token stop) override {
    RETURN_IF_ERROR(CheckUtf8(request));
    const std::string method = MethodOf(request);
    CallState state(peer_, std::move(stop));
    state.context()->set_deadline(absl::ToChronoTime(absl::Now() + timeout));
    const auto call = stub_.PrepareUnaryCall(state.context(), method, request, state.queue());
    grpc::Status status;
    call->StartCall();
    call->Finish(&response, &status, &state);
    state.Await();
    return state.Translate(status);
  }

  absl::StatusOr<std::unique_ptr<Stream>> Open(const Message& request, bool last,
                                               std::stop_token stop) override {
    RETURN_IF_ERROR(CheckUtf8(request));
    auto stream = std::make_unique<GrpcStream>(stub_, MethodOf(request), peer_, std::move(stop));
    RETURN_IF_ERROR(stream->Send(request, last));
    return stream;
  }

  absl::StatusOr<std::unique_ptr<DuplexStream>> OpenDuplex(const Message& request,
                                                           std::stop_token stop) override {
    RETURN_IF_ERROR(CheckUtf8(request));
    auto stream =
        std::make_unique<GrpcDuplexStream>(*channel_, MethodOf(request), peer_, std::move(stop));
    stream->Send(request);
    return stream;
  }

  absl::Status CheckConnected() override {
    const auto deadline = std::chrono::system_clock::now() + std::chrono::milliseconds(250);
    if (channel_->WaitForConnected(deadline)) return absl::OkStatus();
    return ConnectionError(peer_.address, "not connected");
  }

 private:
  const Peer peer_;
  const std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
};

absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel(const Endpoint& endpoint,
                                                           const Credentials& credentials) {
  if (!endpoint.socket_path.empty()) {
    return grpc::CreateCustomChannel(GrpcTarget(endpoint.socket_path),
                                     grpc::InsecureChannelCredentials(), ChannelSettings());
  }
  ASSIGN_OR_RETURN(TlsFiles files, ReadTlsFiles(credentials));
  const grpc::SslCredentialsOptions tls = {.pem_root_certs = std::move(files.roots),
                                           .pem_private_key = std::move(files.key),
                                           .pem_cert_chain = std::move(files.certificate)};
  return grpc::CreateCustomChannel("dns:///" + endpoint.host_and_port, grpc::SslCredentials(tls),
                                   ChannelSettings(/*unix_socket=*/false));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::For(const Endpoint& endpoint,
                                                          const Credentials& credentials) {
  ASSIGN_OR_RETURN(std::string token, ReadToken(credentials));
  ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> channel, MakeChannel(endpoint, credentials));
  return std::make_unique<GrpcTransport>(Peer{endpoint.Describe(), std::move(token)},
                                         std::move(channel));
}

}  // namespace sandboxd::client
