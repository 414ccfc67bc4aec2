// The daemon as a Unix process: what it inherits, and how it is told to stop.

#ifndef DAEMON_PROCESS_H_
#define DAEMON_PROCESS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/unique_fd.h"

namespace sandboxd {

// Puts the umask, the descriptors and their limit in a known state, whatever the parent left. No
// inherited descriptor reaches a child. Call it first.
absl::Status PrepareProcess();

// Takes over an inherited descriptor that is open for writing. If it is a standard one, /dev/null
// takes its place. Call it before anything is opened.
absl::StatusOr<UniqueFd> ClaimForWriting(int fd);

enum class OnHangUp : uint8_t { kReload, kStop };

// Does the same for signals. Call it before there is another thread.
absl::Status CatchSignals(OnHangUp on_hang_up);

// From now on the end of stdin is a request to stop.
absl::Status StopAtEndOfInput();

// Returns once SIGTERM or SIGINT has come, or any other request to stop.
Task<> AwaitStopRequest();

// Returns once SIGHUP has come since it last returned.
Task<> AwaitReloadRequest();

}  // namespace sandboxd

#endif  // DAEMON_PROCESS_H_
