#include "backends/runloop/runloop_backend.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/hosted/api.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/hosted/pipes.h"
#include "backends/hosted/polling.h"
#include "backends/runloop/execution_pipe.h"
#include "backends/runloop/policies.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::runloop {
namespace {

using hosted::Api;
using hosted::Repeat;
using hosted::State;

constexpr const char* kSnapshots = "/v1/devboxes/disk_snapshots";

// The list has no filter but one status, and holds every devbox that the account ever had. These
// are the statuses of a live one, in the order of its life, so that a list of each misses only one
// that is resumed meanwhile.
constexpr auto kLiveStatuses =
    std::to_array<std::string_view>({"scheduled", "queued", "provisioning", "initializing",
                                     "running", "suspending", "suspended", "resuming"});

constexpr std::string_view kPassingStatuses =
    "scheduled queued provisioning initializing suspending resuming";

std::string DevboxPath(std::string_view id) { return "/v1/devboxes/" + http::Escape(id); }

absl::StatusOr<std::string> IdIn(const Api& api, const Json& reply, std::string_view pointer) {
  std::string id = TextAt(reply, pointer);
  if (id.empty()) return hosted::BadReply(api.config(), "it has no id");
  return id;
}

bool HasEnded(const Json& devbox) {
  return hosted::IsAmong(TextAt(devbox, "/status"), "shutdown failure");
}

class Devbox : public hosted::Machine {
 public:
  Devbox(const Api& api, const Policies& policies, std::string id, bool started)
      : api_(api),
        policies_(policies),
        id_(std::move(id)),
        path_(DevboxPath(id_)),
        started_(started) {}

  std::string native_id() const override { return id_; }
  bool started() const override { return started_; }

  Task<absl::StatusOr<hosted::Inspection>> Inspect() override {
    const absl::StatusOr<Json> devbox = co_await api_.Get(path_);
    if (hosted::RefusalOf(devbox.status()) == hosted::kNotFound) {
      co_return hosted::Inspection{State::kGone, ""};
    }
    CO_RETURN_IF_ERROR(devbox.status());
    const std::string status = TextAt(*devbox, "/status");
    if (status.empty()) co_return hosted::BadReply(api_.config(), "it has no status");
    if (status == "running") co_return hosted::Inspection{State::kRunning, ""};
    if (status.starts_with("suspend")) co_return hosted::Inspection{State::kPaused, ""};
    if (!HasEnded(*devbox)) co_return hosted::Inspection{State::kStarting, ""};
    const std::string reason = TextAt(*devbox, absl::StrCat("/", status, "_reason"));
    co_return hosted::Inspection{State::kGone, reason.empty() ? status : reason};
  }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    http::Request request =
        hosted::FormRequest(path_ + "/upload_file", {{"path", path}}, "file", "file", bytes);
    co_return (co_await api_.Send(std::move(request), Repeat::kSafe)).status();
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    const Json body = {{"path", path}};
    http::Request request = hosted::JsonRequest("POST", path_ + "/download_file", body);
    CO_ASSIGN_OR_RETURN(http::Response file, co_await api_.Send(std::move(request), Repeat::kSafe));
    co_return std::move(file.body);
  }

  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override {
    const Json body = {{"command", hosted::ShellCommand(script)}, {"attach_stdin", true}};
    CO_ASSIGN_OR_RETURN(const Json reply,
                        co_await api_.Post(path_ + "/execute_async", body, Repeat::kNever));
    CO_ASSIGN_OR_RETURN(const std::string id, IdIn(api_, reply, "/execution_id"));
    co_return ExecutionPipe(api_, absl::StrCat(path_, "/executions/", http::Escape(id)));
  }

  Task<absl::StatusOr<std::string>> Snapshot(std::string name) override {
    Json body = {{"name", name}};
    body["metadata"]["sandboxd"] = name;
    CO_ASSIGN_OR_RETURN(const Json begun,
                        co_await api_.Post(path_ + "/snapshot_disk_async", body, Repeat::kNever));
    CO_ASSIGN_OR_RETURN(std::string id, IdIn(api_, begun, "/id"));
    const std::string target = absl::StrCat(kSnapshots, "/", http::Escape(id), "/status");
    CO_ASSIGN_OR_RETURN(const Json progress,
                        co_await hosted::AwaitSettled(api_, target, "in_progress"));
    const std::string status = TextAt(progress, "/status");
    if (status == "complete") co_return id;
    co_return Error(Reason::kBackendFailed, "the snapshot at Runloop is not complete but ",
                    api_.config().Scrub(status + " " + TextAt(progress, "/error_message")));
  }

  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override {
    CO_ASSIGN_OR_RETURN(Json devbox, co_await api_.Get(path_));
    co_return co_await policies_.Allow(std::move(devbox), std::move(hosts));
  }

