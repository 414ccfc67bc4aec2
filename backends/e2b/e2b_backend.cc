#include "backends/e2b/e2b_backend.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/e2b/envd.h"
#include "backends/hosted/api.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/jupyter/jupyter.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::e2b {
namespace {

using hosted::Api;
using hosted::RefusalOf;
using hosted::Repeat;

constexpr const char* kUsualDomain = "e2b.app";
constexpr const char* kOwnerKey = "sandboxd_owner";
constexpr const char* kNameKey = "sandboxd_name";
constexpr uint16_t kInterpreterPort = 49999;
constexpr std::chrono::minutes kCopyPatience{10};

struct Account {
  Api api;
  std::string domain;              // Of a sandbox for which the reply names none.
  std::optional<Api> sandbox_url;  // If set, the way to every sandbox.
  std::string template_id;
  // Leads to all sandboxes in E2B's usual domain, so they share its connections.
  absl::StatusOr<Api> gateway = api.At(absl::StrCat("https://sandbox.", kUsualDomain));
};

// E2B takes names only if all addresses are denied.
Json BlockedBut(const std::vector<std::string>& hosts) {
  Json network;
  network["denyOut"].push_back("0.0.0.0/0");
  if (!hosts.empty()) network["allowOut"] = hosts;
  return network;
}

class E2bMachine : public hosted::Machine {
 public:
  E2bMachine(const Account& account, std::string id) : account_(account), id_(std::move(id)) {}

  // From the reply to a create, a get or a connect.
  void Learn(const Json& sandbox) { envd_ = FindEnvd(sandbox); }

  std::string native_id() const override { return id_; }
  bool started() const override { return envd_.has_value(); }

  Task<absl::StatusOr<hosted::Inspection>> Inspect() override {
    CO_ASSIGN_OR_RETURN(const Json sandbox, co_await account_.api.Get(Path("")));
    Learn(sandbox);
    hosted::Inspection found;
    if (TextAt(sandbox, "/state") == "paused") found.state = hosted::State::kPaused;
    co_return found;
  }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    CO_ASSIGN_OR_RETURN(Api envd, co_await Envd());
    co_return co_await UploadFile(std::move(envd), std::move(path), bytes);
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    CO_ASSIGN_OR_RETURN(Api envd, co_await Envd());
    co_return co_await DownloadFile(std::move(envd), std::move(path));
  }

  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override {
    CO_ASSIGN_OR_RETURN(Api envd, co_await Envd());
    co_return co_await RunScript(std::move(envd), std::move(script));
  }

  Task<absl::Status> SetExpiry(std::chrono::seconds remaining) override {
    Json body;
    body["timeout"] = remaining.count();
    co_return (co_await account_.api.Post(Path("/timeout"), body, Repeat::kSafe)).status();
  }

  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override {
    http::Request request = hosted::JsonRequest("PUT", Path("/network"), BlockedBut(hosts));
    co_return (co_await account_.api.Call(std::move(request), Repeat::kSafe)).status();
  }

  Task<absl::Status> Pause() override {
    Json body;
    body["memory"] = true;
    const absl::Status paused = (co_await Copy(Path("/pause"), body, Repeat::kSafe)).status();
    if (RefusalOf(paused) != hosted::kConflict) co_return paused;
    // It is paused already, or in some other state that rules a pause out.
    CO_ASSIGN_OR_RETURN(const hosted::Inspection found, co_await Inspect());
    co_return found.state == hosted::State::kPaused ? absl::OkStatus() : paused;
  }

  Task<absl::Status> Resume(std::chrono::seconds lifetime) override {
    Json body;
    body["timeout"] = lifetime.count();
    CO_ASSIGN_OR_RETURN(const Json sandbox,
                        co_await Copy("/v2" + Path("/connect"), body, Repeat::kSafe));
    Learn(sandbox);
    co_return absl::OkStatus();
  }

  Task<absl::StatusOr<std::string>> Snapshot(std::string name) override {
    Json body;
    body["name"] = std::move(name);
    body["memory"] = false;
    CO_ASSIGN_OR_RETURN(const Json made, co_await Copy(Path("/snapshots"), body, Repeat::kNever));
    co_return TextAt(made, "/snapshotID");
  }

 private:
  std::string Path(std::string_view rest) const {
    return absl::StrCat("/sandboxes/", http::Escape(id_), rest);
  }

