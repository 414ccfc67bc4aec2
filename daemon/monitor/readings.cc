#include "daemon/monitor/readings.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <string_view>
#include <system_error>

#include "daemon/lifecycle/lifecycle_metrics.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/policy/approvals.h"
#include "daemon/registry/registry.h"
#include "daemon/telemetry/observed_call.h"

namespace sandboxd {
namespace {

constexpr Metric kBackendAvailable = {"sandboxd_backend_available",
                                      "Whether a backend that is switched on passed its probe.",
                                      {"backend"}};
constexpr Metric kSandboxes = {
    "sandboxd_sandboxes", "Sandboxes that count against limits.sandboxes.", {"backend", "state"}};
constexpr Metric kReservedCpus = {
    "sandboxd_reserved_cpus", "The sum of the sandboxes' CPU limits.", {"backend"}};
constexpr Metric kReservedMemory = {
    "sandboxd_reserved_memory_bytes", "The sum of the sandboxes' memory limits.", {"backend"}};
constexpr Metric kWarm = {
    "sandboxd_warm_sandboxes", "Sandboxes that wait in a template's pool.", {"template"}};
constexpr Metric kWarmWanted = {
    "sandboxd_warm_sandboxes_wanted", "The size that the config gives a pool.", {"template"}};
constexpr Metric kLimit = {"sandboxd_limit", "The keys of the config's table [limits].", {"limit"}};
constexpr Metric kOpenCalls = {"sandboxd_rpc_open_calls", "Calls of the API that are in flight."};
constexpr Metric kPendingApprovals = {"sandboxd_approvals_pending",
                                      "Actions that wait for an approver."};
constexpr Metric kStateFree = {"sandboxd_state_free_bytes",
                               "Free space on the file system of the state folder."};
constexpr Metric kStateSize = {"sandboxd_state_capacity_bytes", "The size of that file system."};
constexpr Metric kProcessCpu = {"process_cpu_seconds_total", "The daemon's own CPU time."};
constexpr Metric kProcessMemory = {"process_resident_memory_bytes", "The daemon's own memory."};
constexpr Metric kOpenFds = {"process_open_fds", "The daemon's open descriptors."};
constexpr Metric kMaxFds = {"process_max_fds", "How many descriptors the daemon may open."};

std::string_view StateOf(const SandboxEntry& entry) {
  if (!entry.destroy_failure.ok()) return "stuck";
  if (entry.record.phase == Phase::kCreating && entry.create_failure.ok()) return "creating";
  if (!entry.running()) return "ending";
  if (entry.backend == nullptr) return "unreachable";
  return entry.paused() ? "paused" : "running";
}

void ReadBackendsAndSandboxes(const ServingParts& parts, Scrape& scrape) {
  for (const auto& [name, registered] : parts.registry.all()) {
    if (!registered.backend) continue;
    scrape.Add(kBackendAvailable, {name}, registered.Availability().ok() ? 1 : 0);
    for (const char* const state :
         {"creating", "running", "paused", "unreachable", "ending", "stuck"}) {
      scrape.Add(kSandboxes, {name, state}, 0);
    }
    scrape.Add(kReservedCpus, {name}, 0);
    scrape.Add(kReservedMemory, {name}, 0);
  }
  for (const auto& [sequence, entry] : parts.sandboxes.index().live()) {
    const std::string& backend = entry->record.backend;
    const Resources& limits = entry->record.spec.resources;
    scrape.Add(kSandboxes, {backend, StateOf(*entry)}, 1);
    scrape.Add(kReservedCpus, {backend}, limits.cpus);
    scrape.Add(kReservedMemory, {backend}, static_cast<double>(limits.memory_bytes));
  }
}

void ReadDescriptors(Scrape& scrape) {
  std::error_code error;
  double open = 0;
  for (std::filesystem::directory_iterator each("/proc/self/fd", error);
       !error && each != std::filesystem::directory_iterator(); each.increment(error)) {
    ++open;
  }
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const auto most = static_cast<double>(limit.rlim_cur);
  scrape.Add(kMaxFds, {}, most);
  if (!error) scrape.Add(kOpenFds, {}, open);
  if (error == std::errc::too_many_files_open) scrape.Add(kOpenFds, {}, most);
}

}  // namespace

void ReadServingParts(const ServingParts& parts, Scrape& scrape) {
  ReadBackendsAndSandboxes(parts, scrape);
  const Policy& policy = parts.sandboxes.policy();
  for (const auto& [name, pooled] : policy.templates) {
    if (pooled.warm == 0 || parts.sandboxes.draining()) continue;
    scrape.Add(kWarm, {name}, static_cast<double>(parts.sandboxes.pools().Waiting(name)));
    scrape.Add(kWarmWanted, {name}, pooled.warm);
  }
  scrape.Add(kLimit, {"sandboxes"}, policy.limits.sandboxes);
  scrape.Add(kLimit, {"pending_creates"}, policy.limits.pending_creates);
  scrape.Add(kLimit, {"calls"}, policy.limits.calls);
  scrape.Add(kOpenCalls, {}, static_cast<double>(ObservedCall::CountOpen()));
  scrape.Add(kPendingApprovals, {}, static_cast<double>(parts.approvals.pending()));
}

void ReadHost(const std::filesystem::path& state_directory, Scrape& scrape) {
  std::error_code error;
  if (const auto space = std::filesystem::space(state_directory, error); !error) {
    scrape.Add(kStateFree, {}, static_cast<double>(space.available));
    scrape.Add(kStateSize, {}, static_cast<double>(space.capacity));
  }
  scrape.Add(kProcessCpu, {}, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  double pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages >> resident_pages) {
    scrape.Add(kProcessMemory, {}, resident_pages * getpagesize());
  }
  ReadDescriptors(scrape);
}

void PrimeCounters(const Registry& registry) {
  for (const auto& [name, registered] : registry.all()) {
    if (!registered.backend) continue;
    for (const auto& [reason, word] : kEndReasonLabels) {
      AddToCounter(kSandboxEndsMetric, {name, word}, 0);
    }
  }
  for (const ApprovalState state : {ApprovalState::kApproved, ApprovalState::kDenied,
                                    ApprovalState::kExpired, ApprovalState::kWithdrawn}) {
    AddToCounter(kApprovalsMetric, {NameOf(state)}, 0);
  }
}

}  // namespace sandboxd
