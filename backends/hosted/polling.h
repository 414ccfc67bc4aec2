#ifndef BACKENDS_HOSTED_POLLING_H_
#define BACKENDS_HOSTED_POLLING_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "backends/json/json.h"
#include "base/async/task.h"

namespace sandboxd::hosted {

// `words` are parted by spaces.
bool IsAmong(std::string_view word, std::string_view words);

// Reads `target` for as long as its text at `pointer` is among the words of `passing`, but no
// longer than the config's create_timeout, and returns the last reply.
Task<absl::StatusOr<Json>> AwaitSettled(const Api& api, std::string target,
                                        std::string_view passing,
                                        std::string_view pointer = "/status");

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_POLLING_H_
