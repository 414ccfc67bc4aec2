// The launcher: does for the daemon what a process with threads cannot, which is to enter and make
// user namespaces. plan.h says how it is driven. A failure is one line on stderr.

#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string>
#include <utility>

#include "backends/linux/launcher/make_layer.h"
#include "backends/linux/launcher/measure.h"
#include "backends/linux/launcher/mounts.h"
#include "backends/linux/launcher/plan.h"
#include "backends/linux/launcher/serve_forks.h"
#include "backends/linux/launcher/start_sandbox.h"
#include "backends/linux/launcher/user_namespace.h"
#include "backends/system/files.h"
#include "backends/system/tree_walker.h"

namespace sandboxd {
namespace {

Result<> HoldNamespace() {
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWUSER), "make a user namespace"));
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  RETURN_IF_ERROR(ReadAll(kLauncherHoldFd, "the daemon"));
  return Ok();
}

Result<LauncherPlan> ReadPlan() {
  ASSIGN_OR_RETURN(const std::string encoded, ReadAll(STDIN_FILENO, "the plan"));
  std::optional<LauncherPlan> plan = Decode<LauncherPlan>(encoded);
  if (!plan) return Failure{.message = "the launcher got no plan"};
  return *std::move(plan);
}

Result<> Main() {
  ASSIGN_OR_RETURN(LauncherPlan plan, ReadPlan());
  if (plan.serve_forks) {
    ASSIGN_OR_RETURN(const bool is_copy, ServeForks());
    if (!is_copy) return Ok();
    ASSIGN_OR_RETURN(plan, ReadPlan());
  }
  if (plan.hold_namespace) return HoldNamespace();
  if (plan.sandbox) return StartSandbox(plan.mode, *plan.sandbox);
  if (plan.measure) {
    ASSIGN_OR_RETURN(const auto sizes, MeasureSandboxes(plan.mode, *plan.measure));
    return WriteAll(STDOUT_FILENO, Encode(sizes), "the sizes");
  }
  if (plan.layer) {
    return WriteAll(STDOUT_FILENO, Encode(MakeLayer(plan.mode, *plan.layer)), "the report");
  }
  if (plan.export_tree) {
    return WriteAll(STDOUT_FILENO, Encode(ExportTree(plan.mode, *plan.export_tree)), "the report");
  }
  if (!plan.rehearse.empty()) {
    RETURN_IF_ERROR(TakeChargeOfFiles(plan.mode));
    RETURN_IF_ERROR(EnterPrivateMounts());
    return ApplyMounts(plan.rehearse);
  }
  if (plan.remove.empty()) return Ok();
  // A single user can open what it has closed, even if the host no longer allows namespaces.
  if (plan.mode != IdMode::kSingle) RETURN_IF_ERROR(TakeChargeOfFiles(plan.mode));
  return RemoveTree(AT_FDCWD, plan.remove);
}

}  // namespace
}  // namespace sandboxd

int main() {
  const sandboxd::Result<> result = sandboxd::Main();
  if (result.ok()) return 0;
  std::fprintf(stderr, "%s\n", result.status().message.c_str());
  return 1;
}
