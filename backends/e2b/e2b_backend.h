#ifndef BACKENDS_E2B_E2B_BACKEND_H_
#define BACKENDS_E2B_E2B_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Sandboxes in E2B's Firecracker machines.
BackendFactory E2bBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_E2B_E2B_BACKEND_H_
