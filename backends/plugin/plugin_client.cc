#include "backends/plugin/plugin_client.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/telemetry/span.h"
#include "grpcpp/channel.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace sandboxd {
namespace {

using google::protobuf::MessageLite;
using plugin::v1::DialRequest;
using plugin::v1::DialResponse;

constexpr int kMaxReplyBytes = 2 << 20;
constexpr size_t kMaxPieceBytes = 256 << 10;

std::string PathOfMethod(std::string_view method) {
  return absl::StrCat("/sandboxd.plugin.v1.PluginService/", method);
}

absl::Status Overdue(std::string_view method, std::chrono::nanoseconds timeout) {
  return absl::DeadlineExceededError(
      absl::StrCat("it did not answer ", method, " within ", FormatDuration(timeout)));
}

absl::Status FromGrpc(const grpc::Status& status) {
  auto code = static_cast<absl::StatusCode>(status.error_code());
  // gRPC refuses an oversized message with the code by which a plug-in says that it is full.
  if (code == absl::StatusCode::kResourceExhausted &&
      absl::StrContains(status.error_message(), "larger than max")) {
    code = absl::StatusCode::kInternal;
  }
  const std::string& message = status.error_message();
  return {code, message.empty() ? absl::StatusCodeToString(code) : PluginText(message)};
}

// One Dial. gRPC's threads only post to the loop, where all its state changes. It keeps itself
// alive until gRPC is done with it.
class DialCall final : public grpc::ClientBidiReactor<DialRequest, DialResponse> {
 public:
  static std::shared_ptr<DialCall> Start(std::shared_ptr<grpc::Channel> channel) {
    auto call = std::make_shared<DialCall>();
    call->self_ = call;
    grpc::TemplatedGenericStubCallback<DialRequest, DialResponse>(std::move(channel))
        .PrepareBidiStreamingCall(&call->context_, PathOfMethod("Dial"), {}, call.get());
    // Lets the loop start reads and writes, until Release.
    call->AddHold();
    call->StartCall();
    return call;
  }

  // Empty once the stream has ended.
  Task<std::optional<std::string>> Receive() {
    if (!reading_ && !received_ && held_) {
      reading_ = true;
      StartRead(&response_);
    }
    while (reading_) co_await changed_.Wait();
    co_return std::exchange(received_, std::nullopt);
  }

  Task<bool> Send(DialRequest request) {
    while (writing_) co_await changed_.Wait();
    if (!held_) co_return false;
    request_ = std::move(request);
    writing_ = true;
    StartWrite(&request_);
    while (writing_) co_await changed_.Wait();
    co_return written_;
  }

  // Call it once Receive has come back empty.
  Task<absl::Status> Finish() {
    while (!status_) co_await changed_.Wait();
    co_return *status_;
  }

  void Cancel() {
    if (!status_) context_.TryCancel();
    Release();
  }

 private:
  void Release() {
    if (std::exchange(held_, false)) RemoveHold();
  }

  void OnReadDone(bool ok) override {
    EventLoop::Post([this, ok] {
      reading_ = false;
      if (ok) {
        received_ = std::move(*response_.mutable_data());
      } else {
        Release();
      }
      changed_.NotifyAll();
    });
  }

  void OnWriteDone(bool ok) override {
    EventLoop::Post([this, ok] {
      writing_ = false;
      written_ = ok;
      request_ = {};
      changed_.NotifyAll();
    });
  }

  void OnDone(const grpc::Status& status) override {
    EventLoop::Post([this, status] {
      const std::shared_ptr<DialCall> self = std::move(self_);
      status_ = FromGrpc(status);
      changed_.NotifyAll();
    });
  }

  std::shared_ptr<DialCall> self_;
  grpc::ClientContext context_;
  DialRequest request_;
  DialResponse response_;
  bool held_ = true;
  bool reading_ = false;
  bool writing_ = false;
  bool written_ = false;
  std::optional<std::string> received_;
  std::optional<absl::Status> status_;
  Condition changed_;
};

class DialChannel final : public Channel {
 public:
  DialChannel(std::shared_ptr<grpc::Channel> channel, std::chrono::nanoseconds timeout)
      : call_(DialCall::Start(std::move(channel))), timeout_(timeout) {}
  ~DialChannel() override { call_->Cancel(); }

