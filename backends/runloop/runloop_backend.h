#ifndef BACKENDS_RUNLOOP_RUNLOOP_BACKEND_H_
#define BACKENDS_RUNLOOP_RUNLOOP_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// A Runloop devbox for each sandbox.
BackendFactory RunloopBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_RUNLOOP_RUNLOOP_BACKEND_H_
