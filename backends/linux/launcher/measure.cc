#include "backends/linux/launcher/measure.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "backends/linux/launcher/start_sandbox.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/tree_walker.h"

namespace sandboxd {
namespace {

// None if the directory has gone, as processes do.
std::vector<std::string> NamesIn(const std::string& path) {
  const Result<UniqueFd> directory = OpenAt(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (!directory.ok()) return {};
  Result<std::vector<std::string>> names = ListNames(directory->get(), path);
  return names.ok() ? *std::move(names) : std::vector<std::string>();
}

uint64_t MeasureRemovedFiles(const MeasuredSandbox& sandbox) {
  struct stat folder = {};
  if (sandbox.guest == 0 || stat(sandbox.folder.c_str(), &folder) != 0) return 0;
  // The sandbox's own /proc lists just its processes.
  const std::string proc = "/proc/" + std::to_string(sandbox.guest) + "/root/proc/";
  std::map<ino_t, uint64_t> removed;
  for (const std::string& process : NamesIn(proc)) {
    if (!ParseNumber(process)) continue;
    const std::string descriptors = proc + process + "/fd/";
    for (const std::string& fd : NamesIn(descriptors)) {
      struct stat file = {};
      if (stat((descriptors + fd).c_str(), &file) == 0 && file.st_nlink == 0 &&
          file.st_dev == folder.st_dev) {
        removed[file.st_ino] = file.st_blocks * S_BLKSIZE;
      }
    }
  }
  uint64_t bytes = 0;
  for (const auto& [inode, size] : removed) bytes += size;
  return bytes;
}

}  // namespace

Result<std::vector<uint64_t>> MeasureSandboxes(IdMode mode,
                                               const std::vector<MeasuredSandbox>& sandboxes) {
  std::vector<uint64_t> sizes(sandboxes.size());
  std::ranges::transform(sandboxes, sizes.begin(), MeasureRemovedFiles);
  if (mode == IdMode::kSingle) {
    // With a namespace's capabilities, the user can enter the directories that a sandbox has
    // closed. That comes second, because it puts the sandboxes' processes out of reach.
    const uid_t uid = geteuid();
    const gid_t gid = getegid();
    RETURN_IF_ERROR(Checked(unshare(CLONE_NEWUSER), "make a user namespace"));
    RETURN_IF_ERROR(MapSingleId("self", kSandboxUserId, uid, gid));
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    ASSIGN_OR_RETURN(const uint64_t visible, MeasureTree(AT_FDCWD, sandboxes[i].folder));
    sizes[i] += visible;
  }
  return sizes;
}

}  // namespace sandboxd
