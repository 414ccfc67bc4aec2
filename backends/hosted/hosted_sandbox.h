#ifndef BACKENDS_HOSTED_HOSTED_SANDBOX_H_
#define BACKENDS_HOSTED_HOSTED_SANDBOX_H_

#include <chrono>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "backends/hosted/hosted_guest.h"
#include "daemon/core/backend.h"

namespace sandboxd::hosted {

// It alone owns `guest`, apart from calls that are under way.
std::unique_ptr<Sandbox> MakeHostedSandbox(std::shared_ptr<HostedGuest> guest);

// Takes Site::deadline out of such a sandbox's handle, and leaves the guest's own.
absl::StatusOr<std::optional<std::chrono::system_clock::time_point>> TakeDeadline(
    Placement& placement);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_HOSTED_SANDBOX_H_
