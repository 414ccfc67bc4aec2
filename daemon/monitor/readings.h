// The metrics that are read off at each scrape.

#ifndef DAEMON_MONITOR_READINGS_H_
#define DAEMON_MONITOR_READINGS_H_

#include <filesystem>

#include "daemon/telemetry/metrics.h"

namespace sandboxd {

class Approvals;
class Registry;
class SandboxManager;

// What a daemon has while it serves.
struct ServingParts {
  const Registry& registry;
  const SandboxManager& sandboxes;
  const Approvals& approvals;
};

void ReadServingParts(const ServingParts& parts, Scrape& scrape);

// The process, and the file system of its state.
void ReadHost(const std::filesystem::path& state_directory, Scrape& scrape);

// Gives the counters that alerts watch a first value of zero.
void PrimeCounters(const Registry& registry);

}  // namespace sandboxd

#endif  // DAEMON_MONITOR_READINGS_H_
