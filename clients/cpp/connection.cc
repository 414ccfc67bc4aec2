#include "clients/cpp/connection.h"

#include <algorithm>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "clients/cpp/errors.h"

namespace sandboxd::client {

absl::Status Backoff::Pause(const absl::Status& failure) {
  if (!absl::IsUnavailable(failure)) return failure;
  if (!failing_since_) failing_since_ = absl::Now();
  const absl::Duration failing_for = absl::Now() - *failing_since_;
  if (failing_for >= retry_time_) return failure;
  absl::Notification stopped;
  const std::stop_callback on_stop(stop_, [&] { stopped.Notify(); });
  const absl::Duration pause =
      std::clamp(failing_for / 2, absl::Milliseconds(20), absl::Milliseconds(500));
  return stopped.WaitForNotificationWithTimeout(pause) ? absl::CancelledError("cancelled")
                                                       : absl::OkStatus();
}

void Backoff::ResetIfServed(const absl::Status& failure, absl::Duration lasted,
                            absl::Duration longest_refusal) {
  // The daemon gives that reason only after it has waited for the sandbox.
  if (lasted > longest_refusal && ReasonOf(failure) != v1::ERROR_REASON_SANDBOX_UNREACHABLE)
    Reset();
}

absl::Status Connection::Retry(const std::function<absl::Status()>& attempt,
                               const RetryRules& rules) const {
  Backoff backoff(retry_time, stop);
  while (true) {
    const absl::Time began = absl::Now();
    absl::Status status = attempt();
    if (status.ok()) return status;
    backoff.ResetIfServed(status, absl::Now() - began, rules.longest_refusal);
    RETURN_IF_ERROR(backoff.Pause(status));
    if (rules.before_repeat) RETURN_IF_ERROR(rules.before_repeat(status));
  }
}

absl::Status Connection::AwaitConnected() const {
  return Retry([this] { return transport->CheckConnected(); });
}

absl::StatusOr<bool> ResumingStream::Receive(const google::protobuf::Message& request,
                                             google::protobuf::Message& response,
                                             absl::Duration repeatable_for) {
  const absl::Time last_chance = absl::Now() + repeatable_for;
  const auto attempt = [&]() -> absl::StatusOr<bool> {
    if (stream_ == nullptr) {
      ASSIGN_OR_RETURN(stream_, connection_.Open(request));
    }
    return stream_->Receive(response);
  };
  while (true) {
    absl::StatusOr<bool> received = attempt();
    if (received.ok()) {
      backoff_.Reset();
      return received;
    }
    Close();
    RETURN_IF_ERROR(backoff_.Pause(received.status()));
    if (absl::Now() > last_chance) return received;
  }
}

void ResumingStream::Finish(google::protobuf::Message& scratch) {
  if (stream_ != nullptr) stream_->Receive(scratch).IgnoreError();
  Close();
}

}  // namespace sandboxd::client
