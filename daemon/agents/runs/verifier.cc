#include "daemon/agents/runs/verifier.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/core/outcome_text.h"
#include "daemon/storage/catalog.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxShownScriptBytes = 1024;
constexpr const char* kForkLabel = "sandboxd/verifies";

}  // namespace

absl::Status CheckVerifiable(AgentPlan& plan, std::string_view backend, const BackendOffer& offer) {
  if (plan.task.aftermath.verify.empty() ||
      offer.capabilities.contains(Capability::kNetworkIsolation)) {
    return absl::OkStatus();
  }
  const std::string cause =
      absl::StrCat("the backend ", Quoted(backend), " lacks NETWORK_ISOLATION");
  if (plan.task.description.strict) {
    return Error(Reason::kCapabilityMissing, cause,
                 ", so verify would have a network; choose another, or set strict to false");
  }
  plan.warnings.push_back(cause + ", so verification has a network");
  return absl::OkStatus();
}

Task<> DeleteFork(const RunParts& parts, RunRecord& record) {
  if (!record.may_have_fork) co_return;
  const auto fork = co_await parts.sandboxes.DeleteByRequest(record.caller, record.key);
  if (!fork.ok()) {
    record.Warn(absl::StrCat("the fork stays until its lease ends: ", fork.status().message()));
  }
  // A snapshot goes on when its call is cancelled.
  const absl::StatusOr<SandboxView> original =
      co_await parts.sandboxes.Get(record.caller, record.sandbox_id);
  while (original.ok() && ((*original)->copying || (*original)->updating)) {
    co_await Sleep(std::chrono::milliseconds(100));
  }
  const Catalog::Choice is_ours = [key = record.key](const Asset& each) {
    return each.name == key;
  };
  const auto deleted = co_await parts.catalog.Delete(record.caller.name, AssetKind::kSnapshot,
                                                     record.caller.tenant, is_ours);
  if (!deleted.ok()) {
    record.Warn(absl::StrCat("the snapshot ", record.key, " stays: ", deleted.status().message()));
  }
  record.may_have_fork = false;
}

Task<absl::Status> Verifier::Verify() {
  CO_ASSIGN_OR_RETURN(const SandboxView view,
                      co_await parts_.sandboxes.Get(record_.caller, record_.sandbox_id));
  const SandboxRecord original = view->record;
  CO_ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                      parts_.registry.FindAvailable(original.backend));
  const Capabilities& capabilities = backend->offer.capabilities;
  const bool can_isolate = capabilities.contains(Capability::kNetworkIsolation);
  // After a restart it goes on where it began.
  const bool began_in_place = record_.verification && !record_.verification->forked;
  if (can_isolate && capabilities.contains(Capability::kFullSnapshots) && !began_in_place) {
    const absl::StatusOr<SandboxView> fork = co_await Fork(original);
    if (fork.ok()) {
      // After a restart the backend may give it back later than the original.
      while ((*fork)->running() && !(*fork)->sandbox) co_await Sleep(std::chrono::seconds(1));
      CO_ASSIGN_OR_RETURN(SandboxUse use, parts_.sandboxes.Use(record_.caller, (*fork)->record.id));
      Workbench in_fork(parts_, trail_, record_.caller, std::move(use));
      record_.verification = Verification{.forked = true};
      co_return co_await RunScripts(in_fork, {});
    }
    record_.Warn(
        absl::StrCat("verification runs in the sandbox itself, since no fork could be made: ",
                     fork.status().message()));
  }
  record_.verification = Verification();
  if (can_isolate) CO_RETURN_IF_ERROR(co_await CutNetwork(original));
  CO_RETURN_IF_ERROR(co_await parts_.store.Commit(run_.Stored()));
  co_return co_await RunScripts(bench_, BlankedSecrets(original));
}

Task<> Verifier::GiveNetworkBack() {
  if (record_.verification && !record_.verification->forked) {
    // Nothing that a script left running may see the network come back.
    for (size_t i = 0; i < record_.aftermath.verify.size(); ++i) {
      const absl::Status killed = co_await bench_.Kill(absl::StrCat(record_.key, ".verify.", i));
      if (killed.ok()) continue;
      if (ReasonOf(killed) != Reason::kSandboxEnded && record_.cut_network) {
        record_.Warn(absl::StrCat("the sandbox stays without a network: ", killed.message()));
      }
      record_.cut_network.reset();
      break;
    }
  }
  if (!record_.cut_network) co_return;
  const auto now = co_await parts_.sandboxes.Get(record_.caller, record_.sandbox_id);
  // A policy that someone has set meanwhile stays.
  if (now.ok() && (*now)->running() && (*now)->record.spec.network.mode == NetworkMode::kNone) {
    const NetworkRequest network = {record_.cut_network->mode, record_.cut_network->rules};
    const auto set =
        co_await parts_.sandboxes.SetNetwork(record_.caller, record_.sandbox_id, network);
    if (!set.ok()) {
      record_.Warn(absl::StrCat("the sandbox stays without a network: ", set.status().message()));
    }
  }
  record_.cut_network.reset();
}

