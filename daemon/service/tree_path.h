#ifndef DAEMON_SERVICE_TREE_PATH_H_
#define DAEMON_SERVICE_TREE_PATH_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// A name from an archive as TreeEntry wants it: without empty and "." parts, and so empty for the
// root. Fails with kInvalidArchive if it could lead out of the tree, or is no path at all.
absl::StatusOr<std::string> NormalTreePath(std::string_view name);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TREE_PATH_H_