  // For calls that save or load the machine's memory.
  Task<absl::StatusOr<Json>> Copy(std::string target, const Json& body, Repeat repeat) const {
    http::Request request = hosted::JsonRequest("POST", std::move(target), body);
    request.timeout = kCopyPatience;
    return account_.api.Call(std::move(request), repeat);
  }

  absl::StatusOr<Api> FindEnvd(const Json& sandbox) const {
    const std::string token = TextAt(sandbox, "/envdAccessToken");
    // Whoever knew its id could then run commands in it.
    if (token.empty()) return hosted::BadReply(account_.api.config(), "it has no access token");
    if (account_.sandbox_url) return EnvdOf(*account_.sandbox_url, id_, token);
    std::string domain = TextAt(sandbox, "/domain");
    if (domain.empty()) domain = account_.domain;
    const std::string own = absl::StrCat("https://", kEnvdPort, "-", id_, ".", domain);
    ASSIGN_OR_RETURN(Api server, domain == kUsualDomain ? account_.gateway : account_.api.At(own));
    return EnvdOf(std::move(server), id_, token);
  }

  Task<absl::StatusOr<Api>> Envd() {
    if (!envd_) CO_RETURN_IF_ERROR(co_await Inspect());
    co_return *envd_;
  }

  const Account& account_;
  const std::string id_;
  std::optional<absl::StatusOr<Api>> envd_;
};

class E2bProvider : public hosted::Provider {
 public:
  explicit E2bProvider(Account account) : account_(std::move(account)) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    CO_ASSIGN_OR_RETURN(const Json plan, PlanFor(order));
    http::Request request = hosted::JsonRequest("POST", "/v2/sandboxes", plan);
    request.headers.push_back({"Idempotency-Key", order.name});
    // A self-hosted server may not know that header.
    const absl::StatusOr<Json> made =
        co_await account_.api.Call(std::move(request), Repeat::kNever);
    if (RefusalOf(made.status()) == hosted::kNotFound) {
      co_return Error(order.snapshot ? Reason::kSnapshotNotFound : Reason::kImageNotFound,
                      "the template ", Quoted(TextAt(plan, "/templateID")), ": ",
                      made.status().message());
    }
    CO_RETURN_IF_ERROR(made);
    auto machine = std::make_unique<E2bMachine>(account_, TextAt(*made, "/sandboxID"));
    machine->Learn(*made);
    co_return machine;
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<E2bMachine>(account_, std::move(native_id));
  }

  Task<absl::StatusOr<hosted::Page>> List(std::string owner, std::string cursor) override {
    http::Request request;
    request.target =
        "/v2/sandboxes" + http::Query({{"state", "running,paused"},
                                       {"metadata", absl::StrCat(kOwnerKey, "=", owner)},
                                       {"limit", "100"},
                                       {"nextToken", cursor}});
    CO_ASSIGN_OR_RETURN(const hosted::JsonReply reply,
                        co_await account_.api.CallWithHead(std::move(request), Repeat::kSafe));
    if (!reply.json.is_array()) co_return hosted::BadReply(account_.api.config(), "it is no list");
    hosted::Page page;
    page.next = reply.head.HeaderValue("X-Next-Token");
    for (const Json& sandbox : reply.json) {
      page.sandboxes.push_back(
          {TextAt(sandbox, absl::StrCat("/metadata/", kNameKey)), TextAt(sandbox, "/sandboxID")});
    }
    co_return page;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    co_return (co_await account_.api.Delete("/sandboxes/" + http::Escape(native_id))).status();
  }

  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    Json body;
    body["name"] = std::move(name);
    CO_ASSIGN_OR_RETURN(const Json made,
                        co_await account_.api.Post("/volumes", body, Repeat::kNever));
    co_return TextAt(made, "/volumeID");
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    if (volume.native_id.empty()) {
      CO_ASSIGN_OR_RETURN(const Json volumes, co_await account_.api.Get("/volumes"));
      if (!volumes.is_array()) co_return hosted::BadReply(account_.api.config(), "it is no list");
      for (const Json& each : volumes) {
        if (TextAt(each, "/name") == volume.name) volume.native_id = TextAt(each, "/volumeID");
      }
      if (volume.native_id.empty()) co_return absl::OkStatus();
    }
    co_return (co_await account_.api.Delete("/volumes/" + http::Escape(volume.native_id))).status();
  }

  // A snapshot is a template, and its name stands for its id.
  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    const std::string& which = snapshot.native_id.empty() ? snapshot.name : snapshot.native_id;
    co_return (co_await account_.api.Delete("/templates/" + http::Escape(which))).status();
  }

 private:
  absl::StatusOr<Json> PlanFor(const hosted::Order& order) const {
    Json plan;
    plan["templateID"] = order.snapshot ? order.snapshot->native_id : account_.template_id;
    if (order.native.contains("template")) {
      if (order.snapshot || TextAt(order.native, "/template").empty()) {
        return Error(Reason::kInvalidArgument,
                     "native.template must be a template's name or id, and rules out a snapshot");
      }
      plan["templateID"] = TextAt(order.native, "/template");
    }
    Json& metadata = plan["metadata"] = order.native.value("metadata", Json::object());
    if (!metadata.is_object() || metadata.contains(kOwnerKey) || metadata.contains(kNameKey) ||
        !std::ranges::all_of(metadata, [](const Json& value) { return value.is_string(); })) {
      return Error(Reason::kInvalidArgument, "native.metadata must map names other than ",
                   kOwnerKey, " and ", kNameKey, " to strings");
    }
    for (const auto& [option, field] :
         {std::pair("cpu_count", "cpuCount"), std::pair("memory_mb", "memoryMB")}) {
      if (!order.native.contains(option)) continue;
      const int64_t count = NumberAt(order.native.at(option), "");
      if (count < 1 || order.native.at(option) != Json(count)) {
        return Error(Reason::kInvalidArgument, "native.", option, " must be a whole number from 1");
      }
      plan[field] = count;
    }
    for (const hosted::VolumeMount& mount : order.mounts) {
      plan["volumeMounts"].push_back({{"name", mount.volume.name}, {"path", mount.path}});
    }
    metadata[kOwnerKey] = order.owner;
    metadata[kNameKey] = order.name;
    plan["timeout"] = order.lifetime.count();
    plan["autoPause"] = false;
    plan["network"] = BlockedBut({});
    // Otherwise every port inside, the guest's proxy among them, would have a public address.
    plan["network"]["allowPublicTraffic"] = false;
    return plan;
  }

  const Account account_;
};

