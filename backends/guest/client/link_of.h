#ifndef BACKENDS_GUEST_CLIENT_LINK_OF_H_
#define BACKENDS_GUEST_CLIENT_LINK_OF_H_

#include "backends/guest/client/guest_link.h"
#include "daemon/core/backend.h"

namespace sandboxd {

// For a backend that makes calls of its own. `sandbox` must have come from guest_sandbox.h.
GuestLink& LinkOf(Sandbox& sandbox);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_LINK_OF_H_
