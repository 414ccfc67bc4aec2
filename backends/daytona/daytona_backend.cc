#include "backends/daytona/daytona_backend.h"

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/daytona/machine.h"
#include "backends/hosted/api.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/hosted/polling.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::daytona {
namespace {

using hosted::Api;
using hosted::RefusalOf;
using hosted::Repeat;

constexpr const char* kCloudUrl = "https://api.daytona.com";
constexpr const char* kUrlVariable = "DAYTONA_V2_API_URL";
constexpr int kNoSearch = 501;
constexpr const char* kOwnerLabel = "sandboxd";
// Daytona deletes an imported image that has been idle this long. It is used for half of that.
constexpr std::chrono::seconds kImportLife = std::chrono::hours(1);

// Sets both the reserved amount and the limit.
absl::Status SetMemory(Json& body, uint64_t bytes) {
  constexpr uint64_t kMebibyte = uint64_t{1} << 20U;
  if (bytes == 0) return absl::OkStatus();
  if (bytes % kMebibyte != 0) {
    return Error(Reason::kInvalidArgument, "resources.memory_bytes is ", bytes,
                 ", but Daytona takes only whole MiB");
  }
  body["memory_mib"] = body["memory_max_mib"] = bytes / kMebibyte;
  return absl::OkStatus();
}

absl::Status CheckNative(const hosted::Order& order) {
  const bool has_gpus = order.resources.gpus > 0;
  if (order.native.contains("image") && (order.snapshot || !order.image.empty())) {
    return Error(Reason::kInvalidArgument, "native.image cannot go with an image or a snapshot");
  }
  if (!has_gpus && order.native.contains("gpu_type")) {
    return Error(Reason::kInvalidArgument, "native.gpu_type needs resources.gpus");
  }
  if (has_gpus && (order.native.contains("spot") || order.native.contains("cpu_type"))) {
    return Error(Reason::kInvalidArgument, "native.spot and native.cpu_type cannot go with GPUs");
  }
  return absl::OkStatus();
}

class DaytonaProvider : public hosted::Provider {
 public:
  DaytonaProvider(Api api, Json defaults) : api_(std::move(api)), defaults_(std::move(defaults)) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    CO_ASSIGN_OR_RETURN(Json body, Describe(order));
    if (!order.image.empty()) {
      CO_ASSIGN_OR_RETURN(const std::string image,
                          co_await Import(order.image, TextAt(body, "/region_id")));
      body["image"] = image;
    }
    const char* target = order.resources.gpus > 0 ? "/sandboxes/gpu" : "/sandboxes";
    http::Request request = hosted::JsonRequest("POST", target, body);
    request.headers.push_back({"Idempotency-Key", order.name});
    CO_ASSIGN_OR_RETURN(const Json created, co_await api_.Call(std::move(request), Repeat::kSafe));
    std::string id = TextAt(created, "/id");
    if (id.empty()) co_return hosted::BadReply(api_.config(), "it has no id");
    co_return MachineOf(api_, std::move(id), created);
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return MachineOf(api_, std::move(native_id), Json());
  }

  // A deployment has a search, which lags by seconds, or else a plain list.
  Task<absl::StatusOr<hosted::Page>> List(std::string owner, std::string cursor) override {
    const std::string labels = TextOf({{kOwnerLabel, owner}});
    const std::string search =
        "/sandboxes/search" + http::Query({{"labels", labels}, {"cursor", cursor}});
    absl::StatusOr<Json> reply = co_await api_.Get(search);
    if (const int refusal = RefusalOf(reply.status());
        refusal == kNoSearch || refusal == hosted::kNotFound) {
      const std::string list = "/sandboxes" + http::Query({{"cursor", cursor}});
      reply = co_await api_.Get(list);
    }
    CO_RETURN_IF_ERROR(reply.status());
    if (!At(*reply, "/sandboxes").is_array()) {
      co_return hosted::BadReply(api_.config(), "it has no list of sandboxes");
    }
    hosted::Page page;
    page.next = TextAt(*reply, "/next_cursor");
    for (const Json& sandbox : ListAt(*reply, "/sandboxes")) {
      if (TextAt(sandbox, "/status").starts_with("delet")) continue;
      page.sandboxes.push_back({TextAt(sandbox, "/name"), TextAt(sandbox, "/id")});
    }
    co_return page;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    const std::string path = "/sandboxes/" + http::Escape(native_id);
    const absl::Status asked = (co_await api_.Delete(path)).status();
    if (RefusalOf(asked) != hosted::kConflict) co_return asked;
    CO_ASSIGN_OR_RETURN(const Json sandbox, co_await api_.Get(path));
    co_return TextAt(sandbox, "/status").starts_with("delet") ? absl::OkStatus() : asked;
  }

