#include "daemon/operations/reloader.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "daemon/config/changed_keys.h"
#include "daemon/core/error.h"
#include "daemon/operations/config_check.h"
#include "daemon/storage/permissions.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

// The keys and tables that Apply puts in force, less the exceptions. Any other needs a restart, so
// a new one is never ignored. docs/operations.md has the same list.
constexpr auto kReloadable = std::to_array<std::string_view>({"callers",
                                                              "defaults",
                                                              "egress",
                                                              "images",
                                                              "leases.default",
                                                              "leases.max",
                                                              "limits.commands_per_sandbox",
                                                              "limits.pending_creates",
                                                              "limits.sandboxes",
                                                              "log.level",
                                                              "minimum_tier",
                                                              "mount_roots",
                                                              "policy",
                                                              "registries",
                                                              "routing",
                                                              "secrets",
                                                              "storage",
                                                              "templates",
                                                              "tenants",
                                                              "tls"});
constexpr auto kReloadExceptions =
    std::to_array<std::string_view>({"egress.extra_roots", "policy.max_held_upload"});

bool IsReloadable(std::string_view key) {
  const auto covers = [key](std::string_view listed) {
    std::string_view rest = key;
    return absl::ConsumePrefix(&rest, listed) && (rest.empty() || rest.starts_with('.'));
  };
  return std::ranges::any_of(kReloadable, covers) &&
         std::ranges::none_of(kReloadExceptions, covers);
}

}  // namespace

Reloader::Reloader(const Config& started, ConfigLoader load, Parts parts)
    : started_(started),
      load_(std::move(load)),
      parts_(parts),
      in_force_(started.effective_settings) {}

absl::StatusOr<std::vector<std::string>> Reloader::Reload(const std::string& caller) {
  absl::StatusOr<std::vector<std::string>> changed = LoadAndApply();
  // Noted, not required: a reload may be what takes power away.
  AuditRecord record = {.action = "config.reload", .caller = caller, .outcome = kSucceeded};
  if (changed.ok()) {
    record.details = {{"changed", *changed}};
    parts_.boundary.audit.Note(record);
    Log(LogLevel::kInfo, "the config was reloaded", {{"changed", absl::StrJoin(*changed, ", ")}});
    return changed;
  }
  const absl::Status& cause = changed.status();
  record.outcome = kFailed;
  record.details = {{"error", std::string(cause.message())}};
  parts_.boundary.audit.Note(record);
  Log(LogLevel::kError, "the config was not reloaded, so the old settings stay",
      {{"error", cause.message()}});
  return Error(
      ReasonOf(cause) == Reason::kNotConfigured ? Reason::kNotConfigured : Reason::kInvalidArgument,
      "nothing was reloaded: ", cause.message());
}

absl::StatusOr<std::vector<std::string>> Reloader::LoadAndApply() {
  ASSIGN_OR_RETURN(const Config config, load_());
  std::vector<std::string> changed = ChangedKeys(in_force_, config.effective_settings);
  RETURN_IF_ERROR(CheckNeedsNoRestart(config, changed));
  RETURN_IF_ERROR(Apply(config));
  in_force_ = config.effective_settings;
  return changed;
}

absl::Status Reloader::CheckNeedsNoRestart(const Config& config,
                                           std::vector<std::string> changed) const {
  std::erase_if(changed, IsReloadable);
  if (changed.empty() &&
      started_.boundary.egress.extra_roots != config.boundary.egress.extra_roots) {
    changed.emplace_back("the certificates of egress.extra_roots");
  }
  if (changed.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("a restart is needed to change ", absl::StrJoin(changed, ", "),
                   "; restart the daemon, which keeps its sandboxes, or undo that change"));
}

absl::Status Reloader::Apply(const Config& config) const {
  const BoundarySettings& settings = config.boundary;
  const Boundary& boundary = parts_.boundary;
  // A backend that is down must not keep the operator from revoking a token.
  if (parts_.registry.FindAvailable(config.policy.default_backend).ok()) {
    RETURN_IF_ERROR(CheckProfile(config, parts_.registry));
  }
  RETURN_IF_ERROR(CheckPasswords(config.storage.images));
  ASSIGN_OR_RETURN(SecretStore::Configured secrets, SecretStore::ReadConfigured(settings.secrets));
  ASSIGN_OR_RETURN(auto begin_serving, server_->Prepare(settings.auth));
  // The last step that can fail, and the first that changes anything.
  RETURN_IF_ERROR(boundary.callers->Reconfigure(settings.auth));

  begin_serving();
  boundary.secrets->Reconfigure(std::move(secrets));
  boundary.approvals->Reconfigure(settings.policy);
  boundary.create_gate->SetRules(settings.policy.create);
  boundary.action_gate->SetRules(settings.policy);
  boundary.egress->Reconfigure(settings.egress);
  parts_.catalog.Reconfigure(config.storage);
  parts_.catalog.CollectSoon();
  parts_.sandboxes.Reconfigure(config.policy);
  SetLogLevel(config.log_level);
  return absl::OkStatus();
}

}  // namespace sandboxd
