// RPCs as coroutines. A service is a class with one method for each RPC, in one of four shapes:
//
//   Task<absl::StatusOr<RunResponse>> Run(const Caller&, RunRequest);
//   Task<absl::Status> Start(const Caller&, StartRequest, Sink<StartResponse>);
//   Task<absl::StatusOr<WriteFileResponse>> WriteFile(const Caller&, Source<WriteFileRequest>);
//   Task<absl::Status> ConnectPort(const Caller&, Source<ConnectPortRequest>, Sink<...>);
//
// Methods run on the event loop. When a call is cancelled, or the daemon stops, its task is
// destroyed. Errors should come from daemon/core/error.h; any other reaches the caller as INTERNAL.
// Services need no gRPC header: RpcServer alone binds their routes to gRPC's callback API.

#ifndef DAEMON_SERVICE_RPC_H_
#define DAEMON_SERVICE_RPC_H_

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/status_macros.h"
#include "daemon/core/caller.h"
#include "daemon/core/stream.h"
#include "google/protobuf/message.h"

namespace sandboxd {

// Who may make a call. Its handler still decides what of the daemon that caller sees.
enum class Access : uint8_t {
  kAnyCaller,    // Whoever the daemon knows.
  kSandboxUser,  // The role USER, also if it is limited to one sandbox.
  kUser,         // The role USER. This and the rest admit no caller that is limited.
  kUserOrAdmin,
  kApprover,
  kAdmin,
};

// The messages of one call.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // It has the access that the route asks for, and lasts as long as the call.
  virtual const Caller& caller() const = 0;

  // The next request, which the caller may move from until it next waits. Null after the last.
  virtual Task<absl::StatusOr<google::protobuf::Message*>> Receive() = 0;

  // Waits while the two responses before this one are still on their way. It may empty `response`.
  virtual Task<absl::Status> Send(google::protobuf::Message& response) = 0;
};

struct RpcRoute {
  const google::protobuf::MethodDescriptor* method;
  const google::protobuf::Message* request_prototype;
  Access access;
  std::function<Task<absl::Status>(Exchange&)> serve;
};

// Says which method serves which RPC:  routes.Add(*this, &ExecService::Run, Access::kUser);
// The RPC is the one that takes the method's request type. `service` must outlive the routes.
class Routes {
 public:
  template <typename Service, typename Request, typename Response>
  void Add(Service& service,
           Task<absl::StatusOr<Response>> (Service::*method)(const Caller&, Request),
           Access access) {
    Insert(Request::default_instance(), Response::default_instance(), Shape::kUnary, access,
           [&service, method](Exchange& exchange) -> Task<absl::Status> {
             CO_ASSIGN_OR_RETURN(auto* const request, co_await exchange.Receive());
             CO_ASSIGN_OR_RETURN(Response response, co_await (service.*method)(
                                                        exchange.caller(), Take<Request>(request)));
             co_return co_await exchange.Send(response);
           });
  }

  template <typename Service, typename Request, typename Response>
  void Add(Service& service,
           Task<absl::Status> (Service::*method)(const Caller&, Request, Sink<Response>),
           Access access) {
    Insert(Request::default_instance(), Response::default_instance(), Shape::kServerStream, access,
           [&service, method](Exchange& exchange) -> Task<absl::Status> {
             CO_ASSIGN_OR_RETURN(auto* const request, co_await exchange.Receive());
             Sink<Response> reply = std::bind_front(&SendOne<Response>, &exchange);
             co_return co_await (service.*method)(exchange.caller(), Take<Request>(request),
                                                  std::move(reply));
           });
  }

  template <typename Service, typename Request, typename Response>
  void Add(Service& service,
           Task<absl::StatusOr<Response>> (Service::*method)(const Caller&, Source<Request>),
           Access access) {
    Insert(Request::default_instance(), Response::default_instance(), Shape::kClientStream, access,
           [&service, method](Exchange& exchange) -> Task<absl::Status> {
             Source<Request> requests = std::bind_front(&ReceiveOne<Request>, &exchange);
             CO_ASSIGN_OR_RETURN(Response response, co_await (service.*method)(
                                                        exchange.caller(), std::move(requests)));
             co_return co_await exchange.Send(response);
           });
  }

  template <typename Service, typename Request, typename Response>
  void Add(Service& service,
           Task<absl::Status> (Service::*method)(const Caller&, Source<Request>, Sink<Response>),
           Access access) {
    Insert(Request::default_instance(), Response::default_instance(), Shape::kBothStreams, access,
           [&service, method](Exchange& exchange) {
             return (service.*method)(exchange.caller(),
                                      std::bind_front(&ReceiveOne<Request>, &exchange),
                                      std::bind_front(&SendOne<Response>, &exchange));
           });
  }

  // Makes a service that lives as long as these routes.
  template <typename Service, typename... Arguments>
  Service& Own(Arguments&&... arguments) {
    const auto service = std::make_shared<Service>(std::forward<Arguments>(arguments)...);
    services_.push_back(service);
    return *service;
  }

  const std::vector<RpcRoute>& all() const { return routes_; }

 private:
  enum class Shape : uint8_t { kUnary, kServerStream, kClientStream, kBothStreams };

  template <typename Request>
  static Request Take(google::protobuf::Message* request) {
    return std::move(*static_cast<Request*>(request));
  }

  template <typename Response>
  static Task<absl::Status> SendOne(Exchange* exchange, Response response) {
    co_return co_await exchange->Send(response);
  }

  template <typename Request>
  static Task<absl::StatusOr<std::optional<Request>>> ReceiveOne(Exchange* exchange) {
    CO_ASSIGN_OR_RETURN(auto* const request, co_await exchange->Receive());
    if (request == nullptr) co_return std::nullopt;
    co_return Take<Request>(request);
  }

  // Crashes unless the API has such an RPC.
  void Insert(const google::protobuf::Message& request, const google::protobuf::Message& response,
              Shape shape, Access access, std::function<Task<absl::Status>(Exchange&)> serve);

  std::vector<std::shared_ptr<void>> services_;
  std::vector<RpcRoute> routes_;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_RPC_H_
