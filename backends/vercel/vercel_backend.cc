#include "backends/vercel/vercel_backend.h"

#include <algorithm>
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
#include "backends/hosted/pipes.h"
#include "backends/vercel/tar_gz.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"

namespace sandboxd::vercel {
namespace {

using hosted::Api;
using hosted::Json;
using hosted::NumberAt;
using hosted::Repeat;
using hosted::State;
using hosted::TextAt;
using std::chrono::milliseconds;

constexpr const char* kOwnerTag = "sandboxd";

// Every call names the team.
struct Project {
  std::string SandboxTarget(std::string_view name) const {
    return absl::StrCat("/v2/sandboxes/", http::Escape(name),
                        http::Query({{"teamId", team_id}, {"projectId", id}}));
  }
  std::string SessionTarget(std::string_view session, std::string_view verb) const {
    return absl::StrCat("/v2/sandboxes/sessions/", http::Escape(session), "/", verb,
                        http::Query({{"teamId", team_id}}));
  }

  Api api;
  std::string team_id;
  std::string id;
};

// A sandbox has a name, and each boot of it is a session. It is never resumed here.
class VercelMachine : public hosted::Machine {
 public:
  VercelMachine(const Project& project, std::string name, const Json& reply)
      : project_(project),
        name_(std::move(name)),
        session_(TextAt(reply, "/session/id")),
        started_(TextAt(reply, "/session/status") == "running") {}

  std::string native_id() const override { return name_; }
  bool started() const override { return started_; }

  Task<absl::StatusOr<hosted::Inspection>> Inspect() override {
    const absl::StatusOr<Json> session = co_await FetchSession();
    if (hosted::RefusalOf(session.status()) == hosted::kNotFound) {
      co_return hosted::Inspection{State::kGone, ""};
    }
    CO_RETURN_IF_ERROR(session.status());
    std::string status = TextAt(*session, "/status");
    if (status == "running") co_return hosted::Inspection{State::kRunning, ""};
    if (status == "pending") co_return hosted::Inspection{State::kStarting, ""};
    if (status == "stopped" && milliseconds(NumberAt(*session, "/timeout")) >= longest()) {
      status += ", and no session lasts beyond the config's max_lifetime";
    }
    co_return hosted::Inspection{State::kGone, std::move(status)};
  }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    http::Request request;
    request.method = "POST";
    request.headers = {{"Content-Type", "application/gzip"}, {"X-Cwd", "/"}};
    CO_ASSIGN_OR_RETURN(request.body, TarGzOf(path.substr(1), bytes));
    CO_ASSIGN_OR_RETURN(request.target, co_await Target("fs/write"));
    co_return (co_await api().Send(std::move(request), Repeat::kSafe)).status();
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    const Json body = {{"path", path}};
    CO_ASSIGN_OR_RETURN(const std::string target, co_await Target("fs/read"));
    CO_ASSIGN_OR_RETURN(
        http::Response file,
        co_await api().Send(hosted::JsonRequest("POST", target, body), Repeat::kSafe));
    co_return std::move(file.body);
  }

  // A terminal, because the output of a plain command is decoded as text, and kept in its log.
  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override {
    const Json nothing = Json::object();
    CO_ASSIGN_OR_RETURN(const Json door, co_await Post("interactive", nothing, Repeat::kSafe));
    const std::string url = TextAt(door, "/url");
    const std::string token = TextAt(door, "/token");
    const size_t path = url.find('/', url.find("//") + 2);
    if (token.empty() || path == std::string::npos) {
      co_return hosted::BadReply(api().config(), "it has no terminal's URL and token");
    }
    CO_ASSIGN_OR_RETURN(const Api terminal, api().At(url.substr(0, path)));
    const std::string target = url.substr(path) + http::Query({{"token", token}});
    CO_ASSIGN_OR_RETURN(auto socket, co_await terminal.OpenWebSocket(target));
    const Json start = {{"type", "start"},
                        {"command", "/bin/sh"},
                        {"args", Json::array({"-c", script})},
                        {"env", Json::array()},
                        {"cwd", "/"},
                        {"cols", 80},
                        {"rows", 24}};
    const std::string message = hosted::TextOf(start);
    CO_RETURN_IF_ERROR(co_await socket->SendText(message));
    co_return hosted::BinaryMessagePipe(std::move(socket));
  }

