#include "backends/vercel/vercel_backend.h"

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/hosted/api.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/vercel/machine.h"
#include "backends/vercel/project.h"
#include "backends/vercel/sessions.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"

namespace sandboxd::vercel {
namespace {

using hosted::Api;
using hosted::Repeat;

constexpr const char* kOwnerTag = "sandboxd";

class VercelProvider : public hosted::Provider {
 public:
  VercelProvider(Project project, Json defaults)
      : project_(std::move(project)), defaults_(std::move(defaults)) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    CO_ASSIGN_OR_RETURN(const Json body, Describe(order));
    const std::string target = "/v3/sandboxes" + project_.TeamQuery();
    const absl::StatusOr<Json> reply = co_await project_.api.Post(target, body, Repeat::kNever);
    if (!order.image.empty() && hosted::RefusalOf(reply.status()) == hosted::kNotFound) {
      co_return Error(Reason::kImageNotFound, "Vercel's registry has no image ",
                      Quoted(order.image), ": ", reply.status().message());
    }
    CO_RETURN_IF_ERROR(reply.status());
    co_return MachineOf(project_, order.name, *reply);
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return MachineOf(project_, std::move(native_id), Json());
  }

  // A sandbox that has stopped stays until it is deleted, so it is listed too.
  Task<absl::StatusOr<hosted::Page>> List(std::string owner, std::string cursor) override {
    const std::string tag = absl::StrCat(kOwnerTag, ":", owner);
    const std::string query = http::Query({{"teamId", project_.team_id},
                                           {"project", project_.id},
                                           {"tags", tag},
                                           {"limit", "50"},
                                           {"cursor", cursor}});
    CO_ASSIGN_OR_RETURN(const Json reply, co_await project_.api.Get("/v2/sandboxes" + query));
    if (!At(reply, "/sandboxes").is_array()) {
      co_return hosted::BadReply(project_.api.config(), "it has no list of sandboxes");
    }
    hosted::Page page;
    page.next = TextAt(reply, "/pagination/next");
    for (const Json& sandbox : ListAt(reply, "/sandboxes")) {
      const std::string name = TextAt(sandbox, "/name");
      page.sandboxes.push_back({name, name});
    }
    co_return page;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    Sessions sessions(project_, std::move(native_id), Json());
    co_return co_await sessions.Delete();
  }

  // A drive is known by its name, and a repeat returns the same one.
  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    Json body = {{"projectId", project_.id}};
    if (defaults_.contains("region")) body["region"] = defaults_["region"];
    CO_ASSIGN_OR_RETURN(const Json made, co_await project_.api.Post(project_.DriveTarget(name),
                                                                    body, Repeat::kSafe));
    co_return TextAt(made, "/drive/id");
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    co_return (co_await project_.api.Delete(project_.DriveTarget(volume.name))).status();
  }

  // A snapshot has no name there, so one whose id never came cannot be found.
  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    if (snapshot.native_id.empty()) co_return absl::OkStatus();
    co_return (co_await project_.api.Delete(project_.SnapshotTarget(snapshot.native_id))).status();
  }

 private:
  absl::StatusOr<Json> Describe(const hosted::Order& order) const {
    Json body = defaults_;
    body.update(order.native);
    if (order.snapshot) {
      if (body.contains("source")) {
        return Error(Reason::kInvalidArgument, "native.source cannot go with a snapshot");
      }
      body["source"] = {{"type", "snapshot"}, {"snapshotId", order.snapshot->native_id}};
    }
    const bool from_snapshot = TextAt(body, "/source/type") == "snapshot";
    if (from_snapshot && !order.image.empty()) {
      return Error(Reason::kInvalidArgument, "image cannot go with a snapshot in native.source");
    }
    if (!order.image.empty()) body["image"] = order.image;
    if (from_snapshot) body.erase("image");
    if (!order.mounts.empty() && body.contains("mounts")) {
      return Error(Reason::kInvalidArgument, "native.mounts cannot go with mounts");
    }
    for (const hosted::VolumeMount& mount : order.mounts) {
      body["mounts"][mount.path] = {{"drive", mount.volume.name},
                                    {"mode", mount.read_only ? "snapshot" : "read-write"}};
    }
    body["projectId"] = project_.id;
    body["name"] = order.name;
    body["tags"][kOwnerTag] = order.owner;
    body["persistent"] = false;  // Otherwise each end leaves a snapshot.
    body["timeout"] = std::chrono::milliseconds(order.lifetime).count();
    body["networkPolicy"]["mode"] = order.open_network ? "allow-all" : "deny-all";
    return body;
  }

  const Project project_;
  const Json defaults_;
};

// What an OIDC token says of itself. Null for any other kind.
Json ClaimsOf(const Secret& token) {
  const std::vector<std::string_view> parts = absl::StrSplit(SecretAccess::Reveal(token), '.');
  std::string claims;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &claims)) return {};
  return ParseJson(claims);
}

absl::StatusOr<std::string> ReadId(Settings& table, hosted::Config& config, std::string_view key,
                                   const std::string& variable, const std::string& claimed) {
  if (claimed.empty()) return config.RequireText(table, key, {variable});
  return hosted::Config::OptionalText(table, key, {variable}, claimed);
}

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(const Secret token,
                   config.RequireKey(table, "api_key", {"VERCEL_TOKEN", "VERCEL_OIDC_TOKEN"}));
  const Json claims = ClaimsOf(token);
  ASSIGN_OR_RETURN(std::string team,
                   ReadId(table, config, "team_id", "VERCEL_TEAM_ID", TextAt(claims, "/owner_id")));
  ASSIGN_OR_RETURN(std::string project, ReadId(table, config, "project_id", "VERCEL_PROJECT_ID",
                                               TextAt(claims, "/project_id")));
  Json defaults = Json::object();
  for (const char* key : {"image", "region"}) {
    ASSIGN_OR_RETURN(const std::string value, table.GetString(key, ""));
    if (!value.empty()) defaults[key] = value;
  }
  ASSIGN_OR_RETURN(const int64_t vcpus, table.GetInteger("vcpus", 2, 1, 32));
  if (table.Has("vcpus")) defaults["resources"]["vcpus"] = vcpus;
  Api api(config);
  api.AddBearer(token);
  return std::make_unique<VercelProvider>(
      Project{std::move(api), std::move(team), std::move(project)}, std::move(defaults));
}

}  // namespace
}  // namespace sandboxd::vercel

namespace sandboxd {

BackendFactory VercelBackendFactory() {
  hosted::Traits traits;
  traits.kind = "vercel";
  traits.title = "Vercel";
  traits.url = "https://vercel.com/api";
  traits.domains = {"vercel.run"};
  traits.tier = IsolationTier::kMicroVm;
  traits.capabilities = {Capability::kNetworkIsolation, Capability::kImages,
                         Capability::kSnapshots,        Capability::kPause,
                         Capability::kVolumes,          Capability::kFullSnapshots,
                         Capability::kReadOnlyVolumes,  Capability::kSharedReadOnlyVolumes,
                         Capability::kVolumesAtAnyPath, Capability::kPauseWithVolumes};
  traits.native_options = {"mounts", "region", "resources", "source"};
  traits.max_lifetime = std::chrono::minutes(45);
  traits.has_firewall = true;
  traits.bulk_transfer = true;
  traits.pause_stops = true;
  traits.snapshot_stops = true;
  traits.workspace = "/vercel/sandbox";
  return hosted::HostedBackendFactory(std::move(traits), vercel::Configure);
}

}  // namespace sandboxd
