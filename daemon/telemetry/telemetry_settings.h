// The tables [metrics], [tracing] and [usage]. docs/observability.md describes each key.

#ifndef DAEMON_TELEMETRY_TELEMETRY_SETTINGS_H_
#define DAEMON_TELEMETRY_TELEMETRY_SETTINGS_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/auth/listen_address.h"
#include "daemon/core/settings.h"

namespace sandboxd {

struct TracingSettings {
  std::string endpoint;  // The whole URL to which spans are posted. Empty if tracing is off.
  std::string service_name = "sandboxd";
  double sample_ratio = 1;  // Of the calls that bring no trace with them.
  uint32_t queue = 4096;
  std::filesystem::path headers_file;
  std::filesystem::path ca_file;
};

struct TelemetrySettings {
  std::optional<TcpAddress> metrics_listen;
  TracingSettings tracing;
  std::chrono::nanoseconds keep_usage = std::chrono::days(400);
};

absl::StatusOr<TelemetrySettings> ReadTelemetrySettings(Settings& top);

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_TELEMETRY_SETTINGS_H_
