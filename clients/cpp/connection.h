// What the handles of the library share: a transport, and the rules for trying again.

#ifndef CLIENTS_CPP_CONNECTION_H_
#define CLIENTS_CPP_CONNECTION_H_

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "clients/cpp/transport.h"

namespace sandboxd::client {

// The daemon forgets request ids, so this long after it was first sent, a request could run twice.
inline constexpr absl::Duration kStartRepeatable = absl::Minutes(9);
inline constexpr absl::Duration kCreateRepeatable = absl::Minutes(55);

// Paces the attempts at one operation.
class Backoff {
 public:
  Backoff(absl::Duration retry_time, std::stop_token stop)
      : retry_time_(retry_time), stop_(std::move(stop)) {}

  // Pauses and returns OK if `failure` is worth another attempt, else returns the error to report.
  absl::Status Pause(const absl::Status& failure);

  // The operation made progress, so the next failure starts the clock afresh.
  void Reset() { failing_since_.reset(); }

  // Resets if an attempt lasted longer than a refusal takes, since its loss is then a new outage.
  void ResetIfServed(const absl::Status& failure, absl::Duration lasted,
                     absl::Duration longest_refusal);

 private:
  absl::Duration retry_time_;
  std::stop_token stop_;
  std::optional<absl::Time> failing_since_;
};

// For a call that may be at work for long.
struct RetryRules {
  absl::Duration longest_refusal = absl::InfiniteDuration();  // See Backoff::ResetIfServed.
  // Gets the last failure before each repeat. An error from it ends the call.
  std::function<absl::Status(const absl::Status&)> before_repeat;
};

// A cheap value. Thread-safe.
struct Connection {
  using Message = google::protobuf::Message;

  // Makes a call that is safe to repeat.
  template <typename Response>
  absl::StatusOr<Response> Call(const Message& request) const {
    Response response;
    RETURN_IF_ERROR(Retry([&] { return transport->Call(request, response, call_timeout, stop); }));
    return response;
  }

  // Waits for a connection, then makes a call that is not safe to repeat.
  template <typename Response>
  absl::StatusOr<Response> CallOnce(const Message& request) const {
    Response response;
    RETURN_IF_ERROR(AwaitConnected());
    RETURN_IF_ERROR(transport->Call(request, response, call_timeout, stop));
    return response;
  }

  // Returns all pages of a list as one.
  template <typename Response, typename Request>
  absl::StatusOr<Response> CallForAllPages(Request request) const {
    Response all;
    do {
      ASSIGN_OR_RETURN(const Response page, Call<Response>(request));
      request.set_page_token(page.next_page_token());
      all.MergeFrom(page);
    } while (!request.page_token().empty());
    all.clear_next_page_token();
    return all;
  }

  // Starts a call that has one request and streams its responses.
  absl::StatusOr<std::unique_ptr<Stream>> Open(const Message& request) const {
    return transport->Open(request, /*last=*/true, stop);
  }

  // Repeats `attempt` while it is UNAVAILABLE, for at most `retry_time`.
  absl::Status Retry(const std::function<absl::Status()>& attempt,
                     const RetryRules& rules = {}) const;

  absl::Status AwaitConnected() const;

  Connection WithStop(std::stop_token token) const {
    return {transport, retry_time, call_timeout, std::move(token)};
  }

  // For calls that wait for a command or an approver, which may take any time. Keepalive pings
  // still notice a daemon that is gone.
  Connection WithoutTimeout() const {
    return {transport, retry_time, absl::InfiniteDuration(), stop};
  }

  std::shared_ptr<Transport> transport;
  absl::Duration retry_time;
  absl::Duration call_timeout;
  std::stop_token stop;
};

// A stream of responses that is opened again when its connection is lost.
class ResumingStream {
 public:
  explicit ResumingStream(const Connection& connection)
      : connection_(connection), backoff_(connection.retry_time, connection.stop) {}

  // Returns false at the end. `request` is sent if there is no open stream, so it must ask for what
  // follows the responses so far. After `repeatable_for` it is not sent again.
  absl::StatusOr<bool> Receive(const google::protobuf::Message& request,
                               google::protobuf::Message& response,
                               absl::Duration repeatable_for = absl::InfiniteDuration());

  // Lets a call that has sent its last response end by itself, so that it does not count as cut.
  void Finish(google::protobuf::Message& scratch);

  void Close() { stream_.reset(); }

 private:
  Connection connection_;
  Backoff backoff_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_CONNECTION_H_
