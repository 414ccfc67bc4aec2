#include "backends/blaxel/blaxel_backend.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "backends/blaxel/machine.h"
#include "backends/hosted/api.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/hosted/polling.h"
#include "backends/jupyter/jupyter.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::blaxel {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20U;
constexpr uint64_t kDefaultMebibytes = 4096;
constexpr uint16_t kInterpreterPort = 8888;

uint64_t MebibytesIn(uint64_t bytes) { return ((bytes - 1) / kMebibyte) + 1; }

std::string VolumeTarget(const std::string& name) { return "/volumes/" + http::Escape(name); }

// The firewall leaves only Blaxel's proxy, and that allows one name, which cannot exist. An empty
// list would allow every name.
Json BlockedNetwork() {
  return ParseJson(R"({"firewall": {"rulesets": ["proxy"]},
                               "proxy": {"allowedDomains": ["sandboxd.invalid"], "routing": []}})");
}

class BlaxelProvider final : public hosted::Provider {
 public:
  BlaxelProvider(hosted::Api api, std::string image, std::string region, uint64_t volume_bytes)
      : api_(std::move(api)),
        image_(std::move(image)),
        region_(std::move(region)),
        volume_bytes_(volume_bytes) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    CO_ASSIGN_OR_RETURN(const Json wanted, Define(order));
    CO_ASSIGN_OR_RETURN(const Json made, co_await api_.Post("/sandboxes?createIfNotExist=true",
                                                            wanted, hosted::Repeat::kSafe));
    co_return std::make_unique<BlaxelMachine>(api_, std::move(order.name), made);
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<BlaxelMachine>(api_, std::move(native_id), Json());
  }

  // Blaxel cannot filter by label.
  Task<absl::StatusOr<hosted::Page>> List(std::string /*owner*/, std::string cursor) override {
    const std::string target = ListTarget(cursor);
    CO_ASSIGN_OR_RETURN(const Json reply, co_await api_.Get(target));
    if (!At(reply, "/meta").is_object()) {
      co_return hosted::BadReply(api_.config(), "it is no page");
    }
    hosted::Page page;
    if (FlagAt(reply, "/meta/hasMore")) {
      page.next = TextAt(reply, "/meta/nextCursor");
    }
    for (const Json& sandbox : ListAt(reply, "/data")) {
      const std::string name = TextAt(sandbox, "/metadata/name");
      if (TextAt(sandbox, "/status") != "DELETING") page.sandboxes.emplace_back(name, name);
    }
    co_return page;
  }

  // Blaxel goes on after its reply, and a volume is taken until it is done.
  Task<absl::Status> Delete(std::string native_id) override {
    CO_ASSIGN_OR_RETURN(const Json sandbox, co_await api_.Delete(SandboxTarget(native_id)));
    const std::string holder = "sandbox:" + native_id;
    for (const Json& volume : ListAt(sandbox, "/spec/volumes")) {
      const std::string target = VolumeTarget(TextAt(volume, "/name"));
      (co_await hosted::AwaitSettled(api_, target, holder, "/state/attachedTo")).IgnoreError();
    }
    co_return absl::OkStatus();
  }

  // A repeat finds its name taken.
  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    Json wanted;
    wanted["metadata"]["name"] = name;
    wanted["spec"]["size"] = MebibytesIn(volume_bytes_);
    if (!region_.empty()) wanted["spec"]["region"] = region_;
    const absl::Status asked =
        (co_await api_.Post("/volumes", wanted, hosted::Repeat::kSafe)).status();
    if (hosted::RefusalOf(asked) != hosted::kConflict) CO_RETURN_IF_ERROR(asked);
    CO_ASSIGN_OR_RETURN(const Json made,
                        co_await hosted::AwaitSettled(api_, VolumeTarget(name), "DEPLOYING"));
    const std::string status = TextAt(made, "/status");
    if (status == "DEPLOYED") co_return name;
    co_return Error(Reason::kBackendFailed, "the volume at Blaxel is not DEPLOYED but ",
                    api_.config().Scrub(status));
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    co_return (co_await api_.Delete(VolumeTarget(volume.name))).status();
  }

 private:
  static std::string ListTarget(const std::string& cursor) {
    return "/sandboxes" + http::Query({{"limit", "50"}, {"cursor", cursor}});
  }

  absl::StatusOr<Json> Define(const hosted::Order& order) const {
    ASSIGN_OR_RETURN(const std::string image, order.NativeName("image", image_));
    ASSIGN_OR_RETURN(const std::string region, order.NativeName("region", region_));
    const uint64_t bytes = order.resources.memory_bytes;
    Json sandbox;
    sandbox["metadata"] = {{"name", order.name}, {"labels", {{kOwnerLabel, order.owner}}}};
    Json& spec = sandbox["spec"];
    spec["runtime"] = {{"image", image},
                       {"memory", bytes == 0 ? kDefaultMebibytes : MebibytesIn(bytes)},
                       {"ttl", TtlText(order.lifetime)}};
    spec["runtime"]["ports"].push_back({{"target", kLinkPort}, {"protocol", "HTTP"}});
    if (!region.empty()) spec["region"] = region;
    if (!order.open_network) spec["network"] = BlockedNetwork();
    if (order.native.contains("volumes")) {
      spec["volumes"] = At(order.native, "/volumes");
      if (!spec["volumes"].is_array()) {
        return Error(Reason::kInvalidArgument, "native.volumes must be a list");
      }
    }
    for (const hosted::VolumeMount& mount : order.mounts) {
      spec["volumes"].push_back(
          {{"name", mount.volume.name}, {"mountPath", mount.path}, {"readOnly", mount.read_only}});
    }
    return sandbox;
  }

  const hosted::Api api_;
  const std::string image_;
  const std::string region_;
  const uint64_t volume_bytes_;
};

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(const Secret key, config.RequireKey(table, "api_key", {"BL_API_KEY"}));
  ASSIGN_OR_RETURN(std::string account, config.RequireText(table, "account", {"BL_WORKSPACE"}));
  ASSIGN_OR_RETURN(std::string region,
                   hosted::Config::OptionalText(table, "region", {"BL_REGION"}));
  ASSIGN_OR_RETURN(std::string image, table.GetString("image", "blaxel/base-image:latest"));
  ASSIGN_OR_RETURN(const bool isolates, table.GetBool("network_isolation", true));
  ASSIGN_OR_RETURN(const uint64_t volume_bytes, table.GetSize("volume_size", 1024 * kMebibyte));
  if (volume_bytes == 0) return table.Invalid("volume_size", "must not be 0");
  if (isolates) config.traits.capabilities.insert(Capability::kNetworkIsolation);
  RETURN_IF_ERROR(jupyter::OfferContexts(table, kInterpreterPort, config.traits));
  hosted::Api api(config);
  api.AddKey("X-Blaxel-Authorization", hosted::Prefixed("Bearer ", key));
  api.AddHeader("X-Blaxel-Workspace", std::move(account));
  api.AddHeader("Blaxel-Version", "2026-09-22");
  return std::make_unique<BlaxelProvider>(std::move(api), std::move(image), std::move(region),
                                          volume_bytes);
}

}  // namespace
}  // namespace sandboxd::blaxel

namespace sandboxd {

BackendFactory BlaxelBackendFactory() {
  return hosted::HostedBackendFactory(
      {.kind = "blaxel",
       .title = "Blaxel",
       .url = "https://api.blaxel.ai/v0",
       .url_variables = {"BL_API_URL"},
       .domains = {"blaxel.ai", "bl.run"},
       .tier = IsolationTier::kMicroVm,
       .capabilities = {Capability::kMultipleUsers, Capability::kMemoryLimit, Capability::kPause,
                        Capability::kVolumes, Capability::kReadOnlyVolumes,
                        Capability::kVolumesAtAnyPath, Capability::kPauseWithVolumes},
       .native_options = {"image", "region", "volumes"},
       .max_lifetime = std::chrono::hours(24),
       .bulk_transfer = true,
       .expires_while_paused = true},
      blaxel::Configure);
}

}  // namespace sandboxd
