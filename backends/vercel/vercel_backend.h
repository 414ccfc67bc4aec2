#ifndef BACKENDS_VERCEL_VERCEL_BACKEND_H_
#define BACKENDS_VERCEL_VERCEL_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Vercel Sandbox.
BackendFactory VercelBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_VERCEL_VERCEL_BACKEND_H_
