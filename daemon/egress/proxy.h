// The egress proxy, which docs/proxy.md describes.

#ifndef DAEMON_EGRESS_PROXY_H_
#define DAEMON_EGRESS_PROXY_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "daemon/audit/audit_log.h"
#include "daemon/egress/egress.h"
#include "daemon/egress/rules/egress_settings.h"
#include "daemon/policy/approver.h"
#include "daemon/secrets/secret_store.h"

namespace sandboxd {

// Fails if they are not certificates.
absl::Status CheckExtraRoots(const EgressSettings& settings);

// Fails as CheckExtraRoots does. It touches no file and starts no thread
// until a sandbox gets egress. `secrets`, `approver` and `audit` must outlive the result.
absl::StatusOr<std::unique_ptr<Egress>> MakeEgress(const EgressSettings& settings,
                                                   const std::filesystem::path& state_dir,
                                                   SecretStore& secrets, Approver& approver,
                                                   AuditLog& audit);

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_PROXY_H_