  // Only a bucket can be mounted read-only, or beside a GPU.
  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    const Json body = {{"name", name}, {"type", "bucket"}};
    co_return co_await MakeNamed(api_, "/volumes", body, "/volumes/" + http::Escape(name));
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    co_return (co_await api_.Delete("/volumes/" + http::Escape(volume.name))).status();
  }

  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    co_return (co_await api_.Delete("/images/" + http::Escape(snapshot.name))).status();
  }

 private:
  struct Imported {
    std::string id;
    std::chrono::steady_clock::time_point usable_until;
  };

  absl::StatusOr<Json> Describe(const hosted::Order& order) const {
    RETURN_IF_ERROR(CheckNative(order));
    Json body = defaults_;
    body.update(order.native);
    body["name"] = order.name;
    body["labels"][kOwnerLabel] = order.owner;
    body["user"] = "root";
    body["lifecycle_policy"] = DeleteAfter(order.lifetime);
    if (!order.open_network) body["network_policy"]["block_all"] = true;
    if (order.snapshot) body["image"] = order.snapshot->native_id;
    RETURN_IF_ERROR(SetMemory(body, order.resources.memory_bytes));
    for (const hosted::VolumeMount& mount : order.mounts) {
      body["volumes"].push_back({{"volume", mount.volume.native_id},
                                 {"mount_path", mount.path},
                                 {"read_only", mount.read_only}});
    }
    if (order.resources.gpus == 0) {
      body["persistent"] = true;  // Only such a sandbox can pause.
      body["cpu_arch"] = "amd64";
    } else if (body.contains("image") || !order.image.empty()) {
      body["gpu"] = order.resources.gpus;
    } else {
      return Error(Reason::kInvalidArgument,
                   "Daytona has no default image for GPUs; name one in the request or the config");
    }
    return body;
  }

  // A sandbox starts only from an image that Daytona has taken from its registry.
  Task<absl::StatusOr<std::string>> Import(std::string reference, std::string region) {
    const auto now = std::chrono::steady_clock::now();
    std::erase_if(imports_, [now](const auto& each) { return each.second.usable_until < now; });
    const std::string key = absl::StrCat(region, " ", reference);
    if (const auto known = imports_.find(key); known != imports_.end()) co_return known->second.id;

    Json body = {{"cpu_arch", "amd64"}, {"idle_expiry_seconds", kImportLife.count()}};
    body["source"] = {{"type", "registry"}, {"ref", reference}};
    if (!region.empty()) body["region_id"] = region;
    CO_ASSIGN_OR_RETURN(const Json begun, co_await api_.Post("/images", body, Repeat::kSafe));
    std::string id = TextAt(begun, "/id");
    if (id.empty()) co_return hosted::BadReply(api_.config(), "its image has no id");
    CO_ASSIGN_OR_RETURN(
        const Json image,
        co_await hosted::AwaitSettled(api_, "/images/" + http::Escape(id), "pending building"));
    if (TextAt(image, "/status") != "ready") {
      co_return Error(Reason::kPullFailed, "Daytona could not import ", Quoted(reference), ": ",
                      api_.config().Scrub(TextAt(image, "/error")));
    }
    imports_[key] = {id, now + kImportLife / 2};
    co_return id;
  }

  const Api api_;
  const Json defaults_;
  std::map<std::string, Imported> imports_;
};

// A key for somebody's own install must not go to Daytona's cloud.
absl::Status NoteOwnInstall(Settings& table, hosted::Config& config) {
  if (config.traits.url != kCloudUrl) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string url,
                   hosted::Config::OptionalText(table, "url", {kUrlVariable, "DAYTONA_API_URL"}));
  if (url.empty() || config.CheckTrusted(url).ok()) return absl::OkStatus();
  config.missing.push_back(
      {"url", CheckStatus::kFailed,
       "DAYTONA_API_URL names an install with the v0 API, which this backend does not speak",
       "unset it, or set `url` to that of a v2 API"});
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(const Secret key, config.RequireKey(table, "api_key", {"DAYTONA_API_KEY"}));
  ASSIGN_OR_RETURN(const std::string image, table.GetString("image", ""));
  ASSIGN_OR_RETURN(const std::string region, table.GetString("region", ""));
  RETURN_IF_ERROR(NoteOwnInstall(table, config));
  Json defaults = Json::object();
  if (!image.empty()) defaults["image"] = image;
  if (!region.empty()) defaults["region_id"] = region;
  Api api(config);
  api.AddBearer(key);
  return std::make_unique<DaytonaProvider>(std::move(api), std::move(defaults));
}

}  // namespace
}  // namespace sandboxd::daytona

namespace sandboxd {

BackendFactory DaytonaBackendFactory() {
  hosted::Traits traits;
  traits.kind = "daytona";
  traits.title = "Daytona";
  traits.url = daytona::kCloudUrl;
  traits.url_variables = {daytona::kUrlVariable};
  traits.domains = {"daytona.com", "daytona.io"};
  traits.tier = IsolationTier::kContainer;  // Not every kind of its sandboxes is a machine.
  traits.capabilities = {Capability::kNetworkIsolation,
                         Capability::kMultipleUsers,
                         Capability::kMemoryLimit,
                         Capability::kGpus,
                         Capability::kImages,
                         Capability::kSnapshots,
                         Capability::kPause,
                         Capability::kVolumes,
                         Capability::kFullSnapshots,
                         Capability::kReadOnlyVolumes,
                         Capability::kSharedVolumes,
                         Capability::kSharedReadOnlyVolumes,
                         Capability::kVolumesAtAnyPath};
  traits.native_options = {"cores_max", "cpu",   "cpu_type",  "disk_max_mib", "disk_mib",
                           "gpu_type",  "image", "region_id", "spot"};
  traits.has_firewall = true;
  traits.bulk_transfer = true;
  traits.expires_while_paused = true;
  return hosted::HostedBackendFactory(std::move(traits), daytona::Configure);
}

}  // namespace sandboxd
