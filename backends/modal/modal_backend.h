#ifndef BACKENDS_MODAL_MODAL_BACKEND_H_
#define BACKENDS_MODAL_MODAL_BACKEND_H_

#include "daemon/core/backend_factory.h"

namespace sandboxd {

// Sandboxes at Modal. See docs/providers/modal.md.
BackendFactory ModalBackendFactory();

}  // namespace sandboxd

#endif  // BACKENDS_MODAL_MODAL_BACKEND_H_
