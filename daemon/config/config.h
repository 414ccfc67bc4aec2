// The daemon's settings. docs/configuration.md describes each key.

#ifndef DAEMON_CONFIG_CONFIG_H_
#define DAEMON_CONFIG_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/backend_config.h"
#include "daemon/config/boundary_settings.h"
#include "daemon/config/config_document.h"
#include "daemon/config/policy.h"
#include "daemon/core/backend_factory.h"
#include "daemon/ports/port_settings.h"
#include "daemon/storage/storage_settings.h"
#include "daemon/telemetry/log.h"
#include "daemon/telemetry/telemetry_settings.h"

namespace sandboxd {

enum class Profile : uint8_t { kDevelopment, kProduction };

struct AgentSettings;

struct Config {
  Profile profile = Profile::kDevelopment;
  std::filesystem::path state_directory;  // Absolute.
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  Policy policy;
  BoundarySettings boundary;
  PortSettings ports;
  StorageSettings storage;
  TelemetrySettings telemetry;
  std::shared_ptr<const AgentSettings> agents;
  std::vector<BackendConfig> backends;
  // All of the above, as a config file.
  std::string effective_settings;
};

// Reads `file`, if there is one, and nothing else.
absl::StatusOr<Config> LoadConfig(const std::optional<std::filesystem::path>& file,
                                  const std::vector<FlagOverride>& flags,
                                  const std::vector<BackendFactory>& factories);

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_CONFIG_H_