// The run's key is the request id of both steps, so that a repetition finds what was made.
Task<absl::StatusOr<SandboxView>> Verifier::Fork(const SandboxRecord& original) {
  record_.may_have_fork = true;
  CO_RETURN_IF_ERROR(co_await parts_.store.Commit(run_.Stored()));
  const Labels label = {{kForkLabel, original.id}};
  const Asset wanted = {.name = record_.key, .labels = label, .request = {.id = record_.key}};
  CO_ASSIGN_OR_RETURN(const AssetView snapshot,
                      co_await parts_.sandboxes.Snapshot(record_.caller, original.id, wanted));
  SandboxRequest request = {.key = {.id = record_.key},
                            .labels = original.labels,
                            .resources = original.spec.resources,
                            .network = {.mode = NetworkMode::kNone},
                            .policy = original.policy,
                            .environment = original.spec.environment,
                            .native = original.spec.native,
                            .snapshot = snapshot->id};
  request.labels[kForkLabel] = original.id;
  for (const auto& [name, blank] : BlankedSecrets(original)) request.environment.erase(name);
  for (const Mount& mount : original.spec.mounts) {
    request.mounts.push_back({.path = mount.path,
                              .read_only = mount.read_only,
                              .volume = mount.volume,
                              .host_path = mount.host_path});
  }
  co_return co_await parts_.sandboxes.Create(record_.caller, std::move(request));
}

Task<absl::Status> Verifier::CutNetwork(const SandboxRecord& original) {
  if (original.spec.network.mode == NetworkMode::kNone) co_return absl::OkStatus();
  record_.cut_network = original.spec.network;
  CO_RETURN_IF_ERROR(co_await parts_.store.Commit(run_.Stored()));
  const NetworkRequest none = {.mode = NetworkMode::kNone};
  const auto cut = co_await parts_.sandboxes.SetNetwork(record_.caller, original.id, none);
  if (cut.ok()) co_return absl::OkStatus();
  co_return Error(ReasonOf(cut.status()).value_or(Reason::kInternal),
                  "the network could not be cut off for verification: ", cut.status().message());
}

Task<absl::Status> Verifier::RunScripts(Workbench& bench, Environment environment) {
  const Aftermath& aftermath = record_.aftermath;
  std::vector<VerificationStep>& steps = record_.verification->steps;
  for (const std::string& script : aftermath.verify) {
    Command command = {.id = absl::StrCat(record_.key, ".verify.", steps.size()),
                       .argv = {"/bin/sh", "-c", script},
                       .working_directory = record_.directory,
                       .environment = environment,
                       .timeout = aftermath.verify_timeout};
    CO_ASSIGN_OR_RETURN(Captured ran, co_await bench.Capture(std::move(command)));
    const ExecResult& result = *ran.info.result;
    const std::chrono::nanoseconds took = ran.info.end_time - ran.info.start_time;
    steps.push_back({.command = Abridged(script, kMaxShownScriptBytes),
                     .exit_code = ShellStatus(result),
                     .timed_out = result.outcome == Outcome::kTimedOut,
                     .output = std::move(ran.tail),
                     .duration = std::max(took, std::chrono::nanoseconds(0))});
    if (steps.back().exit_code == 0) continue;
    record_.End(
        RunOutcome::kVerificationFailed,
        absl::StrCat("verification failed: ", Quoted(script), " ", DescribeOutcome(result)));
    co_return absl::OkStatus();
  }
  record_.verification->passed = true;
  co_return absl::OkStatus();
}

// The variables that hold the placeholders of its secrets, each empty.
Environment Verifier::BlankedSecrets(const SandboxRecord& original) const {
  Environment blanked;
  for (const SecretBinding& secret : parts_.secrets.List(original.tenant)) {
    if (std::ranges::count(original.secrets, secret.name) > 0) blanked[secret.variable];
  }
  return blanked;
}

}  // namespace sandboxd
