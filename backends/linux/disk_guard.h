#ifndef BACKENDS_LINUX_DISK_GUARD_H_
#define BACKENDS_LINUX_DISK_GUARD_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// Keeps a floor of free space on the file system that sandboxes share with the daemon's state, by
// evicting the sandbox that has grown most.
class DiskGuard {
 public:
  // The space that each of these sandboxes takes.
  using Measure = std::function<Task<Result<std::vector<uint64_t>>>(std::vector<std::string>)>;

  // The floor is at most a tenth of the file system that holds `directory`.
  DiskGuard(std::filesystem::path directory, uint64_t floor_bytes, Measure measure);

  // kNoSpace while free space is below the floor.
  absl::Status CheckRoom() const;

  uint64_t floor() const { return ReadSpace().floor; }
  uint64_t used() const { return ReadSpace().used; }

  // The least time in which sandboxes could write this much.
  static std::chrono::milliseconds TimeToWrite(uint64_t bytes);

  void Add(const std::string& id);
  // Call it once the sandbox's files are gone.
  void Remove(const std::string& id);

  // Ends a sandbox for another cause than the floor.
  void Evict(const std::string& id, std::string why);

  Task<Ending> AwaitEviction(std::string id);

 private:
  struct Space {
    uint64_t free = 0;
    uint64_t floor = 0;
    uint64_t used = 0;
  };
  struct Guarded {
    uint64_t baseline = 0;  // Its size at the last eviction.
    std::optional<Ending> eviction;
  };

  Space ReadSpace() const;
  Task<> Patrol();
  // Returns the id of the evicted sandbox, if one had grown enough to matter.
  Task<std::optional<std::string>> EvictOne(uint64_t floor);
  Task<> AwaitRemoval(std::string id);

  std::filesystem::path directory_;
  uint64_t floor_bytes_;
  Measure measure_;
  std::map<std::string, Guarded> sandboxes_;
  Condition evicted_;
  Condition removed_;
  TaskGroup patrol_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_DISK_GUARD_H_
