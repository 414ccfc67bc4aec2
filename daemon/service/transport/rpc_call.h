// The half of each call that lives on the event loop. It knows nothing of gRPC.

#ifndef DAEMON_SERVICE_TRANSPORT_RPC_CALL_H_
#define DAEMON_SERVICE_TRANSPORT_RPC_CALL_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/auth/credentials.h"
#include "daemon/service/rpc.h"
#include "daemon/telemetry/observed_call.h"

namespace sandboxd {

class OpenCalls;

// A request, null for the end of them, or the error of one that could not be parsed.
using Received = absl::StatusOr<std::shared_ptr<google::protobuf::Message>>;

// Whether a call ended because its caller gave up, which is an outcome with no reason.
inline bool IsCallersCancel(const absl::Status& status) {
  return absl::IsCancelled(status) && status.message().empty();
}

// Runs a route's handler for one call. The transport derives from it, and reports what happens
// through the On methods, on the loop. Finish is called exactly once, and never during a write.
class Call : public Exchange {
 public:
  Call(const RpcRoute& route, OpenCalls& open_calls, Credentials credentials)
      : route_(route), open_calls_(open_calls), credentials_(std::move(credentials)) {}

  const Caller& caller() const override { return caller_; }
  const Credentials& credentials() const { return credentials_; }
  Task<absl::StatusOr<google::protobuf::Message*>> Receive() override;
  Task<absl::Status> Send(google::protobuf::Message& response) override;

  // Destroys the handler's task, and ends the call unless it has ended.
  void Abort(absl::Status status);
  // As Abort, and soon cancels a call that its caller holds open by not reading.
  void Expel(absl::Status status);

 protected:
  const RpcRoute& route() const { return route_; }

  void OnBegun();
  void OnReceived(Received received);
  void OnSent();
  void OnClosed();

  // The caller's W3C header, or empty. Never follows Finish.
  virtual std::string_view TraceParent() const = 0;
  // Asks for the first OnReceived, once the caller has been admitted.
  virtual void ReadFirst() = 0;
  // Asks for one more OnReceived, if the caller may send more.
  virtual void ReadNext() {}
  // Returns whether OnSent will follow. If not, the response goes out with Finish. At most one
  // earlier write is still unsent.
  virtual bool Write(google::protobuf::Message& response) = 0;
  virtual void Finish(const absl::Status& status) = 0;
  // Fails the writes that are under way. Never follows Finish.
  virtual void CancelWrites() = 0;

 private:
  absl::Status Admit();
  Task<> Serve();
  Task<> AbortSoon(absl::Status status);
  Task<> CancelIfStuck();
  void Conclude(absl::Status status);
  void Observe(const absl::Status& outcome);

  const RpcRoute& route_;
  OpenCalls& open_calls_;
  const Credentials credentials_;
  Caller caller_;
  bool expelled_ = false;
  std::optional<Received> next_;
  std::shared_ptr<google::protobuf::Message> current_;
  int writes_ = 0;                     // That await their OnSent.
  std::array<size_t, 2> unread_ = {};  // The sizes of the responses on their way, oldest first.
  std::optional<absl::Status> outcome_;
  std::optional<ObservedCall> observed_;
  Condition progress_;
  TaskGroup handler_;
  TaskGroup aborter_;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_RPC_CALL_H_
