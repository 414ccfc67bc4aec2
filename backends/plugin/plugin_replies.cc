#include "backends/plugin/plugin_replies.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_offer.h"
#include "backends/plugin/plugin_client.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/random_id.h"

namespace sandboxd {
namespace {

constexpr auto kClaimable = std::to_array<std::pair<plugin::v1::Capability, Capability>>({
    {plugin::v1::CAPABILITY_SURVIVES_RESTART, Capability::kSurvivesRestart},
    {plugin::v1::CAPABILITY_CPU_LIMIT, Capability::kCpuLimit},
    {plugin::v1::CAPABILITY_MEMORY_LIMIT, Capability::kMemoryLimit},
    {plugin::v1::CAPABILITY_PROCESS_LIMIT, Capability::kProcessLimit},
    {plugin::v1::CAPABILITY_DISK_LIMIT, Capability::kDiskLimit},
    {plugin::v1::CAPABILITY_MULTIPLE_USERS, Capability::kMultipleUsers},
    {plugin::v1::CAPABILITY_NETWORK_ISOLATION, Capability::kNetworkIsolation},
    {plugin::v1::CAPABILITY_NETWORK_ISOLATION, Capability::kPorts},
    {plugin::v1::CAPABILITY_EGRESS, Capability::kEgress},
    {plugin::v1::CAPABILITY_TRANSPARENT_EGRESS, Capability::kTransparentEgress},
    {plugin::v1::CAPABILITY_NATIVE_OPTIONS, Capability::kNativeOptions},
    {plugin::v1::CAPABILITY_GPUS, Capability::kGpus},
    {plugin::v1::CAPABILITY_DISK_USAGE, Capability::kDiskUsage},
});

absl::Status BadReply(std::string_view method, const auto&... why) {
  return absl::InternalError(absl::StrCat("its reply to ", method, " is not valid: ", why...));
}

IsolationTier ClaimedTier(plugin::v1::Tier tier) {
  switch (tier) {
    case plugin::v1::TIER_NONE:
      return IsolationTier::kNone;
    case plugin::v1::TIER_CONTAINER:
      return IsolationTier::kContainer;
    case plugin::v1::TIER_GVISOR:
      return IsolationTier::kGvisor;
    case plugin::v1::TIER_MICROVM:
      return IsolationTier::kMicroVm;
    default:
      return IsolationTier::kUnknown;
  }
}

BackendCheck CheckOfTier(IsolationTier claimed, IsolationTier max_tier) {
  const std::string claim = absl::StrCat("the plug-in claims ", NameOf(claimed));
  if (claimed <= max_tier) return {"tier", CheckStatus::kOk, claim};
  return {"tier", CheckStatus::kDegraded, absl::StrCat(claim, ", and counts as ", NameOf(max_tier)),
          absl::StrCat("if you trust it so far, set max_tier = \"", NameOf(claimed),
                       "\" in its table of the config")};
}

bool IsSandboxId(std::string_view id) {
  const auto is_plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  return id.size() == kSandboxIdPrefix.size() + kRandomIdLength &&
         id.starts_with(kSandboxIdPrefix) &&
         std::ranges::all_of(id.substr(kSandboxIdPrefix.size()), is_plain);
}

absl::Status CheckField(std::string_view field, const std::string& value) {
  constexpr size_t kMaxBytes = 1024;
  if (value.size() <= kMaxBytes && Printable(value) == value) return absl::OkStatus();
  return BadReply("Create", field, " must be at most ", kMaxBytes, " bytes of printable text");
}

absl::Status CheckFolder(std::string_view field, const std::string& path) {
  if (path.starts_with('/')) return CheckField(field, path);
  return BadReply("Create", field, " must be an absolute path, but is ", Quoted(path));
}

}  // namespace

absl::StatusOr<BackendOffer> ReadDescribeReply(const plugin::v1::DescribeResponse& reply,
                                               IsolationTier max_tier) {
  constexpr int kMaxProblems = 32;
  if (reply.problems_size() > kMaxProblems) {
    return BadReply("Describe", "it has more than ", kMaxProblems, " problems");
  }
  const IsolationTier claimed = ClaimedTier(reply.tier());
  BackendOffer offer = {.tier = std::min(claimed, max_tier),
                        .capabilities = {Capability::kCleanEnvironment},
                        .checks = {CheckOfTier(claimed, max_tier)}};
  offer.capabilities.merge(GuestCapabilities(claimed));
  for (const auto& [claim, capability] : kClaimable) {
    if (std::ranges::count(reply.capabilities(), claim) > 0) offer.capabilities.insert(capability);
  }
  const auto has = [&](Capability capability) { return offer.capabilities.contains(capability); };
  if (has(Capability::kEgress) && !has(Capability::kNetworkIsolation)) {
    return BadReply("Describe", "EGRESS needs NETWORK_ISOLATION");
  }
  if (has(Capability::kTransparentEgress) && !has(Capability::kEgress)) {
    return BadReply("Describe", "TRANSPARENT_EGRESS needs EGRESS");
  }
  for (const plugin::v1::Problem& problem : reply.problems()) {
    offer.checks.push_back(
        {.name = "plug-in",
         .status = problem.fatal() ? CheckStatus::kFailed : CheckStatus::kDegraded,
         .detail = PluginText(problem.detail()),
         .remedy = PluginText(problem.remedy()),
         .may_pass = problem.fatal()});
  }
  return offer;
}

absl::StatusOr<std::vector<std::string>> ReadListReply(const plugin::v1::ListResponse& reply) {
  constexpr int kMaxIds = 16'384;
  if (reply.ids_size() > kMaxIds) return BadReply("List", "it has more than ", kMaxIds, " ids");
  const std::set<std::string> ids(reply.ids().begin(), reply.ids().end());
  for (const std::string& id : ids) {
    if (!IsSandboxId(id)) return BadReply("List", Quoted(id), " is no sandbox's id");
  }
  return std::vector(ids.begin(), ids.end());
}

absl::Status CheckCreateReply(const plugin::v1::CreateResponse& reply,
                              const Capabilities& capabilities) {
  RETURN_IF_ERROR(CheckField("native_id", reply.native_id()));
  RETURN_IF_ERROR(CheckFolder("workspace", reply.workspace()));
  RETURN_IF_ERROR(CheckField("user", reply.user()));
  if (!reply.user().empty() && !capabilities.contains(Capability::kMultipleUsers)) {
    return BadReply("Create", "user needs MULTIPLE_USERS");
  }
  if (!capabilities.contains(Capability::kNetworkIsolation)) return absl::OkStatus();
  return CheckFolder("trust_directory", reply.trust_directory());
}

}  // namespace sandboxd
