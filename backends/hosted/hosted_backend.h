#ifndef BACKENDS_HOSTED_HOSTED_BACKEND_H_
#define BACKENDS_HOSTED_HOSTED_BACKEND_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/hosted/provider.h"
#include "backends/hosted/traits.h"
#include "daemon/core/backend_factory.h"

namespace sandboxd::hosted {

// Reads the provider's own keys from its table, and makes the adapter. It dials nothing, and
// `config` does not outlive the call.
using Configure =
    std::function<absl::StatusOr<std::unique_ptr<Provider>>(Settings& table, Config& config)>;

// The backend for one provider, for its line in daemon/backends.cc. backends/e2b is the example.
BackendFactory HostedBackendFactory(Traits traits, Configure configure);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_HOSTED_BACKEND_H_
