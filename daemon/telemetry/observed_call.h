#ifndef DAEMON_TELEMETRY_OBSERVED_CALL_H_
#define DAEMON_TELEMETRY_OBSERVED_CALL_H_

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/telemetry/span.h"

namespace sandboxd {

inline constexpr Metric kRpcCallsMetric = {"sandboxd_rpc_calls_total",
                                           "Calls of the API that have ended.",
                                           {"method", "backend", "code", "reason"}};

// The metrics and the span of one call of the API. The task that makes it works for that call.
class ObservedCall final : public TraceSpan {
 public:
  // Whether there is any use in making one.
  static bool IsWanted() { return MetricsAreOn() || Tracer::Get() != nullptr; }

  static size_t CountOpen();

  // `service` is the full name. The names must outlive it.
  ObservedCall(std::string_view service, std::string_view method, std::string_view traceparent);
  ~ObservedCall() override;

  // Call it once, with what the caller is told. `reason` is empty if there is none.
  void Finish(absl::StatusCode code, std::string_view reason);

 private:
  void SetTarget(std::string_view backend, std::string_view sandbox_id) override;

  const std::string_view method_;
  const std::chrono::steady_clock::time_point begun_ = std::chrono::steady_clock::now();
  std::string backend_;
  std::string sandbox_id_;
};

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_OBSERVED_CALL_H_
