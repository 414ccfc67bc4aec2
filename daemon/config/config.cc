#include "daemon/config/config.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/default_paths.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/agents/agent_settings.h"
#include "daemon/config/backend_settings.h"
#include "daemon/core/caller.h"
#include "daemon/core/image_reference.h"

namespace sandboxd {
namespace {

constexpr std::chrono::days kLongestDuration{3650};
constexpr int64_t kHighestLimit = 1'000'000;

// `names` are in the order of the enumerators, and `value` starts as the default.
template <typename Enum>
absl::Status ReadEnum(ConfigTable& table, std::string_view key,
                      const std::vector<std::string_view>& names, Enum& value) {
  ASSIGN_OR_RETURN(const size_t index, table.GetChoice(key, static_cast<size_t>(value), names));
  value = static_cast<Enum>(index);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<IsolationTier>> ReadMinimumTier(ConfigTable& top) {
  std::vector<std::string_view> names = {"any"};
  for (const auto& [name, tier] : kTierNames) names.push_back(name);
  ASSIGN_OR_RETURN(const size_t index, top.GetChoice("minimum_tier", 0, names));
  if (index == 0) return std::nullopt;
  return kTierNames[index - 1].second;
}

absl::Status ReadSizeLimit(ConfigTable& table, std::string_view key, uint64_t Resources::* limit,
                           Resources& defaults) {
  ASSIGN_OR_RETURN(const uint64_t size, table.GetSize(key, defaults.*limit));
  if (size != 0 && (size < kLeastResources.*limit || size > kMostResources.*limit)) {
    return table.Invalid(key, absl::StrCat("must be from ", FormatSize(kLeastResources.*limit),
                                           " to ", FormatSize(kMostResources.*limit),
                                           ", or 0 for no limit, but is ", FormatSize(size)));
  }
  defaults.*limit = size;
  return absl::OkStatus();
}

absl::Status ReadDefaults(ConfigTable& table, Resources& defaults) {
  RETURN_IF_ERROR(ReadSizeLimit(table, "memory", &Resources::memory_bytes, defaults));
  RETURN_IF_ERROR(ReadSizeLimit(table, "disk", &Resources::disk_bytes, defaults));
  ASSIGN_OR_RETURN(defaults.max_processes, table.GetInteger("processes", defaults.max_processes, 0,
                                                            kMostResources.max_processes));
  ASSIGN_OR_RETURN(defaults.cpus, table.GetNumber("cpus", defaults.cpus));
  if (defaults.cpus == 0 ||
      (defaults.cpus >= kLeastResources.cpus && defaults.cpus <= kMostResources.cpus)) {
    return absl::OkStatus();
  }
  return table.Invalid("cpus", absl::StrCat("must be from ", kLeastResources.cpus, " to ",
                                            kMostResources.cpus, ", or 0 for no limit"));
}

absl::Status ReadLeases(ConfigTable& table, LeasePolicy& leases) {
  using Duration = std::chrono::nanoseconds;
  const auto read = [&](std::string_view key, Duration least, Duration most,
                        Duration& value) -> absl::Status {
    ASSIGN_OR_RETURN(value, table.GetDuration(key, std::min(value, most)));
    if (value >= least && value <= most) return absl::OkStatus();
    return table.Invalid(
        key, absl::StrCat("must be from ", FormatDuration(least), " to ", FormatDuration(most),
                          key == "default" ? " (leases.max)" : ""));
  };
  RETURN_IF_ERROR(read("max", kShortestLease, kLongestDuration, leases.max_length));
  RETURN_IF_ERROR(read("default", kShortestLease, leases.max_length, leases.default_length));
  RETURN_IF_ERROR(read("grace", Duration::zero(), kLongestDuration, leases.grace));
  RETURN_IF_ERROR(read("paused", kShortestLease, kLongestDuration, leases.paused));
  return read("keep_ended", Duration::zero(), kLongestDuration, leases.keep_ended);
}

absl::Status ReadLimits(ConfigTable& table, Limits& limits) {
  constexpr uint64_t kLeastUnreadBytes = uint64_t{1} << 20U;
  for (const auto& [key, limit] : {std::pair{"sandboxes", &limits.sandboxes},
                                   {"pending_creates", &limits.pending_creates},
                                   {"commands_per_sandbox", &limits.commands_per_sandbox},
                                   {"calls", &limits.calls}}) {
    ASSIGN_OR_RETURN(*limit, table.GetInteger(key, *limit, 1, kHighestLimit));
  }
  ASSIGN_OR_RETURN(limits.unread_bytes, table.GetSize("unread", limits.unread_bytes));
  if (limits.unread_bytes < kLeastUnreadBytes)
    return table.Invalid("unread", "must be at least 1MiB");
  return absl::OkStatus();
}

absl::StatusOr<Template> ReadTemplate(ConfigTable& table,
                                      const std::vector<std::string>& backends) {
  Template read = {.tenant = std::string(kDefaultTenant)};
  for (const auto& [key, text] : {std::pair{"tenant", &read.tenant},
                                  {"backend", &read.backend},
                                  {"image", &read.image},
                                  {"snapshot", &read.snapshot},
                                  {"user", &read.user},
                                  {"working_directory", &read.working_directory}}) {
    ASSIGN_OR_RETURN(*text, table.GetString(key, *text));
  }
  if (!read.backend.empty() && std::ranges::count(backends, read.backend) == 0) {
    return table.Invalid("backend", "names no backend of this daemon");
  }
  if (!read.image.empty()) {
    if (!read.snapshot.empty()) return table.Invalid("snapshot", "cannot stand with image");
    const absl::StatusOr<ImageReference> reference = ImageReference::Parse(read.image);
    if (!reference.ok()) return table.Invalid("image", reference.status().message());
    read.image = reference->ToString();
  }
  RETURN_IF_ERROR(ReadDefaults(table, read.resources));
  ASSIGN_OR_RETURN(read.resources.gpus, table.GetInteger("gpus", 0, 0, kMostResources.gpus));
  ASSIGN_OR_RETURN(read.warm, table.GetInteger("warm", 0, 0, 1000));
  return read;
}

// What gives power over the daemon, or holds its credentials.
std::vector<std::filesystem::path> PrivatePaths(const Config& config) {
  const BoundarySettings& boundary = config.boundary;
  std::vector<std::filesystem::path> paths = boundary.auth.sockets;
  paths.push_back(config.state_directory);
  for (const ConfiguredSecret& secret : boundary.secrets.secrets) {
    if (secret.source == SecretSource::kFile) paths.emplace_back(secret.location);
  }
  paths.insert(paths.end(),
               {boundary.audit.dir, boundary.audit.key_file, boundary.audit.head_file});
  if (boundary.auth.tls) paths.push_back(boundary.auth.tls->key);
  for (const CallerEntry& caller : boundary.auth.callers) paths.push_back(caller.token_file);
  paths.push_back(config.telemetry.tracing.headers_file);
  std::erase(paths, std::filesystem::path());
  return paths;
}

}  // namespace

absl::StatusOr<Config> LoadConfig(const std::optional<std::filesystem::path>& file,
                                  const std::vector<FlagOverride>& flags,
                                  const std::vector<BackendFactory>& factories) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ConfigDocument> document,
                   ConfigDocument::Read(file, flags));
  Config config;
  ConfigTable& top = document->top();
  RETURN_IF_ERROR(ReadEnum(top, "profile", {"development", "production"}, config.profile));
  ASSIGN_OR_RETURN(config.state_directory, top.GetPath("state_dir", "", DefaultStateDirectory()));
  ASSIGN_OR_RETURN(config.policy.minimum_tier, ReadMinimumTier(top));

