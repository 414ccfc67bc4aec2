#ifndef DAEMON_MONITOR_MONITOR_H_
#define DAEMON_MONITOR_MONITOR_H_

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "base/async/task_group.h"
#include "daemon/monitor/monitor_server.h"
#include "daemon/monitor/readings.h"
#include "daemon/telemetry/telemetry_settings.h"
#include "daemon/tracing/span_exporter.h"

namespace sandboxd {

// What operators see of a daemon from its first moment to its last: the listener for metrics and
// probes, and the export of traces. Each is there only if the settings ask for it.
class Monitor {
 public:
  explicit Monitor(std::filesystem::path state_directory);

  // Call it once, on the event loop, before anything is to be counted.
  absl::Status Start(const TelemetrySettings& settings);

  // The daemon is ready between these two, unless it drains. `parts` must last until the second.
  void BeginServing(const ServingParts& parts);
  void EndServing();

  // Call it after the last call has ended.
  Task<> Flush();

 private:
  std::string_view State() const;
  MonitorPage Page(std::string_view path) const;
  std::string Metrics() const;

  const std::filesystem::path state_directory_;
  const std::chrono::system_clock::time_point start_time_ = std::chrono::system_clock::now();
  std::optional<ServingParts> parts_;
  bool has_served_ = false;
  std::unique_ptr<SpanExporter> exporter_;
  MonitorServer server_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_MONITOR_MONITOR_H_
