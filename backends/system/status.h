// Where Results enter the daemon.

#ifndef BACKENDS_SYSTEM_STATUS_H_
#define BACKENDS_SYSTEM_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/system/result.h"
#include "daemon/core/error.h"

namespace sandboxd {

// For a backend's own work on the host. The caller named none of its files, so apart from a lack of
// space or descriptors every failure is the backend's.
inline absl::Status BackendStatus(const Failure& failure) {
  const bool exhausted =
      failure.reason == Reason::kNoSpace || failure.reason == Reason::kLimitReached;
  return MakeError(exhausted ? failure.reason : Reason::kBackendFailed, failure.message);
}

inline absl::Status BackendStatus(const Result<>& result) {
  return result.ok() ? absl::OkStatus() : BackendStatus(result.status());
}

template <typename T>
absl::StatusOr<T> BackendStatusOr(Result<T> result) {
  if (!result.ok()) return BackendStatus(result.status());
  return *std::move(result);
}

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_STATUS_H_
