#ifndef BACKENDS_LINUX_VOLUME_GUARD_H_
#define BACKENDS_LINUX_VOLUME_GUARD_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "backends/linux/disk_guard.h"
#include "backends/system/result.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// Bounds the size of each volume. A volume is a plain folder, so it is measured while sandboxes can
// write to it. Once it is too large they are evicted, and no other may write to it.
class VolumeGuard {
 public:
  struct Volume {
    std::string tree;
    std::string name;
  };
  // The space that a tree takes.
  using Measure = std::function<Task<Result<uint64_t>>(std::string)>;

  // `key` is that of `max_bytes` in the config. `disk` must outlive this.
  VolumeGuard(uint64_t max_bytes, std::string key, DiskGuard& disk, Measure measure);

  // kNoSpace if one of them has been found too large.
  absl::Status CheckRoom(const std::vector<Volume>& volumes) const;

  // Watches the volumes to which the sandbox `id` can write, until it is removed.
  void Add(const std::string& id, const std::vector<Volume>& volumes);
  void Remove(const std::string& id);

 private:
  struct Watched {
    std::string name;
    std::set<std::string> writers;
    uint64_t admitted = 0;  // How many there have been.
    std::chrono::steady_clock::time_point due;
  };

  Task<> Patrol();
  Task<> Inspect(std::string tree);
  std::string Describe(const std::string& name, uint64_t bytes) const;

  const uint64_t max_bytes_;
  const std::string key_;
  DiskGuard& disk_;
  const Measure measure_;
  std::map<std::string, Watched> watched_;  // By tree. Only the patrol erases one.
  std::map<std::string, uint64_t> too_large_;
  TaskGroup patrol_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_VOLUME_GUARD_H_
