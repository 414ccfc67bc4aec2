// The file calls that may have a whole tree to work through. Paths are absolute.

#ifndef BACKENDS_GUEST_PROGRAM_MOVE_AND_REMOVE_H_
#define BACKENDS_GUEST_PROGRAM_MOVE_AND_REMOVE_H_

#include <string>

#include "backends/guest/program/account.h"
#include "backends/system/result.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

// Across mounts it copies, and removes the source only once the copy is in place.
Task<Result<>> MovePath(const Account& account, const std::string& path,
                        const MoveOptions& options);

Task<Result<>> RemovePath(const Account& account, const std::string& path, bool recursive);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_MOVE_AND_REMOVE_H_
