#ifndef DAEMON_CORE_STORAGE_ARCHIVER_H_
#define DAEMON_CORE_STORAGE_ARCHIVER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace sandboxd {

struct ExportedPart {
  std::shared_ptr<const UniqueFd> file;  // It has no name.
  uint64_t size = 0;
  std::vector<std::string> skipped;  // The first few things that it lacks, for people.
};

// Takes a backend's contents to a backup and back, in a versioned form that only the backend reads.
// Contents consist of parts, such as layers, which several may share. Calls block, and any thread
// may make them.
class StorageArchiver {
 public:
  // Yields the next bytes, which are valid until it is called again. Empty at the end.
  using Bytes = absl::FunctionRef<absl::StatusOr<std::string_view>()>;

  virtual ~StorageArchiver() = default;

  // Their names are letters and digits.
  virtual absl::StatusOr<std::vector<std::string>> PartsOf(std::string_view handle) = 0;

  // The part must not be collected meanwhile.
  virtual absl::StatusOr<ExportedPart> Export(const std::string& part,
                                              const std::atomic<bool>& cancelled) = 0;

  // Makes the part anew, so that the handles which named it work again. It is held by nobody, and
  // is not synced.
  virtual absl::Status Import(const std::string& part, Bytes exported) = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_STORAGE_ARCHIVER_H_
