#ifndef BACKENDS_HOSTED_OFFER_H_
#define BACKENDS_HOSTED_OFFER_H_

#include "absl/status/status.h"
#include "backends/hosted/config.h"
#include "daemon/core/backend.h"

namespace sandboxd::hosted {

// What `doctor` shows. `access` is the outcome of Provider::CheckAccess, unless a value is missing.
BackendOffer OfferOf(const Config& config, const absl::Status& access);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_OFFER_H_
