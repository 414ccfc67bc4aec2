#ifndef BACKENDS_HOSTED_LINK_MARK_H_
#define BACKENDS_HOSTED_LINK_MARK_H_

#include <string>

#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/hosted/provider.h"
#include "base/async/task.h"

namespace sandboxd::hosted {

// Skips what a shell says before the guest's mark. Returns the word of the mark, and leaves what
// followed it in `output`.
Task<absl::StatusOr<std::string>> AwaitMark(const Config& config, Pipe& pipe, std::string& output);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_LINK_MARK_H_