  // Vercel can only add time, and refuses all of an addition that passes the plan's limit.
  Task<absl::Status> SetExpiry(std::chrono::seconds remaining) override {
    CO_ASSIGN_OR_RETURN(const Json session, co_await FetchSession());
    const milliseconds granted(NumberAt(session, "/timeout"));
    // The later start would promise time that the session may not have.
    const milliseconds start(NumberAt(session, "/requestedAt"));
    if (granted.count() <= 0 || start.count() <= 0) {
      co_return hosted::BadReply(api().config(), "its session has no start or no timeout");
    }
    const auto age = std::chrono::system_clock::now().time_since_epoch() - start;
    const milliseconds wanted = std::chrono::ceil<std::chrono::seconds>(age + remaining);
    const milliseconds missing = std::min(wanted, longest()) - granted;
    if (missing < std::chrono::seconds(1)) co_return absl::OkStatus();
    const Json body = {{"duration", missing.count()}};
    co_return (co_await Post("extend-timeout", body, Repeat::kNever)).status();
  }

  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override {
    Json policy = Json::object();
    if (hosts.empty()) policy["mode"] = "deny-all";
    for (const std::string& host : hosts) policy["allow"][host] = Json::array();
    co_return (co_await Post("network-policy", policy, Repeat::kSafe)).status();
  }

 private:
  const Api& api() const { return project_.api; }
  milliseconds longest() const { return api().config().traits.max_lifetime; }

  Task<absl::StatusOr<Json>> FetchSession() {
    CO_ASSIGN_OR_RETURN(const Json reply,
                        co_await api().Get(project_.SandboxTarget(name_) + "&resume=false"));
    if (TextAt(reply, "/session/id").empty() || TextAt(reply, "/session/status").empty()) {
      co_return hosted::BadReply(api().config(), "it has no session");
    }
    session_ = TextAt(reply, "/session/id");
    co_return hosted::At(reply, "/session");
  }

  Task<absl::StatusOr<std::string>> Target(std::string_view verb) {
    if (session_.empty()) CO_RETURN_IF_ERROR(co_await FetchSession());
    co_return project_.SessionTarget(session_, verb);
  }

  Task<absl::StatusOr<Json>> Post(std::string_view verb, const Json& body, Repeat repeat) {
    CO_ASSIGN_OR_RETURN(const std::string target, co_await Target(verb));
    co_return co_await api().Post(target, body, repeat);
  }

  const Project& project_;
  const std::string name_;
  std::string session_;
  const bool started_;
};

class VercelProvider : public hosted::Provider {
 public:
  VercelProvider(Project project, Json defaults)
      : project_(std::move(project)), defaults_(std::move(defaults)) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    const bool from_snapshot = TextAt(order.native, "/source/type") == "snapshot";
    if (from_snapshot && !order.image.empty()) {
      co_return Error(Reason::kInvalidArgument, "image cannot go with a snapshot in native.source");
    }
    Json body = defaults_;
    body.update(order.native);
    if (!order.image.empty()) body["image"] = order.image;
    if (from_snapshot) body.erase("image");
    body["projectId"] = project_.id;
    body["name"] = order.name;
    body["tags"][kOwnerTag] = order.owner;
    body["persistent"] = false;  // Otherwise each end leaves a snapshot.
    body["timeout"] = milliseconds(order.lifetime).count();
    body["networkPolicy"]["mode"] = order.open_network ? "allow-all" : "deny-all";
    const std::string target = "/v3/sandboxes" + http::Query({{"teamId", project_.team_id}});
    const absl::StatusOr<Json> reply = co_await project_.api.Post(target, body, Repeat::kNever);
    if (!order.image.empty() && hosted::RefusalOf(reply.status()) == hosted::kNotFound) {
      co_return Error(Reason::kImageNotFound, "Vercel's registry has no image ",
                      Quoted(order.image), ": ", reply.status().message());
    }
    CO_RETURN_IF_ERROR(reply.status());
    co_return std::make_unique<VercelMachine>(project_, order.name, *reply);
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<VercelMachine>(project_, std::move(native_id), Json());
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
    if (!hosted::At(reply, "/sandboxes").is_array()) {
      co_return hosted::BadReply(project_.api.config(), "it has no list of sandboxes");
    }
    hosted::Page page;
    page.next = TextAt(reply, "/pagination/next");
    for (const Json& sandbox : hosted::ListAt(reply, "/sandboxes")) {
      const std::string name = TextAt(sandbox, "/name");
      page.sandboxes.push_back({name, name});
    }
    co_return page;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    co_return (co_await project_.api.Delete(project_.SandboxTarget(native_id))).status();
  }

 private:
  const Project project_;
  const Json defaults_;
};

// What an OIDC token says of itself. Null for any other kind.
Json ClaimsOf(const Secret& token) {
  const std::vector<std::string_view> parts = absl::StrSplit(SecretAccess::Reveal(token), '.');
  std::string claims;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &claims)) return {};
  return hosted::ParseJson(claims);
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
  traits.capabilities = {Capability::kNetworkIsolation, Capability::kImages};
  traits.native_options = {"mounts", "region", "resources", "source"};
  traits.max_lifetime = std::chrono::minutes(45);
  traits.has_firewall = true;
  traits.bulk_transfer = true;
  traits.workspace = "/vercel/sandbox";
  return hosted::HostedBackendFactory(std::move(traits), vercel::Configure);
}

}  // namespace sandboxd
