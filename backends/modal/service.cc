#include "backends/modal/service.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "wire.pb.h"

namespace sandboxd::modal {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return hosted::kNotFound;
    case absl::StatusCode::kUnimplemented:
      return 405;
    case absl::StatusCode::kAlreadyExists:
      return hosted::kConflict;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kAborted:
      return 412;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

absl::Status StatusOf(const hosted::Config& config, const RpcEnd& end) {
  if (end.status.ok()) return absl::OkStatus();
  return hosted::Refusal(config, HttpStatusOf(end.status.code()), end.status.message());
}

std::optional<std::chrono::nanoseconds> WaitAskedFor(const RpcEnd& end) {
  wire::RPCStatus status;
  if (!status.ParseFromString(end.details)) return std::nullopt;
  for (const wire::RPCStatus::Any& detail : status.details()) {
    wire::RPCRetryPolicy policy;
    if (detail.type_url().ends_with("/modal.client.RPCRetryPolicy") &&
        policy.ParseFromString(detail.value()) && policy.retry_after_secs() >= 0) {
      const float seconds = std::clamp(policy.retry_after_secs(), 0.1F, 86400.0F);
      return std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
    }
  }
  return std::nullopt;
}

}  // namespace

Task<absl::Status> Service::Call(std::string_view method, const Message& request, Message& response,
                                 std::optional<std::chrono::nanoseconds> timeout) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout.value_or(config->timeout);
  const std::string key = RandomUuid();
  for (int attempt = 1;; ++attempt) {
    RpcHead own = head;
    own.path += method;
    own.metadata.emplace_back("x-idempotency-key", key);
    own.metadata.emplace_back("x-retry-attempt", absl::StrCat(attempt - 1));
    own.timeout = deadline - Clock::now();
    CO_ASSIGN_OR_RETURN(const std::unique_ptr<Rpc> rpc, server.Start(std::move(own)));
    co_await rpc->Send(request.SerializeAsString(), true);  // If it fails, the status says why.
    const std::optional<std::string> reply = co_await rpc->Receive();
    if (reply) {
      const std::optional<std::string> extra = co_await rpc->Receive();
      if (extra) co_return hosted::BadReply(*config, absl::StrCat(method, " has two replies"));
    }
    const RpcEnd end = co_await rpc->Finish();
    absl::Status status = StatusOf(*config, end);
    if (status.ok()) {
      if (reply && response.ParseFromString(*reply)) co_return status;
      status = hosted::BadReply(*config, absl::StrCat("that to ", method, " cannot be parsed"));
    }
    const std::optional<std::chrono::nanoseconds> asked = WaitAskedFor(end);
    // Without a wait, RESOURCE_EXHAUSTED is a quota.
    const bool again = asked || (MayPass(status) && !absl::IsResourceExhausted(end.status));
    const std::chrono::nanoseconds pause = asked.value_or(hosted::Backoff(attempt));
    if (!again || attempt == hosted::kAttempts || Clock::now() + pause >= deadline) {
      co_return status;
    }
    co_await Sleep(pause);
  }
}

Task<absl::StatusOr<std::unique_ptr<Rpc>>> Service::Open(std::string_view method,
                                                         const Message& first, bool is_last) const {
  RpcHead own = head;
  own.path += method;
  CO_ASSIGN_OR_RETURN(std::unique_ptr<Rpc> rpc, server.Start(std::move(own)));
  co_await rpc->Send(first.SerializeAsString(), is_last);  // If it fails, Next says why.
  co_return rpc;
}

Task<absl::StatusOr<bool>> Service::Next(Rpc& rpc, Message& message) const {
  const std::optional<std::string> bytes = co_await rpc.Receive();
  if (bytes) {
    if (message.ParseFromString(*bytes)) co_return true;
    co_return hosted::BadReply(*config, "a message of a stream cannot be parsed");
  }
  const RpcEnd end = co_await rpc.Finish();
  CO_RETURN_IF_ERROR(StatusOf(*config, end));
  co_return false;
}

bool MayPass(const absl::Status& status) {
  const int refusal = hosted::RefusalOf(status);
  return refusal == 429 || (refusal != hosted::kConflict && hosted::IsInDoubt(status));
}

std::string RandomUuid() {
  std::random_device random;
  return absl::StrFormat("%08x-%04x-4%03x-8%03x-%04x%08x", random(), random() & 0xffffU,
                         random() & 0xfffU, random() & 0xfffU, random() & 0xffffU, random());
}

}  // namespace sandboxd::modal
