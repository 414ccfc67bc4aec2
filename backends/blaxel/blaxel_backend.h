#ifndef BACKENDS_BLAXEL_BLAXEL_BACKEND_H_
#define BACKENDS_BLAXEL_BLAXEL_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Sandboxes at Blaxel. See docs/providers/blaxel.md.
BackendFactory BlaxelBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_BLAXEL_BLAXEL_BACKEND_H_
