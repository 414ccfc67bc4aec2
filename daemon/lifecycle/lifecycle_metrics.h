#ifndef DAEMON_LIFECYCLE_LIFECYCLE_METRICS_H_
#define DAEMON_LIFECYCLE_LIFECYCLE_METRICS_H_

#include <array>
#include <string_view>
#include <utility>

#include "daemon/core/sandbox_values.h"
#include "daemon/telemetry/metrics.h"

namespace sandboxd {

inline constexpr Metric kSandboxEndsMetric = {
    "sandboxd_sandbox_ends_total", "Sandboxes that have ended.", {"backend", "reason"}};

inline constexpr auto kEndReasonLabels = std::to_array<std::pair<EndReason, std::string_view>>({
    {EndReason::kDeleted, "deleted"},
    {EndReason::kLeaseExpired, "lease_expired"},
    {EndReason::kGuestDied, "guest_died"},
    {EndReason::kLost, "lost"},
    {EndReason::kDiskPressure, "disk_pressure"},
    {EndReason::kEvicted, "evicted"},
});

inline void CountEnding(std::string_view backend, EndReason reason) {
  for (const auto& [known, label] : kEndReasonLabels) {
    if (known == reason) AddToCounter(kSandboxEndsMetric, {backend, label});
  }
}

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_LIFECYCLE_METRICS_H_
