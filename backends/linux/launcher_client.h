#ifndef BACKENDS_LINUX_LAUNCHER_CLIENT_H_
#define BACKENDS_LINUX_LAUNCHER_CLIENT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/linux/launcher/plan.h"
#include "backends/linux/launcher_forker.h"
#include "backends/local/helper_process.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"

namespace sandboxd {

// Runs the launcher. Its calls block, and once it is set up any thread may make them.
class LauncherClient {
 public:
  // A process in a new user namespace with no id maps yet. It ends with this object.
  struct HeldNamespace {
    HelperProcess process;
    UniqueFd hold;
  };

  static Result<LauncherClient> Load();

  IdMode mode() const { return mode_; }
  // kSubordinate comes with its user namespace.
  void SetMode(IdMode mode, UniqueFd user_namespace = UniqueFd());

  Result<HeldNamespace> HoldNamespace() const;

  // `prepare` runs while the launcher starts. `folder` is the sandbox's, and `descriptors` are the
  // guest's.
  Result<HelperProcess> StartSandbox(const std::function<Result<SandboxPlan>()>& prepare,
                                     int folder, std::map<int, int> descriptors) const;

  // Removes the entry `name` of `folder`, whichever of the sandboxes' ids own what it holds.
  // Succeeds if there is none.
  Result<> Remove(const std::filesystem::path& folder, std::string name) const;

  // `entries` is for kLauncherEntriesFd, and `directory` is where the plan's sources start.
  Result<HelperProcess> StartLayer(LayerPlan plan, int entries = -1, int directory = -1) const;
  // `stream` is for kLauncherEntriesFd. AwaitLayer gives the report.
  Result<HelperProcess> StartExport(LayerSource tree, int stream) const;
  // Fails with the report's failure.
  static Result<LayerReport> AwaitLayer(HelperProcess& launcher);

  Result<> Rehearse(std::vector<MountStep> steps, int directory) const;

  Result<std::vector<uint64_t>> Measure(std::vector<MeasuredSandbox> sandboxes) const;

 private:
  LauncherClient(UniqueFd launcher_program, UniqueFd guest_program);

  // A copy of the forker starts sooner than a new program. `options` must have a directory.
  HelperProcess::Options Forked(HelperProcess::Options options) const;
  HelperProcess::Options OptionsFor(LauncherPlan plan, int directory = -1,
                                    std::map<int, int> descriptors = {}) const;

  UniqueFd launcher_program_;
  UniqueFd guest_program_;
  std::unique_ptr<LauncherForker> forker_;
  IdMode mode_ = IdMode::kSingle;
  UniqueFd user_namespace_;
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_CLIENT_H_
