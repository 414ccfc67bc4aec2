#ifndef BACKENDS_LINUX_MOUNT_PLAN_H_
#define BACKENDS_LINUX_MOUNT_PLAN_H_

#include <cstdint>
#include <vector>

#include "backends/linux/launcher/plan.h"
#include "backends/linux/root_template.h"

namespace sandboxd {

struct MountOptions {
  bool has_root_user = false;
  uint64_t disk_in_memory_bytes =
      0;                      // If not zero, its writable files are on a tmpfs of this size.
  uint64_t memory_bytes = 0;  // The sandbox's limit, if any.
};

// The steps that build a sandbox's file tree at `root.path`. Makes no system calls.
std::vector<MountStep> PlanMounts(const RootTemplate& root, const MountOptions& options);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_MOUNT_PLAN_H_
