#include "backends/linux/launcher_client.h"

#include <cerrno>
#include <optional>
#include <string>
#include <utility>

#include "backends/local/sealed_program.h"
#include "backends/system/files.h"

// NOLINTNEXTLINE(readability-identifier-naming,modernize-avoid-c-arrays): made by embed.bzl.
extern "C" const char sandboxd_launcher_begin[], sandboxd_launcher_end[];

namespace sandboxd {

Result<LauncherClient> LauncherClient::Load() {
  ASSIGN_OR_RETURN(UniqueFd launcher, SealProgram("sandboxd-launcher", {sandboxd_launcher_begin,
                                                                        sandboxd_launcher_end}));
  ASSIGN_OR_RETURN(UniqueFd guest, SealGuestProgram());
  return LauncherClient(std::move(launcher), std::move(guest));
}

LauncherClient::LauncherClient(UniqueFd launcher_program, UniqueFd guest_program)
    : launcher_program_(std::move(launcher_program)),
      guest_program_(std::move(guest_program)),
      forker_(std::make_unique<LauncherForker>(launcher_program_.get())) {}

void LauncherClient::SetMode(IdMode mode, UniqueFd user_namespace) {
  mode_ = mode;
  user_namespace_ = std::move(user_namespace);
}

HelperProcess::Options LauncherClient::OptionsFor(LauncherPlan plan, int directory,
                                                  std::map<int, int> descriptors) const {
  plan.mode = mode_;
  if (user_namespace_.valid()) descriptors[kLauncherUserNamespaceFd] = user_namespace_.get();
  return {.argv = {"sandboxd-launcher"},
          .program = launcher_program_.get(),
          .directory = directory,
          .descriptors = std::move(descriptors),
          .input = [plan = std::move(plan)] { return Encode(plan); }};
}

HelperProcess::Options LauncherClient::Forked(HelperProcess::Options options) const {
  options.spawn = std::bind_front(&LauncherForker::Fork, forker_.get());
  return options;
}

Result<LauncherClient::HeldNamespace> LauncherClient::HoldNamespace() const {
  ASSIGN_OR_RETURN(SocketPair hold, MakeSocketPair());
  ASSIGN_OR_RETURN(HelperProcess process,
                   HelperProcess::Start(OptionsFor({.hold_namespace = true}, -1,
                                                   {{kLauncherHoldFd, hold.theirs.get()}})));
  RETURN_IF_ERROR(process.ExpectNoComplaint());
  return HeldNamespace{std::move(process), std::move(hold.ours)};
}

Result<HelperProcess> LauncherClient::StartSandbox(
    const std::function<Result<SandboxPlan>()>& prepare, int folder,
    std::map<int, int> descriptors) const {
  descriptors[kLauncherGuestProgramFd] = guest_program_.get();
  HelperProcess::Options options = Forked(OptionsFor({}, folder, std::move(descriptors)));
  options.input = [&]() -> Result<std::string> {
    LauncherPlan plan = {.mode = mode_};
    ASSIGN_OR_RETURN(plan.sandbox, prepare());
    return Encode(plan);
  };
  return HelperProcess::Start(options);
}

Result<> LauncherClient::Remove(const std::filesystem::path& folder, std::string name) const {
  const Result<UniqueFd> directory = OpenAt(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
  if (directory.FailedWith(ENOENT)) return Ok();
  RETURN_IF_ERROR(directory);
  RETURN_IF_ERROR(
      HelperProcess::Run(Forked(OptionsFor({.remove = std::move(name)}, directory->get()))));
  return Ok();
}

Result<HelperProcess> LauncherClient::StartLayer(LayerPlan plan, int entries, int directory) const {
  std::map<int, int> descriptors;
  if (entries >= 0) descriptors[kLauncherEntriesFd] = entries;
  return HelperProcess::Start(OptionsFor({.layer = std::move(plan)}, directory, descriptors));
}

Result<HelperProcess> LauncherClient::StartExport(LayerSource tree, int stream) const {
  return HelperProcess::Start(
      OptionsFor({.export_tree = std::move(tree)}, -1, {{kLauncherEntriesFd, stream}}));
}

Result<LayerReport> LauncherClient::AwaitLayer(HelperProcess& launcher) {
  ASSIGN_OR_RETURN(const std::string output, launcher.ReadOutput());
  RETURN_IF_ERROR(launcher.Wait());
  std::optional<LayerReport> report = Decode<LayerReport>(output);
  if (!report) return Failure{.message = "the launcher made no report"};
  if (report->failure) return *report->failure;
  return *std::move(report);
}

Result<> LauncherClient::Rehearse(std::vector<MountStep> steps, int directory) const {
  RETURN_IF_ERROR(HelperProcess::Run(OptionsFor({.rehearse = std::move(steps)}, directory)));
  return Ok();
}

Result<std::vector<uint64_t>> LauncherClient::Measure(
    std::vector<MeasuredSandbox> sandboxes) const {
  const size_t count = sandboxes.size();
  ASSIGN_OR_RETURN(const std::string output,
                   HelperProcess::Run(OptionsFor({.measure = std::move(sandboxes)})));
  std::optional<std::vector<uint64_t>> sizes = Decode<std::vector<uint64_t>>(output);
  if (!sizes || sizes->size() != count) return Failure{.message = "the launcher measured nothing"};
  return *std::move(sizes);
}

}  // namespace sandboxd
