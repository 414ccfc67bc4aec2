#ifndef BACKENDS_LINUX_SANDBOX_MAKER_H_
#define BACKENDS_LINUX_SANDBOX_MAKER_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/guest/protocol/guest_config.h"
#include "backends/linux/cgroups.h"
#include "backends/linux/inner_kernel.h"
#include "backends/linux/launcher/plan.h"
#include "backends/linux/launcher_client.h"
#include "backends/linux/mount_plan.h"
#include "backends/linux/root_template.h"
#include "backends/local/sandbox_folder.h"
#include "backends/system/result.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// The blocking work on sandboxes. Once it is set up, any thread may call its const methods.
class SandboxMaker {
 public:
  // `kernel` is null for the host's, and must otherwise outlive this.
  SandboxMaker(std::filesystem::path directory, LauncherClient launcher, InnerKernel* kernel);

  LauncherClient& launcher() { return launcher_; }
  const LauncherClient& launcher() const { return launcher_; }
  const Cgroups* cgroups() const { return cgroups_.get(); }
  InnerKernel* kernel() const { return kernel_; }
  Dialling dialling() const { return kernel_ != nullptr ? Dialling::kPassed : Dialling::kDirect; }
  bool uses_disk_images() const { return !make_ext4_.empty(); }

  // Null for no cgroups.
  void UseCgroups(std::unique_ptr<Cgroups> cgroups) { cgroups_ = std::move(cgroups); }
  // The path of mkfs.ext4, or "" to keep limited disks in memory.
  void UseDiskImages(std::string make_ext4) { make_ext4_ = std::move(make_ext4); }
  // Makes a root template and the filters, and removes the templates that are no longer used.
  Result<> Prepare();

  // A guest that is confined and can be dialled, and may still be starting.
  struct Made {
    pid_t guest;
    // It has ended. Its stderr says why, if the guest does not start.
    std::shared_ptr<HelperProcess> launcher;
  };
  Result<Made> Make(const std::string& id, const Resources& limits, IdRange ids, GuestConfig config,
                    const FileSources& sources = {}) const;
  Result<> Destroy(const std::string& id) const;

  // Fails unless the state folder can hold an overlay.
  Result<> TryOverlay(const std::string& id) const;

  // Also wakes a guest that a daemon died without waking.
  Result<> SetPaused(const std::string& id, bool paused) const;

  // Makes the layer of `plan` from the sandbox's own files, and holds the sandbox still meanwhile.
  Result<LayerReport> CopyDisk(const std::string& id, bool disk_is_limited, bool has_layers,
                               LayerPlan plan) const;

  // Where the sandbox's ids start, as Make was given them.
  std::optional<uint32_t> FirstIdOf(const std::string& id) const;

  // Only with an inner kernel.
  std::string ExplainEnd(const std::string& id) const;

  // The space that each takes on the host, with what has changed in its writable volumes since it
  // was made.
  Result<std::vector<uint64_t>> MeasureDisks(const std::vector<std::string>& ids) const;
  Result<Usage> MeasureUsage(const std::string& id, bool disk_is_limited, Usage reported) const;

 private:
  SandboxFolder FolderOf(const std::string& id) const { return {directory_, id}; }
  Result<> MakeDiskImage(int folder, uint64_t bytes) const;
  Result<SandboxPlan> Plan(const std::string& id, const Resources& limits, IdRange ids,
                           const FileSources& sources) const;
  pid_t GuestOf(const std::string& id) const;

  std::filesystem::path directory_;
  LauncherClient launcher_;
  InnerKernel* kernel_;
  mutable OldRootTemplates old_roots_;
  std::unique_ptr<Cgroups> cgroups_;
  std::string make_ext4_;
  std::string root_name_;
  RootTemplate root_;
  std::string filter_;
  std::string filter_with_clone3_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_SANDBOX_MAKER_H_
