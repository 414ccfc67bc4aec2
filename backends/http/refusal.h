#ifndef BACKENDS_HTTP_REFUSAL_H_
#define BACKENDS_HTTP_REFUSAL_H_

#include "absl/status/status.h"

namespace sandboxd::http {

// Notes on `error` the HTTP status with which an engine or a provider refused a call.
absl::Status AsRefusal(absl::Status error, int http_status);

// That status, or zero for any other error.
int RefusalOf(const absl::Status& status);

}  // namespace sandboxd::http

#endif  // BACKENDS_HTTP_REFUSAL_H_
