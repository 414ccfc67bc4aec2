#ifndef BACKENDS_FAKE_FAKE_BACKEND_H_
#define BACKENDS_FAKE_FAKE_BACKEND_H_

#include <memory>

#include "backends/fake/control.h"
#include "daemon/core/backend_factory.h"

namespace sandboxd {

// The backend `fake`, which runs nothing. A FakeService with the same `control` drives it.
BackendFactory FakeBackendFactory(std::shared_ptr<fake::Control> control);

}  // namespace sandboxd

#endif  // BACKENDS_FAKE_FAKE_BACKEND_H_
