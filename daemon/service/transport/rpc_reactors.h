// gRPC's callback reactors, one for each shape of RPC. Their reactions run on gRPC's threads, and
// do no more than parse a streamed request and post to the event loop. Only grpc_front.cc includes
// this.

#ifndef DAEMON_SERVICE_TRANSPORT_RPC_REACTORS_H_
#define DAEMON_SERVICE_TRANSPORT_RPC_REACTORS_H_

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <grpcpp/support/server_callback.h>

#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/service/grpc_status.h"
#include "daemon/service/transport/response_bytes.h"
#include "daemon/service/transport/rpc_call.h"
#include "daemon/service/transport/unknown_fields.h"

namespace sandboxd {

// Owns itself from Begin until OnDone, and is destroyed on the loop.
template <typename GrpcReactor>
class Reactor : public GrpcReactor, public Call {
 public:
  Reactor(const RpcRoute& route, OpenCalls& open_calls, Credentials credentials,
          grpc::CallbackServerContext* context)
      : Call(route, open_calls, std::move(credentials)), context_(context), self_(this) {}

  // `request` is null unless the call comes with its only one.
  GrpcReactor* Begin(const grpc::ByteBuffer* request) {
    if (request != nullptr) incoming_ = *request;
    Post([this] { OnBegun(); });
    return this;
  }

  void OnCancel() override {
    Post([this] { Abort(absl::CancelledError()); });
  }

  void OnDone() override {
    EventLoop::Post([self = std::move(self_)] { self->OnClosed(); });
  }

 protected:
  void Post(auto work) {
    EventLoop::Post([self = self_, work = std::move(work)] { work(); });
  }

  grpc::ByteBuffer* incoming() { return &incoming_; }

  Received ParseIncoming() {
    grpc::ByteBuffer bytes;
    bytes.Swap(&incoming_);
    std::shared_ptr<google::protobuf::Message> request(route().request_prototype->New());
    grpc::ProtoBufferReader reader(&bytes);
    if (!reader.status().ok() || !request->ParseFromZeroCopyStream(&reader)) {
      return Error(
          Reason::kInvalidArgument, "the request is no valid ", request->GetTypeName(),
          "; a string field may hold bytes that are not UTF-8, or a value be nested too deep");
    }
    RETURN_IF_ERROR(RefuseUnknownFields(*request));
    return request;
  }

  bool cancelled() const { return context_->IsCancelled(); }

 private:
  std::string_view TraceParent() const override {
    const auto& metadata = context_->client_metadata();
    if (metadata.count("traceparent") != 1) return "";
    const grpc::string_ref value = metadata.find("traceparent")->second;
    return {value.data(), value.size()};
  }

  void ReadFirst() override { OnReceived(ParseIncoming()); }
  void CancelWrites() override { context_->TryCancel(); }

  void Finish(const absl::Status& status) override {
    if (status.ok()) return GrpcReactor::Finish(grpc::Status::OK);
    if (IsCallersCancel(status)) return GrpcReactor::Finish(grpc::Status::CANCELLED);
    const GrpcError error = ToGrpcError(status);
    context_->AddTrailingMetadata(std::string(kReasonTrailer), error.reason);
    GrpcReactor::Finish({static_cast<grpc::StatusCode>(error.code), error.message, error.details});
  }

  grpc::CallbackServerContext* const context_;
  grpc::ByteBuffer incoming_;
  std::shared_ptr<Reactor> self_;
};

// For the shapes whose one response goes out with the status.
template <typename GrpcReactor>
class ReplyingReactor : public Reactor<GrpcReactor> {
 public:
  ReplyingReactor(const RpcRoute& route, OpenCalls& open_calls, Credentials credentials,
                  grpc::CallbackServerContext* context, grpc::ByteBuffer* response)
      : Reactor<GrpcReactor>(route, open_calls, std::move(credentials), context),
        response_(response) {}

 private:
  bool Write(google::protobuf::Message& response) override {
    *response_ = TakeAsBytes(response);
    return false;
  }

  grpc::ByteBuffer* const response_;
};

using UnaryReactor = ReplyingReactor<grpc::ServerUnaryReactor>;

// Holds the next response ready, so that it follows the last without a trip to the loop and back.
template <typename GrpcReactor>
class WritingReactor : public Reactor<GrpcReactor> {
 public:
  using Reactor<GrpcReactor>::Reactor;

  void OnWriteDone(bool ok) override {
    grpc::ByteBuffer* next = nullptr;
    {
      const absl::MutexLock lock(mutex_);
      outgoing_.pop_front();
      if (!outgoing_.empty()) next = &outgoing_.front();
    }
    this->Post([this, ok] {
      if (!ok) this->Abort(absl::CancelledError());
      this->OnSent();
    });
    // After a failure this fails too, and is then accounted for in the same way.
    if (next != nullptr) this->StartWrite(next);
  }

 private:
  bool Write(google::protobuf::Message& response) override {
    std::list<grpc::ByteBuffer> added = {TakeAsBytes(response)};
    grpc::ByteBuffer* const bytes = &added.front();
    {
      const absl::MutexLock lock(mutex_);
      outgoing_.splice(outgoing_.end(), added);
      if (outgoing_.size() > 1) return true;
    }
    this->StartWrite(bytes);
    return true;
  }

  absl::Mutex mutex_;
  std::list<grpc::ByteBuffer> outgoing_ ABSL_GUARDED_BY(mutex_);  // The first is being written.
};

// Reads one request ahead of the handler.
template <typename Base>
class ReadingReactor : public Base {
 public:
  using Base::Base;

  void OnReadDone(bool ok) override {
    if (!ok && this->cancelled()) return;  // Not a clean end. OnCancel follows.
    Received received = ok ? this->ParseIncoming() : Received(nullptr);
    this->Post([this, received = std::move(received)] { this->OnReceived(received); });
  }

 private:
  void ReadFirst() override { ReadNext(); }
  void ReadNext() override { this->StartRead(this->incoming()); }
};

using ServerStreamReactor = WritingReactor<grpc::ServerWriteReactor<grpc::ByteBuffer>>;
using ClientStreamReactor =
    ReadingReactor<ReplyingReactor<grpc::ServerReadReactor<grpc::ByteBuffer>>>;
using BothStreamsReactor =
    ReadingReactor<WritingReactor<grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>>>;

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_RPC_REACTORS_H_
