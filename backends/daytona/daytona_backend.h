#ifndef BACKENDS_DAYTONA_DAYTONA_BACKEND_H_
#define BACKENDS_DAYTONA_DAYTONA_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Sandboxes at Daytona, through its v2 API.
BackendFactory DaytonaBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_DAYTONA_DAYTONA_BACKEND_H_
