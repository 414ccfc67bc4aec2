#ifndef DAEMON_TELEMETRY_BACKEND_OPERATION_H_
#define DAEMON_TELEMETRY_BACKEND_OPERATION_H_

#include <chrono>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/async/task.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/telemetry/span.h"

namespace sandboxd {

inline constexpr Metric kBackendOperationsMetric = {"sandboxd_backend_operations_total",
                                                    "Operations that backends have finished.",
                                                    {"backend", "operation", "code"}};
inline constexpr Metric kBackendDurationMetric = {"sandboxd_backend_operation_duration_seconds",
                                                  "How long backends' operations took.",
                                                  {"backend", "operation"}};

// Runs `work`, which yields a Status or a StatusOr, with a span and metrics. `operation` is a
// constant.
template <typename Result>
Task<Result> ObserveBackend(std::string backend, std::string_view operation, Task<Result> work) {
  const auto start = std::chrono::steady_clock::now();
  TraceSpan span(SpanKind::kInternal, absl::StrCat("backend.", operation));
  span.Set("sandboxd.backend", backend);
  span.Enter();
  Result result = co_await work;
  absl::Status status;
  if constexpr (requires { result.status(); }) {
    status = result.status();
  } else {
    status = result;
  }
  span.End(status);
  AddToCounter(kBackendOperationsMetric,
               {backend, operation, absl::StatusCodeToString(status.code())});
  AddToHistogram(kBackendDurationMetric, {backend, operation},
                 std::chrono::steady_clock::now() - start);
  co_return result;
}

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_BACKEND_OPERATION_H_
