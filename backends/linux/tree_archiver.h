#ifndef BACKENDS_LINUX_TREE_ARCHIVER_H_
#define BACKENDS_LINUX_TREE_ARCHIVER_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/linux/launcher_client.h"
#include "backends/linux/tree_store.h"
#include "daemon/core/storage_archiver.h"

namespace sandboxd {

// A part is a tree of the store. Its owners are written as a sandbox sees them, so a backup can go
// to a host with other ids. docs/state.md has the format.
class TreeArchiver : public StorageArchiver {
 public:
  // Files in the store have the owners `ids`. The first two must outlive this.
  TreeArchiver(const LauncherClient& launcher, TreeStore& store, IdRange ids,
               uint64_t min_free_bytes)
      : launcher_(launcher), store_(store), ids_(ids), min_free_bytes_(min_free_bytes) {}

  absl::StatusOr<std::vector<std::string>> PartsOf(std::string_view handle) override;
  absl::StatusOr<ExportedPart> Export(const std::string& part,
                                      const std::atomic<bool>& cancelled) override;
  absl::Status Import(const std::string& part, Bytes exported) override;

 private:
  std::string FirstLine() const;
  // Returns the bytes that it has read beyond that line.
  absl::StatusOr<std::string> CheckFirstLine(Bytes exported) const;

  const LauncherClient& launcher_;
  TreeStore& store_;
  const IdRange ids_;
  const uint64_t min_free_bytes_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_TREE_ARCHIVER_H_
