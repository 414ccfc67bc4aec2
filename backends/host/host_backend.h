#ifndef BACKENDS_HOST_HOST_BACKEND_H_
#define BACKENDS_HOST_HOST_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// `host`: commands run as the daemon's user, with no isolation and no limits. For development.
BackendFactory HostBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_HOST_HOST_BACKEND_H_
