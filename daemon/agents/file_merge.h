// Adding a generated file to a repository's own, and taking it out again.

#ifndef DAEMON_AGENTS_FILE_MERGE_H_
#define DAEMON_AGENTS_FILE_MERGE_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/agents/agent_values.h"

namespace sandboxd {

// A file's contents, or nothing if there is no such file.
using MaybeFile = std::optional<std::string>;

// Fails with kInvalidArgument if either is not in the format of `merge`.
absl::StatusOr<std::string> MergeFile(FileMerge merge, const MaybeFile& before,
                                      std::string_view added);

// What a file that was merged, and now holds `now`, would hold without `added`. That is `before`,
// byte for byte, unless the agent has changed it. Fails if such a change cannot be kept.
absl::StatusOr<MaybeFile> UnmergeFile(FileMerge merge, const MaybeFile& before,
                                      std::string_view added, const std::string& now);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_FILE_MERGE_H_