  ConfigTable& log = top.Table("log");
  RETURN_IF_ERROR(ReadEnum(log, "level", {"debug", "info", "warning", "error"}, config.log_level));
  RETURN_IF_ERROR(ReadEnum(log, "format", {"text", "json"}, config.log_format));

  RETURN_IF_ERROR(ReadDefaults(top.Table("defaults"), config.policy.defaults));
  RETURN_IF_ERROR(ReadLeases(top.Table("leases"), config.policy.leases));
  RETURN_IF_ERROR(ReadLimits(top.Table("limits"), config.policy.limits));

  ASSIGN_OR_RETURN(config.backends, ReadBackends(top.Table("backends"), factories,
                                                 config.profile == Profile::kProduction));
  std::vector<std::string> backend_names;
  backend_names.reserve(config.backends.size());
  for (const BackendConfig& backend : config.backends) backend_names.push_back(backend.name);
  RETURN_IF_ERROR(ReadRouting(top, backend_names, config.policy));
  config.policy.routing.needs_default_limits = config.profile == Profile::kProduction;

  ASSIGN_OR_RETURN(config.boundary, ReadBoundarySettings(top, backend_names));
  if (config.profile == Profile::kProduction && !config.boundary.audit.enabled) {
    return top.Table("audit").Invalid("enabled", "must be true under profile = \"production\"");
  }

  ASSIGN_OR_RETURN(config.telemetry, ReadTelemetrySettings(top));
  ASSIGN_OR_RETURN(config.ports, ReadPortSettings(top));
  ASSIGN_OR_RETURN(config.storage, ReadStorageSettings(top, PrivatePaths(config)));
  config.storage.images.extra_roots = config.boundary.egress.extra_roots;
  ASSIGN_OR_RETURN(config.agents, ReadAgentSettings(top, config.storage.mount_roots));
  ConfigTable& templates = top.Table("templates");
  for (const std::string& name : templates.Keys()) {
    ASSIGN_OR_RETURN(config.policy.templates[name],
                     ReadTemplate(templates.Table(name), backend_names));
  }

  RETURN_IF_ERROR(document->RefuseUnknownKeys());
  config.effective_settings = document->EffectiveSettings();
  return config;
}

}  // namespace sandboxd