  Task<absl::Status> Open(plugin::v1::Box box) {
    DialRequest first;
    *first.mutable_box() = std::move(box);
    co_await call_->Send(std::move(first));  // If it fails, the status says why.
    const std::optional<std::string> greeting = co_await call_->Receive();
    if (greeting == "") co_return absl::OkStatus();
    if (!greeting) CO_RETURN_IF_ERROR(co_await call_->Finish());
    co_return absl::InternalError("it did not begin Dial with an empty response");
  }

  // An empty response closes it too, so a plug-in cannot keep the loop busy with nothing.
  Task<size_t> Read(std::span<char> buffer) override {
    if (taken_ == arrived_.size()) {
      arrived_ = (co_await call_->Receive()).value_or("");
      taken_ = 0;
    }
    const size_t count = arrived_.copy(buffer.data(), buffer.size(), taken_);
    taken_ += count;
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    std::string batch;
    for (std::string_view piece : pieces) {
      while (!piece.empty()) {
        const size_t count = std::min(piece.size(), kMaxPieceBytes - batch.size());
        batch.append(piece.substr(0, count));
        piece.remove_prefix(count);
        if (batch.size() < kMaxPieceBytes) continue;
        if (!co_await Send(std::exchange(batch, {}))) co_return false;
      }
    }
    if (batch.empty()) co_return true;
    co_return co_await Send(std::move(batch));
  }

 private:
  Task<bool> Send(std::string data) {
    DialRequest request;
    request.set_data(std::move(data));
    const std::optional<bool> sent =
        co_await WithTimeout(timeout_, call_->Send(std::move(request)));
    if (!sent) call_->Cancel();
    co_return sent.value_or(false);
  }

  std::shared_ptr<DialCall> call_;
  std::chrono::nanoseconds timeout_;
  std::string arrived_;
  size_t taken_ = 0;
};

}  // namespace

PluginClient::PluginClient(const std::string& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxReplyBytes);
  // A fixed window bounds what a plug-in can have the daemon hold for each call.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  // The limit on a reply's size would hold only once it had been unpacked.
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  const std::string uri = absl::StrReplaceAll(socket, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  channel_ =
      grpc::CreateCustomChannel("unix://" + uri, grpc::InsecureChannelCredentials(), arguments);
}

Task<absl::Status> PluginClient::Exchange(std::string_view method, const MessageLite& request,
                                          std::shared_ptr<MessageLite> response,
                                          std::chrono::nanoseconds timeout) const {
  struct Pending {
    grpc::ClientContext context;
    std::shared_ptr<MessageLite> response;
    std::optional<grpc::Status> status;
    Condition done;
  };
  const auto pending = std::make_shared<Pending>();
  pending->response = std::move(response);
  const auto deadline = std::chrono::system_clock::now() + timeout;
  pending->context.set_deadline(deadline);
  TraceSpan span(SpanKind::kClient, PathOfMethod(method).substr(1));
  if (span.recording()) pending->context.AddMetadata("traceparent", span.TraceParent());
  // The request is serialised before this returns.
  grpc::TemplatedGenericStubCallback<MessageLite, MessageLite>(channel_).UnaryCall(
      &pending->context, PathOfMethod(method), {}, &request, pending->response.get(),
      [pending = pending](grpc::Status status) mutable {
        EventLoop::Post([pending = std::move(pending), status = std::move(status)] {
          pending->status = status;
          pending->done.NotifyAll();
        });
      });
  const absl::Cleanup cancel = [&] {
    if (!pending->status) pending->context.TryCancel();
  };
  while (!pending->status) co_await pending->done.Wait();
  const grpc::Status& status = *pending->status;
  // The plug-in's side may see the deadline first, and cancel.
  const bool late = status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED ||
                    (!status.ok() && std::chrono::system_clock::now() >= deadline);
  const absl::Status outcome = late ? Overdue(method, timeout) : FromGrpc(status);
  span.EndGrpc(outcome);
  co_return outcome;
}

Task<absl::StatusOr<std::unique_ptr<Channel>>> PluginClient::Dial(
    plugin::v1::Box box, std::chrono::nanoseconds timeout) const {
  auto channel = std::make_unique<DialChannel>(channel_, timeout);
  const std::optional<absl::Status> opened =
      co_await WithTimeout(timeout, channel->Open(std::move(box)));
  if (!opened) co_return Overdue("Dial", timeout);
  CO_RETURN_IF_ERROR(*opened);
  co_return channel;
}

std::string PluginText(std::string_view text) {
  constexpr size_t kMaxBytes = 1024;
  return Printable(text.substr(0, kMaxBytes)) + (text.size() > kMaxBytes ? "..." : "");
}

}  // namespace sandboxd
