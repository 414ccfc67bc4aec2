// The values of usage reports. usage.proto says what the fields mean.

#ifndef DAEMON_USAGE_USAGE_VALUES_H_
#define DAEMON_USAGE_USAGE_VALUES_H_

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "daemon/store/records.h"

namespace sandboxd {

using Day = std::chrono::sys_days;

inline Day DayOf(Time time) { return std::chrono::floor<std::chrono::days>(time); }

struct UsageAmounts {
  UsageAmounts& operator+=(const UsageAmounts& more) {
    sandboxes_created += more.sandboxes_created;
    running_seconds += more.running_seconds;
    paused_seconds += more.paused_seconds;
    cpu_seconds += more.cpu_seconds;
    memory_byte_seconds += more.memory_byte_seconds;
    disk_byte_seconds += more.disk_byte_seconds;
    gpu_seconds += more.gpu_seconds;
    commands += more.commands;
    egress_sent_bytes += more.egress_sent_bytes;
    egress_received_bytes += more.egress_received_bytes;
    return *this;
  }

  uint64_t sandboxes_created = 0;
  double running_seconds = 0;
  double paused_seconds = 0;
  double cpu_seconds = 0;
  double memory_byte_seconds = 0;
  double disk_byte_seconds = 0;
  double gpu_seconds = 0;
  uint64_t commands = 0;
  uint64_t egress_sent_bytes = 0;
  uint64_t egress_received_bytes = 0;
};

// Whose usage it is.
struct UsageAccount {
  auto operator<=>(const UsageAccount&) const = default;

  std::string tenant;
  std::string backend;
  // Tells tenants of one name apart: Tenant::create_time in nanoseconds, or -1 if it was gone.
  int64_t generation = 0;
};

using AccountDay = std::pair<Day, UsageAccount>;
using UsageTotals = std::map<AccountDay, UsageAmounts>;

// A live sandbox's time since it was made, paused or resumed, which is not yet in the totals.
struct Stretch {
  UsageAccount account;
  Resources resources;
  bool paused = false;
  Time start;
};

// How far the totals and the stretches have followed the stored events.
struct UsageCursor {
  uint64_t sequence = 0;
  Time time;
};

}  // namespace sandboxd

#endif  // DAEMON_USAGE_USAGE_VALUES_H_
