// Deciding what a request for a sandbox gets, before anything is made. No function here has
// effects.

#ifndef DAEMON_LIFECYCLE_ADMISSION_H_
#define DAEMON_LIFECYCLE_ADMISSION_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/config/policy.h"
#include "daemon/core/backend.h"
#include "daemon/store/records.h"

namespace sandboxd {

class Preparation;

struct NetworkRequest {
  std::optional<NetworkMode> mode;
  std::vector<EgressRule> rules;
};

// A CreateSandboxRequest whose text is well-formed. What is empty or zero was not asked for.
struct SandboxRequest {
  RequestKey key;
  std::string name;
  std::string backend;
  Labels labels;
  Resources resources;
  NetworkRequest network;
  std::vector<std::string> secrets;
  ActionPolicy policy;
  std::optional<Lease> lease;
  std::string user;
  std::string working_directory;
  Environment environment;
  std::optional<IsolationTier> minimum_tier;
  Capabilities required_capabilities;
  std::string native;
  std::string template_name;
  std::string image;  // A reference in full.
  std::string snapshot;
  ContentsLink root;  // The snapshot, once that is found.
  std::vector<Mount> mounts;
  std::shared_ptr<Preparation> preparation;
};

// The record of the sandbox to make, still without its id, owner, times and placement.
absl::StatusOr<SandboxRecord> Admit(SandboxRequest request, const Policy& policy,
                                    std::string_view backend, const BackendOffer& offer);

absl::StatusOr<NetworkPolicy> GrantNetwork(NetworkRequest asked, std::string_view backend,
                                           const BackendOffer& offer);

// Fails with kCapabilityMissing. `needed_by` is such as "secrets".
absl::Status Need(Capability capability, std::string_view needed_by, std::string_view backend,
                  const BackendOffer& offer);

// The same for all that a pause of this sandbox needs.
absl::Status NeedForPause(const SandboxSpec& spec, std::string_view needed_by,
                          std::string_view backend, const BackendOffer& offer);

// `whose` is such as "the request's".
absl::Status CheckTier(std::optional<IsolationTier> minimum, std::string_view whose,
                       std::string_view backend, IsolationTier tier);

absl::Status CheckLease(const Lease& lease, const LeasePolicy& policy);

// Fails unless a request that asks for nothing is admitted with every default limit in force.
absl::Status CheckDefaultsEnforced(const Policy& policy, const BackendOffer& offer);

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_ADMISSION_H_
