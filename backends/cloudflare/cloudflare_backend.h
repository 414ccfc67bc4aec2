#ifndef BACKENDS_CLOUDFLARE_CLOUDFLARE_BACKEND_H_
#define BACKENDS_CLOUDFLARE_CLOUDFLARE_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Containers behind Cloudflare's sandbox bridge, or behind the Worker in deploy/cloudflare.
BackendFactory CloudflareBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_CLOUDFLARE_CLOUDFLARE_BACKEND_H_
