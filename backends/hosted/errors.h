// How a provider's failures become the daemon's errors.

#ifndef BACKENDS_HOSTED_ERRORS_H_
#define BACKENDS_HOSTED_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "backends/hosted/config.h"
#include "backends/http/refusal.h"

namespace sandboxd::hosted {

inline constexpr int kNotFound = 404;
inline constexpr int kConflict = 409;

// The provider has answered with this HTTP status, or with what stands for it in gRPC. 401, 403,
// 408 and 5xx are kBackendUnavailable, 402 and 429 kBackendFull, and the rest kBackendFailed; a
// create turns 400 and 422 into kInvalidArgument. `words` are scrubbed.
absl::Status Refusal(const Config& config, int http_status, std::string_view words);

using http::RefusalOf;

// The provider has answered with success, but `what`, such as "it has no id". kBackendFailed.
absl::Status BadReply(const Config& config, std::string_view what);

// Whether the provider may have done what was asked in spite of this error: there was no answer
// (kBackendUnavailable), a BadReply, a 408, a 409 or a 5xx.
bool IsInDoubt(const absl::Status& status);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_ERRORS_H_