  Task<absl::Status> Pause() override { return Move("/suspend", "running", "suspended"); }

  Task<absl::Status> Resume(std::chrono::seconds /*lifetime*/) override {
    return Move("/resume", "suspended", "running");
  }

 private:
  // A repeat of a request that took effect is refused, so only the status counts.
  Task<absl::Status> Move(const char* verb, std::string_view from, std::string_view to) {
    CO_ASSIGN_OR_RETURN(Json devbox, co_await hosted::AwaitSettled(api_, path_, kPassingStatuses));
    absl::Status asked;
    if (TextAt(devbox, "/status") == from) {
      const Json nothing;
      asked = (co_await api_.Post(path_ + verb, nothing, Repeat::kSafe)).status();
      std::string passing(kPassingStatuses);
      if (asked.ok()) absl::StrAppend(&passing, " ", from);
      CO_ASSIGN_OR_RETURN(devbox, co_await hosted::AwaitSettled(api_, path_, passing));
    }
    const std::string status = TextAt(devbox, "/status");
    if (status == to) co_return absl::OkStatus();
    CO_RETURN_IF_ERROR(asked);
    co_return Error(Reason::kBackendFailed, "the devbox is not ", to, " but ",
                    api_.config().Scrub(status));
  }

  const Api& api_;
  const Policies& policies_;
  const std::string id_;
  const std::string path_;
  const bool started_;
};

