#include "daemon/registry/registry.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/registry/observed_backend.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

Task<> ProbeOne(RegisteredBackend* registered) {
  registered->offer = co_await registered->backend->Probe();
  for (const BackendCheck& check : registered->offer.checks) {
    if (check.status == CheckStatus::kOk) continue;
    Log(LogLevel::kWarning,
        check.status == CheckStatus::kFailed ? "backend unavailable" : "backend degraded",
        {{"backend", registered->name},
         {"check", check.name},
         {"detail", check.detail},
         {"remedy", check.remedy}});
  }
}

bool HasFailed(const BackendCheck& check) { return check.status == CheckStatus::kFailed; }

bool MayReturn(const BackendOffer& offer) {
  const auto is_final = [](const BackendCheck& check) {
    return HasFailed(check) && !check.may_pass;
  };
  return std::ranges::any_of(offer.checks, HasFailed) &&
         std::ranges::none_of(offer.checks, is_final);
}

Task<> AwaitReturn(RegisteredBackend* registered, Registry::OnReturn on_return) {
  constexpr std::chrono::milliseconds kLongestPause{30'000};
  for (std::chrono::milliseconds pause{500}; MayReturn(registered->offer);
       pause = std::min(pause * 3 / 2, kLongestPause)) {
    co_await Sleep(pause);
    BackendOffer offer = co_await registered->backend->Probe();
    if (std::ranges::any_of(offer.checks, HasFailed)) {
      registered->offer = std::move(offer);
      continue;
    }
    // Listed while nothing new can be made, so that what has no record is an orphan.
    const absl::StatusOr<std::vector<std::string>> held = co_await registered->backend->List();
    if (!held.ok()) continue;
    registered->offer = std::move(offer);
    Log(LogLevel::kInfo, "backend available", {{"backend", registered->name}});
    on_return(*registered, *held);
  }
}

}  // namespace

absl::Status RegisteredBackend::Availability() const {
  for (const BackendCheck& check : offer.checks) {
    if (check.status != CheckStatus::kFailed) continue;
    return Error(Reason::kBackendUnavailable, "backend ", Quoted(name),
                 " is unavailable: ", check.detail, check.remedy.empty() ? "" : "; ", check.remedy);
  }
  return absl::OkStatus();
}

Registry::Registry(const std::vector<BackendConfig>& configs,
                   const std::filesystem::path& state_directory, const std::string& instance_id) {
  for (const BackendConfig& config : configs) {
    RegisteredBackend& registered = backends_[config.name];
    registered.name = config.name;
    if (config.switched_off) {
      registered.offer.checks.push_back(*config.switched_off);
    } else {
      registered.backend = WithObservation(
          config.name, config.make({.state_directory = state_directory / "backends" / config.name,
                                    .instance_id = instance_id,
                                    .name = config.name}));
    }
  }
}

Task<> Registry::Probe() {
  TaskGroup probes;
  for (auto& [name, registered] : backends_) {
    if (registered.backend) probes.Spawn(ProbeOne(&registered));
  }
  co_await probes.Join();
}

Task<> Registry::AwaitReturns(OnReturn on_return) {
  TaskGroup waits;
  for (auto& [name, registered] : backends_) waits.Spawn(AwaitReturn(&registered, on_return));
  co_await waits.Join();
}

absl::StatusOr<const RegisteredBackend*> Registry::FindAvailable(std::string_view name) const {
  const auto found = backends_.find(name);
  if (found == backends_.end()) {
    std::string names;
    for (const auto& [known, unused] : backends_) {
      absl::StrAppend(&names, names.empty() ? "" : ", ", known);
    }
    return Error(Reason::kBackendNotFound, "there is no backend ", Quoted(name),
                 "; this daemon has ", names,
                 ", and a table [backends.NAME] in its config adds another");
  }
  RETURN_IF_ERROR(found->second.Availability());
  return &found->second;
}

}  // namespace sandboxd
