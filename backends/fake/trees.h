#ifndef BACKENDS_FAKE_TREES_H_
#define BACKENDS_FAKE_TREES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/fake/volume.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"
#include "daemon/core/stream.h"

namespace sandboxd::fake {

// Work on a directory with all that it holds. Other calls may change it meanwhile.

Task<absl::Status> SendTree(Volume& volume, std::string path, std::vector<std::string> exclude,
                            Sink<TreeItem> reader);

Task<absl::StatusOr<TreeSummary>> ReceiveTree(Volume& volume, std::string path,
                                              Source<TreeItem> items);

// As `rm -r`.
Task<absl::Status> RemoveTree(Volume& volume, Place root);

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_TREES_H_