std::string DomainInEnvironment() {
  const char* const domain = std::getenv("E2B_DOMAIN");
  return domain == nullptr || *domain == '\0' ? kUsualDomain : domain;
}

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(const Secret key, config.RequireKey(table, "api_key", {"E2B_API_KEY"}));
  const std::vector<std::string>& domains = config.traits.domains;
  Account account = {Api(config), domains.empty() ? DomainInEnvironment() : domains.front()};
  account.api.AddKey("X-API-Key", key);
  ASSIGN_OR_RETURN(const std::string sandbox_url,
                   hosted::Config::OptionalText(table, "sandbox_url", {"E2B_SANDBOX_URL"}));
  if (!sandbox_url.empty()) {
    const absl::StatusOr<Api> server = account.api.At(sandbox_url);
    if (!server.ok()) {
      return table.Invalid(
          "sandbox_url", "must be a URL on the host of `url`, or an https:// one under `domains`");
    }
    account.sandbox_url = *server;
  }
  ASSIGN_OR_RETURN(account.template_id, table.GetString("template", "base"));
  if (account.template_id.empty()) return table.Invalid("template", "must not be empty");
  RETURN_IF_ERROR(jupyter::OfferContexts(table, kInterpreterPort, config.traits));
  return std::make_unique<E2bProvider>(std::move(account));
}

}  // namespace
}  // namespace sandboxd::e2b

namespace sandboxd {

BackendFactory E2bBackendFactory() {
  const std::string domain = e2b::DomainInEnvironment();
  return hosted::HostedBackendFactory(
      {.kind = "e2b",
       .title = "E2B",
       .url = "https://api." + domain,
       .url_variables = {"E2B_API_URL"},
       .domains = {domain},
       .tier = IsolationTier::kMicroVm,
       .capabilities = {Capability::kNetworkIsolation, Capability::kMultipleUsers,
                        Capability::kPause, Capability::kSnapshots, Capability::kVolumes,
                        Capability::kFullSnapshots, Capability::kSharedVolumes,
                        Capability::kVolumesAtAnyPath, Capability::kPauseWithVolumes},
       .native_options = {"cpu_count", "memory_mb", "metadata", "template"},
       .has_firewall = true,
       .bulk_transfer = true,
       .max_write_bytes = size_t{2} << 20U},
      e2b::Configure);
}

}  // namespace sandboxd
