#ifndef BACKENDS_LINUX_LAUNCHER_LAYER_WRITER_H_
#define BACKENDS_LINUX_LAUNCHER_LAYER_WRITER_H_

#include <cstdint>
#include <ctime>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "backends/linux/launcher/plan.h"
#include "backends/system/layer_entry.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"

namespace sandboxd {

// Whether a layer keeps this extended attribute. Those that steer overlayfs or grant rights it does
// not, but an `exact` copy of a tree keeps every `user.` attribute, and access control lists.
bool IsKeptAttribute(std::string_view name, bool exact);

bool IsAccessList(std::string_view attribute);

// The value of such an attribute, with `map` applied to each user and group that it names.
std::string MapAccessList(std::string list, const std::function<uint32_t(uint32_t)>& map);

// Builds a layer as overlayfs reads it with `userxattr`. Whatever the entries say, it touches
// nothing outside the layer's folder. Of two entries with one path, the later counts.
class LayerWriter {
 public:
  // Writes the contents of a file, and calls Spend for each part.
  using Fill = std::function<Result<>(int file)>;

  // The process must be in charge of the files: see TakeChargeOfFiles.
  static Result<LayerWriter> Begin(IdMode mode, const LayerPlan& plan);

  Result<> Add(const LayerEntry& entry, const Fill& fill = nullptr);

  // Takes back whatever was added at `path`.
  Result<> Remove(const std::string& path);

  // Fails if `bytes` more would go below the floor of free space, or beyond the plan's size.
  Result<> Spend(uint64_t bytes);

  // Fails once too many paths are kept in memory.
  Result<> Remember(const std::string& path);

  Result<> Finish();

 private:
  LayerWriter(UniqueFd root, std::optional<IdRange> ids, const LayerPlan& plan);

  // Makes the directories that are missing. The result is valid until the next call.
  Result<int> Enter(const std::string& directory);
  Result<> Clear(int parent, const std::string& name);
  Result<> AddDirectory(int parent, const std::string& name, const LayerEntry& entry);
  Result<> AddWhiteout(int parent, const std::string& name, const std::string& path);
  Result<> AddOther(int parent, const std::string& name, const LayerEntry& entry, const Fill& fill);
  Result<> Describe(int parent, const std::string& name, const LayerEntry& entry) const;
  uint32_t HostId(uint32_t id) const;

  UniqueFd root_;
  std::optional<IdRange> ids_;  // None if all files are the daemon's user's.
  bool exact_;
  uint64_t min_free_bytes_;
  uint64_t bytes_left_;
  uint64_t remembered_bytes_ = 0;
  uint64_t allowance_ = 0;  // What may be spent before the next look at the disk.
  std::optional<std::string> entered_path_;
  UniqueFd entered_;
  std::map<std::string, timespec> directory_times_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_LAYER_WRITER_H_
