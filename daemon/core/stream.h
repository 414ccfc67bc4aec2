// The two ends of a stream. Whoever is given one calls it once at a time, and stops at its first
// error. A slow end slows the other, so nothing piles up between them.

#ifndef DAEMON_CORE_STREAM_H_
#define DAEMON_CORE_STREAM_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"

namespace sandboxd {

// Takes the next item.
template <typename T>
using Sink = std::function<Task<absl::Status>(T)>;

// Yields the next item, or nothing at a clean end. A stream that was cut is an error.
template <typename T>
using Source = std::function<Task<absl::StatusOr<std::optional<T>>>()>;

}  // namespace sandboxd

#endif  // DAEMON_CORE_STREAM_H_
