// What the operator allows, and what a sandbox gets unless it asks for something else.

#ifndef DAEMON_CONFIG_POLICY_H_
#define DAEMON_CONFIG_POLICY_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// The bounds of every limit that is not zero, in a request and in the config.
inline constexpr Resources kLeastResources = {.cpus = 0.01,
                                              .memory_bytes = 8U << 20U,
                                              .max_processes = 1,
                                              .disk_bytes = 8U << 20U,
                                              .gpus = 1};
inline constexpr Resources kMostResources = {.cpus = 4096,
                                             .memory_bytes = uint64_t{1} << 48U,
                                             .max_processes = 4'000'000,
                                             .disk_bytes = uint64_t{1} << 48U,
                                             .gpus = 1024};
inline constexpr std::chrono::seconds kShortestLease{1};

// docs/configuration.md says what the fields mean.
struct LeasePolicy {
  std::chrono::nanoseconds default_length = std::chrono::minutes(15);
  std::chrono::nanoseconds max_length = std::chrono::hours(24);
  std::chrono::nanoseconds grace = std::chrono::minutes(5);
  std::chrono::nanoseconds keep_ended = std::chrono::hours(1);
  std::chrono::nanoseconds paused = std::chrono::days(7);
};

struct Limits {
  uint32_t sandboxes = 4096;
  uint32_t pending_creates = 256;
  uint32_t commands_per_sandbox = 1024;
  uint32_t calls = 16384;
  uint64_t unread_bytes = uint64_t{1} << 30U;
};

// What is empty or zero is left to the request.
struct Template {
  std::string tenant;
  std::string backend;
  std::string image;  // A reference in full.
  std::string snapshot;
  std::string user;
  std::string working_directory;
  Resources resources;
  uint32_t warm = 0;
};

struct Routing {
  std::vector<std::string> order;  // Empty for the default backend alone.
  bool failover = false;
  bool needs_default_limits = false;  // Passes over a backend that cannot enforce them.
};

struct Policy {
  std::string default_backend = "linux";
  Routing routing;
  std::optional<IsolationTier> minimum_tier;
  Resources defaults = {.memory_bytes = uint64_t{2} << 30U, .max_processes = 1024};
  LeasePolicy leases;
  Limits limits;
  std::map<std::string, Template> templates;
};

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_POLICY_H_
