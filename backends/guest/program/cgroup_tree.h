#ifndef BACKENDS_GUEST_PROGRAM_CGROUP_TREE_H_
#define BACKENDS_GUEST_PROGRAM_CGROUP_TREE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/guest/program/process_tree.h"
#include "backends/guest/program/reaper.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"

namespace sandboxd {

// Gives each command a cgroup. Making one costs as much as a fork, so empty ones are used again.
// It must outlive its trees.
class CgroupTrees {
 public:
  // Works on the descriptors that guest_config.h names.
  CgroupTrees(const GuestConfig& config, Reaper& reaper);

  Result<std::unique_ptr<ProcessTree>> Make();

 private:
  class Tree;
  struct Cgroup {
    std::string name;
    UniqueFd directory;
    uint64_t oom_kills = 0;  // Of earlier commands.
  };

  CgroupVersion version_;
  uint32_t tasks_files_;
  Reaper& reaper_;
  UniqueFd parent_;  // kGuestCgroupFd, as one that can be locked.
  uint64_t made_ = 0;
  std::vector<Cgroup> spare_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_CGROUP_TREE_H_
