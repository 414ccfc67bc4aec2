// The reason that the daemon gave for an error.

#ifndef CLIENTS_CPP_ERRORS_H_
#define CLIENTS_CPP_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "sandboxd/v1/errors.pb.h"

namespace sandboxd::client {

// ERROR_REASON_UNSPECIFIED for OK, for an error that did not come from the daemon, and for a reason
// that is newer than this library.
v1::ErrorReason ReasonOf(const absl::Status& status);

// Whether a write to stdin failed only because the command takes no more input.
bool IsInputUnwanted(const absl::Status& status);

// `name` is a reason as the daemon sends it, such as SANDBOX_NOT_FOUND.
absl::Status WithReason(absl::Status status, std::string_view name);

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_ERRORS_H_
