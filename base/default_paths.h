// Where the daemon and its clients meet when nobody says otherwise. As the XDG specification asks,
// a variable that is empty or holds a relative path counts as unset.

#ifndef BASE_DEFAULT_PATHS_H_
#define BASE_DEFAULT_PATHS_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace sandboxd {

// /var/lib/sandboxd for root, else $XDG_STATE_HOME/sandboxd, else ~/.local/state/sandboxd. Fails
// if the user has no home.
absl::StatusOr<std::filesystem::path> DefaultStateDirectory();

// /run/sandboxd/sandboxd.sock for root, else $XDG_RUNTIME_DIR/sandboxd/sandboxd.sock, else
// sandboxd.sock in the default state folder.
absl::StatusOr<std::filesystem::path> DefaultSocketPath();

}  // namespace sandboxd

#endif  // BASE_DEFAULT_PATHS_H_
