#ifndef DAEMON_SERVICE_TAR_PARSER_H_
#define DAEMON_SERVICE_TAR_PARSER_H_

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

// Turns an uncompressed tar archive into a tree, or fails with kInvalidArchive. `read` yields the
// next bytes, or nothing at their end; all of them are read. `emit` returns whether to go on.
// Contents come in pieces of at most kFileChunkBytes, with the holes of sparse files filled in.
absl::Status ParseTar(absl::FunctionRef<std::optional<std::string>()> read,
                      absl::FunctionRef<bool(TreeItem)> emit);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TAR_PARSER_H_
