#include "daemon/telemetry/observed_call.h"

#include "absl/strings/str_cat.h"

namespace sandboxd {
namespace {

constexpr Metric kRpcDurationMetric = {"sandboxd_rpc_duration_seconds",
                                       "How long calls of the API took, streams included.",
                                       {"method", "backend"}};

size_t& OpenObservedCalls() {
  static size_t open = 0;
  return open;
}

// The codes that OpenTelemetry's conventions for gRPC lay at a server's door.
bool IsServersFault(absl::StatusCode code) {
  using enum absl::StatusCode;
  return code == kUnknown || code == kDeadlineExceeded || code == kUnimplemented ||
         code == kInternal || code == kUnavailable || code == kDataLoss;
}

}  // namespace

size_t ObservedCall::CountOpen() { return OpenObservedCalls(); }

void ObservedCall::SetTarget(std::string_view backend, std::string_view sandbox_id) {
  backend_ = backend;
  if (recording()) sandbox_id_ = sandbox_id;
}

ObservedCall::ObservedCall(std::string_view service, std::string_view method,
                           std::string_view traceparent)
    : TraceSpan(Tracer::Get() == nullptr ? nullptr : Tracer::Get()->Admit(traceparent),
                absl::StrCat(service, "/", method)),
      method_(method) {
  ++OpenObservedCalls();
  TagTask();
}

ObservedCall::~ObservedCall() { --OpenObservedCalls(); }

void ObservedCall::Finish(absl::StatusCode code, std::string_view reason) {
  const std::string code_name = absl::StatusCodeToString(code);
  AddToCounter(kRpcCallsMetric, {method_, backend_, code_name, reason});
  AddToHistogram(kRpcDurationMetric, {method_, backend_},
                 std::chrono::steady_clock::now() - begun_);
  DescribeGrpc(code);
  if (!reason.empty()) Set("sandboxd.reason", reason);
  if (!backend_.empty()) Set("sandboxd.backend", backend_);
  if (!sandbox_id_.empty()) Set("sandboxd.sandbox.id", sandbox_id_);
  // A stranger must not be able to write to the operator's traces.
  Close(IsServersFault(code) ? code_name : "", code != absl::StatusCode::kUnauthenticated);
}

}  // namespace sandboxd
