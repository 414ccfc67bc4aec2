#ifndef BACKENDS_CLOUDFLARE_EXEC_EVENTS_H_
#define BACKENDS_CLOUDFLARE_EXEC_EVENTS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "base/async/task.h"

namespace sandboxd::cloudflare {

// At most one of these is set.
struct ExecEvent {
  std::string out;
  std::string err;
  std::optional<int64_t> exit_code;
};

// The next event in the reply to an exec. Do not call it after the exit.
Task<absl::StatusOr<ExecEvent>> ReadExecEvent(const hosted::Config& config,
                                              http::ResponseStream& events);

}  // namespace sandboxd::cloudflare

#endif  // BACKENDS_CLOUDFLARE_EXEC_EVENTS_H_
