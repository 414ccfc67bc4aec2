// The file `format` of a state folder, which is one version for all that the folder holds. Every
// call blocks.

#ifndef DAEMON_STORE_STATE_FORMAT_H_
#define DAEMON_STORE_STATE_FORMAT_H_

#include <filesystem>

#include "absl/status/status.h"

namespace sandboxd {

// Raise it with any change to what a state folder holds that an older daemon could not read, and
// mark the folder before the first such write.
inline constexpr int kStateFormat = 1;

// Fails for a folder that a newer sandboxd has written, or whose restore has not finished. It only
// reads, and takes no lock, so call it before anything else opens the folder.
absl::Status CheckStateFormat(const std::filesystem::path& folder);

// Does nothing if the folder has this mark already.
absl::Status MarkStateFormat(const std::filesystem::path& folder);

absl::Status MarkRestoring(const std::filesystem::path& folder);
bool IsMarkedRestoring(const std::filesystem::path& folder);

std::filesystem::path StateFormatFile(const std::filesystem::path& folder);

}  // namespace sandboxd

#endif  // DAEMON_STORE_STATE_FORMAT_H_
