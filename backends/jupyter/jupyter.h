#ifndef BACKENDS_JUPYTER_JUPYTER_H_
#define BACKENDS_JUPYTER_JUPYTER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "backends/hosted/traits.h"
#include "daemon/core/settings.h"

namespace sandboxd::jupyter {

// Unless the key `provider_contexts` is false, has Python contexts use the interpreter server of a
// sandbox that has one on `port`. E2B's JavaScript kernel loses its variables at an interrupt, so
// that one is left alone.
absl::Status OfferContexts(Settings& table, uint16_t port, hosted::Traits& traits);

}  // namespace sandboxd::jupyter

#endif  // BACKENDS_JUPYTER_JUPYTER_H_