class RunloopProvider : public hosted::Provider {
 public:
  RunloopProvider(Api api, std::string blueprint, std::string size)
      : api_(std::move(api)), blueprint_(std::move(blueprint)), size_(std::move(size)) {}

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    CO_ASSIGN_OR_RETURN(Json body, Describe(order));
    Task<absl::StatusOr<std::string>> finding =
        order.wants_firewall ? policies_.MakeOwn(order.name) : policies_.Shared();
    CO_ASSIGN_OR_RETURN(const std::string policy, co_await finding);
    body["launch_parameters"]["network_policy_id"] = policy;
    CO_ASSIGN_OR_RETURN(
        const Json devbox,
        co_await api_.Post("/v1/devboxes/create_and_await_running", body, Repeat::kNever));
    CO_ASSIGN_OR_RETURN(std::string id, IdIn(api_, devbox, "/id"));
    co_return std::make_unique<Devbox>(api_, policies_, std::move(id),
                                       TextAt(devbox, "/status") == "running");
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<Devbox>(api_, policies_, std::move(native_id), false);
  }

  // The cursor is a status, a slash and the last id that was seen with it.
  Task<absl::StatusOr<hosted::Page>> List(std::string /*owner*/, std::string cursor) override {
    auto [status, after] =
        std::pair<std::string, std::string>(absl::StrSplit(cursor, absl::MaxSplits('/', 1)));
    if (status.empty()) status = kLiveStatuses.front();
    const std::string query = http::Query({{"status", status},
                                           {"starting_after", after},
                                           {"limit", "500"},
                                           {"include_total_count", "false"}});
    Json reply;
    // An empty page has no id to go on from.
    for (int attempt = 1; attempt <= hosted::kAttempts; ++attempt) {
      CO_ASSIGN_OR_RETURN(reply, co_await api_.Get("/v1/devboxes" + query));
      if (!ListAt(reply, "/devboxes").empty() || !FlagAt(reply, "/has_more")) break;
      co_await Sleep(hosted::Backoff(attempt));
    }
    if (!At(reply, "/devboxes").is_array()) {
      co_return hosted::BadReply(api_.config(), "it has no list of devboxes");
    }
    hosted::Page page;
    for (const Json& devbox : ListAt(reply, "/devboxes")) {
      after = TextAt(devbox, "/id");
      page.sandboxes.push_back({TextAt(devbox, "/name"), after});
    }
    if (FlagAt(reply, "/has_more")) {
      page.next = absl::StrCat(status, "/", after);
    } else if (status != kLiveStatuses.back()) {
      page.next = *(std::ranges::find(kLiveStatuses, status) + 1);
    }
    co_return page;
  }

  // It returns only once the devbox has ended, since one whose policy is deleted is open.
  Task<absl::Status> Delete(std::string native_id) override {
    const Json nothing;
    const std::string path = DevboxPath(native_id);
    const absl::StatusOr<Json> shut =
        co_await api_.Post(path + "/shutdown?force=true", nothing, Repeat::kSafe);
    if (shut.ok() && HasEnded(*shut)) co_return absl::OkStatus();
    const int refusal = hosted::RefusalOf(shut.status());
    if (refusal != 400 && refusal != hosted::kConflict) CO_RETURN_IF_ERROR(shut);
    const std::string passing = shut.ok() ? absl::StrJoin(kLiveStatuses, " ") : "";
    CO_ASSIGN_OR_RETURN(const Json devbox, co_await hosted::AwaitSettled(api_, path, passing));
    if (HasEnded(devbox)) co_return absl::OkStatus();
    co_return shut.ok() ? hosted::BadReply(api_.config(), "the devbox has not shut down")
                        : shut.status();
  }

  Task<absl::StatusOr<std::vector<std::string>>> ListFirewalls(std::string owner) override {
    return policies_.Names(std::move(owner));
  }

  Task<absl::Status> DeleteFirewall(std::string name) override {
    return policies_.Delete(std::move(name));
  }

  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    if (snapshot.native_id.empty()) {
      const std::string query = "?metadata%5Bsandboxd%5D=" + http::Escape(snapshot.name);
      CO_ASSIGN_OR_RETURN(const Json found, co_await api_.Get(kSnapshots + query));
      for (const Json& each : ListAt(found, "/snapshots")) {
        if (TextAt(each, "/name") == snapshot.name) snapshot.native_id = TextAt(each, "/id");
      }
      if (snapshot.native_id.empty()) co_return absl::OkStatus();
    }
    const Json nothing;
    const std::string target =
        absl::StrCat(kSnapshots, "/", http::Escape(snapshot.native_id), "/delete");
    co_return (co_await api_.Post(target, nothing, Repeat::kSafe)).status();
  }

 private:
  absl::StatusOr<Json> Describe(const hosted::Order& order) const {
    Json body = {{"name", order.name}};
    Json launch = Json::object();
    if (!size_.empty()) launch["resource_size_request"] = size_;
    for (const auto& option : order.native.items()) {
      (option.key().starts_with("blueprint_") ? body : launch)[option.key()] = option.value();
    }
    const bool has_blueprint = body.contains("blueprint_id") || body.contains("blueprint_name");
    if (order.snapshot) {
      if (has_blueprint) return Error(Reason::kInvalidArgument, "a snapshot takes no blueprint");
      body["snapshot_id"] = order.snapshot->native_id;
    } else if (!has_blueprint && !blueprint_.empty()) {
      body["blueprint_name"] = blueprint_;
    }
    launch["keep_alive_time_seconds"] = order.lifetime.count();
    launch["user_parameters"] = {{"username", "root"}, {"uid", 0}};
    body["launch_parameters"] = std::move(launch);
    return body;
  }

  const Api api_;
  const std::string blueprint_;
  const std::string size_;
  Policies policies_{api_};
};

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  constexpr auto kSizes = std::to_array<std::string_view>(
      {"x_small", "small", "medium", "large", "x_large", "xx_large"});
  ASSIGN_OR_RETURN(const Secret key, config.RequireKey(table, "api_key", {"RUNLOOP_API_KEY"}));
  ASSIGN_OR_RETURN(std::string blueprint, table.GetString("blueprint", ""));
  ASSIGN_OR_RETURN(const size_t size, table.GetChoice("size", 0, kSizes));
  if (config.traits.max_lifetime > std::chrono::hours(48)) {
    return table.Invalid("max_lifetime", "no devbox lives longer than 48h");
  }
  Api api(config);
  api.AddBearer(key);
  std::string size_name = table.Has("size") ? absl::AsciiStrToUpper(kSizes[size]) : std::string();
  return std::make_unique<RunloopProvider>(std::move(api), std::move(blueprint),
                                           std::move(size_name));
}

}  // namespace
}  // namespace sandboxd::runloop

namespace sandboxd {

BackendFactory RunloopBackendFactory() {
  hosted::Traits traits;
  traits.kind = "runloop";
  traits.title = "Runloop";
  traits.url = "https://api.runloop.ai";
  traits.url_variables = {"RUNLOOP_BASE_URL"};
  traits.tier = IsolationTier::kMicroVm;
  traits.capabilities = {Capability::kNetworkIsolation, Capability::kMultipleUsers,
                         Capability::kSnapshots, Capability::kPause, Capability::kFullSnapshots};
  traits.native_options = {"blueprint_id",     "blueprint_name",   "custom_cpu_cores",
                           "custom_disk_size", "custom_gb_memory", "resource_size_request"};
  traits.expiry = hosted::Expiry::kFixed;
  traits.has_firewall = true;
  traits.firewall_is_separate = true;
  traits.prefers_proxy = true;
  traits.bulk_transfer = true;
  traits.pause_stops = true;
  traits.text_only = true;
  return hosted::HostedBackendFactory(std::move(traits), runloop::Configure);
}

}  // namespace sandboxd
