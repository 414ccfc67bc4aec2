// Errors that carry a Reason to the caller.

#ifndef DAEMON_CORE_ERROR_H_
#define DAEMON_CORE_ERROR_H_

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "daemon/core/reason.h"

namespace sandboxd {

// The canonical code that goes with `reason`; kUnknown if it is no Reason.
absl::StatusCode CodeOf(Reason reason);

absl::Status MakeError(Reason reason, std::string_view message);

// The parts name the cause and, where there is one, the remedy. Pass users' text through Quoted.
template <typename... Parts>
absl::Status Error(Reason reason, const Parts&... parts) {
  return MakeError(reason, absl::StrCat(parts...));
}

// Empty for OK, and for an error that was not made here.
std::optional<Reason> ReasonOf(const absl::Status& status);

}  // namespace sandboxd

#endif  // DAEMON_CORE_ERROR_H_
