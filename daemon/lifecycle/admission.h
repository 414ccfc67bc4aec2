// Deciding what a request for a sandbox gets, before anything is made. No function here has
// effects.

#ifndef DAEMON_LIFECYCLE_ADMISSION_H_
#define DAEMON_LIFECYCLE_ADMISSION_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/config/policy.h"
#include "daemon/core/backend.h"
#include "daemon/store/records.h"

namespace sandboxd {

// A CreateSandboxRequest whose text is well-formed. What is empty or zero was not asked for.
struct SandboxRequest {
  RequestKey key;
  std::string name;
  std::string backend;
  Labels labels;
  Resources resources;
  std::optional<NetworkMode> network_mode;
  std::optional<Lease> lease;
  std::string user;
  std::string working_directory;
  Environment environment;
  std::optional<IsolationTier> minimum_tier;
  Capabilities required_capabilities;
};

// The record of the sandbox to make, still without its id, times and placement.
absl::StatusOr<SandboxRecord> Admit(SandboxRequest request, const Policy& policy,
                                    std::string_view backend, const BackendOffer& offer);

absl::Status CheckLease(const Lease& lease, const LeasePolicy& policy);

// Fails unless a request that asks for nothing is admitted with every default limit in force.
absl::Status CheckDefaultsEnforced(const Policy& policy, const BackendOffer& offer);

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_ADMISSION_H_
