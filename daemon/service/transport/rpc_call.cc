#include "daemon/service/transport/rpc_call.h"

#include <chrono>
#include <utility>

#include "daemon/core/error.h"
#include "daemon/service/grpc_status.h"
#include "daemon/service/transport/open_calls.h"
#include "daemon/telemetry/log.h"
#include "google/protobuf/descriptor.h"

namespace sandboxd {

absl::Status Call::Admit() {
  ASSIGN_OR_RETURN(caller_, open_calls_.Authorize(credentials_, route_));
  return open_calls_.Add(*this);
}

Task<> Call::Serve() {
  if (ObservedCall::IsWanted()) {
    observed_.emplace(route_.method->service()->full_name(), route_.method->name(), TraceParent());
  }
  absl::Status status = Admit();
  if (status.ok()) {
    ReadFirst();
    status = co_await route_.serve(*this);
  }
  if (!status.ok()) {
    const bool our_fault = ReasonOf(status).value_or(Reason::kInternal) == Reason::kInternal;
    Log(our_fault ? LogLevel::kError : LogLevel::kDebug, "call failed",
        {{"method", route_.method->full_name()}, {"error", status.message()}});
  }
  Conclude(std::move(status));
}

Task<absl::StatusOr<google::protobuf::Message*>> Call::Receive() {
  while (!next_) co_await progress_.Wait();
  if (!next_->ok()) co_return next_->status();
  current_ = **next_;
  if (current_) {
    next_.reset();
    ReadNext();
  }
  co_return current_.get();
}

Task<absl::Status> Call::Send(google::protobuf::Message& response) {
  while (writes_ > 1) co_await progress_.Wait();
  const size_t bytes = response.ByteSizeLong();
  if (absl::Status room = open_calls_.AddUnread(caller_.tenant, bytes); !room.ok()) {
    // To the handler this is a lost caller, so its command runs on.
    aborter_.Spawn(AbortSoon(std::move(room)));
    while (true) co_await progress_.Wait();
  }
  unread_.at(writes_) += bytes;
  if (Write(response)) ++writes_;
  co_return absl::OkStatus();
}

void Call::Abort(absl::Status status) {
  handler_.Cancel();
  Conclude(std::move(status));
}

void Call::Expel(absl::Status status) {
  if (std::exchange(expelled_, true)) return;
  Abort(std::move(status));
  if (writes_ > 0) handler_.Spawn(CancelIfStuck());
}

Task<> Call::AbortSoon(absl::Status status) {
  co_await Yield();
  Abort(std::move(status));
}

Task<> Call::CancelIfStuck() {
  constexpr std::chrono::seconds kWaitForReader{2};
  co_await Sleep(kWaitForReader);
  if (writes_ > 0) CancelWrites();
}

void Call::OnBegun() {
  if (!outcome_) handler_.Spawn(Serve());
}

void Call::OnReceived(Received received) {
  next_ = std::move(received);
  progress_.NotifyAll();
}

void Call::OnSent() {
  --writes_;
  open_calls_.RemoveUnread(caller_.tenant, unread_[0]);
  unread_ = {unread_[1], 0};
  progress_.NotifyAll();
  if (outcome_ && writes_ == 0) Finish(*outcome_);
}

void Call::OnClosed() {
  open_calls_.RemoveUnread(caller_.tenant, unread_[0] + unread_[1]);
  open_calls_.Remove(*this);
}

void Call::Observe(const absl::Status& outcome) {
  if (!observed_) return;
  if (outcome.ok() || IsCallersCancel(outcome)) {
    observed_->Finish(outcome.code(), "");
  } else {
    const GrpcError error = ToGrpcError(outcome);
    observed_->Finish(error.code, error.reason);
  }
  observed_.reset();
}

void Call::Conclude(absl::Status status) {
  if (outcome_) return;
  Observe(status);
  outcome_ = std::move(status);
  if (writes_ == 0) Finish(*outcome_);
}

}  // namespace sandboxd
