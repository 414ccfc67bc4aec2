#include "backends/daytona/machine.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backends/hosted/pipes.h"
#include "backends/hosted/polling.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::daytona {
namespace {

using hosted::Api;
using hosted::AwaitSettled;
using hosted::IsAmong;
using hosted::RefusalOf;
using hosted::Repeat;
using hosted::State;

constexpr int kTokenRefused = 401;
constexpr int kStaleTag = 412;
constexpr std::string_view kBooting = "queued pending assigned booting";

// Such as "failed: no space left".
std::string StatusIn(const Api& api, const Json& reply) {
  const std::string error = TextAt(reply, "/error");
  return api.config().Scrub(TextAt(reply, "/status") + (error.empty() ? "" : ": ") + error);
}

class DaytonaMachine : public hosted::Machine {
 public:
  DaytonaMachine(const Api& api, std::string id, const Json& created)
      : api_(api),
        id_(std::move(id)),
        path_("/sandboxes/" + http::Escape(id_)),
        started_(TextAt(created, "/status") == "running"),
        toolbox_url_(TextAt(created, "/toolbox_proxy_url")),
        token_(TextAt(created, "/access_token")) {}

  std::string native_id() const override { return id_; }
  bool started() const override { return started_; }

  Task<absl::StatusOr<hosted::Inspection>> Inspect() override {
    const absl::StatusOr<Json> sandbox = co_await api_.Get(path_);
    if (RefusalOf(sandbox.status()) == hosted::kNotFound) {
      co_return hosted::Inspection{State::kGone, ""};
    }
    CO_RETURN_IF_ERROR(sandbox.status());
    const std::string status = TextAt(*sandbox, "/status");
    if (status.empty()) co_return hosted::BadReply(api_.config(), "it has no status");
    if (status == "running") co_return hosted::Inspection{State::kRunning, ""};
    if (IsAmong(status, "pausing paused")) co_return hosted::Inspection{State::kPaused, ""};
    if (IsAmong(status, "stopping stopped deleting deleted failed lost")) {
      co_return hosted::Inspection{State::kGone, StatusIn(api_, *sandbox)};
    }
    co_return hosted::Inspection{State::kStarting, ""};
  }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    const http::Request request =
        hosted::FormRequest("/files/upload?path=" + http::Escape(path), {}, "file", "file", bytes);
    co_return (co_await SendToToolbox(request, Repeat::kSafe)).status();
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    http::Request request;
    request.target = "/files/download?path=" + http::Escape(path);
    CO_ASSIGN_OR_RETURN(http::Response file, co_await SendToToolbox(request, Repeat::kSafe));
    co_return std::move(file.body);
  }

  // A terminal, because it alone has a socket. What it writes before that is open is lost, so the
  // command waits for a line.
  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override {
    const Json body = {
        {"kind", "pty"},      {"shellCommand", "read -r go && " + hosted::ShellCommand(script)},
        {"shell", "/bin/sh"}, {"stdin", "open"},
        {"keepLogs", "none"}, {"terminal", {{"cols", 80}, {"rows", 24}}}};
    const http::Request request = hosted::JsonRequest("POST", "/processes", body);
    CO_ASSIGN_OR_RETURN(const http::Response made, co_await SendToToolbox(request, Repeat::kNever));
    const std::string process = TextAt(ParseJson(made.body), "/id");
    if (process.empty()) co_return hosted::BadReply(api_.config(), "its process has no id");
    CO_ASSIGN_OR_RETURN(const Api toolbox, co_await Toolbox());
    const std::string target = absl::StrCat("/processes/", http::Escape(process), "/attach");
    CO_ASSIGN_OR_RETURN(auto socket, co_await toolbox.OpenWebSocket(target));
    CO_RETURN_IF_ERROR(co_await socket->Send("\n"));
    co_return hosted::BinaryMessagePipe(std::move(socket));
  }

  Task<absl::Status> SetExpiry(std::chrono::seconds remaining) override {
    http::Request request =
        hosted::JsonRequest("PATCH", path_ + "/lifecycle-policy", DeleteAfter(remaining));
    co_return (co_await api_.Call(std::move(request), Repeat::kSafe)).status();
  }

  // Daytona takes a policy at once, and applies it later.
  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override {
    Json rules = {{"block_all", true}};
    if (!hosts.empty()) rules["allow_domains"] = hosts;
    // A repeat of a request that took effect has a stale tag.
    absl::StatusOr<Json> policy = co_await ReplacePolicy(rules);
    if (RefusalOf(policy.status()) == kStaleTag) policy = co_await ReplacePolicy(rules);
    if (policy.ok() && TextAt(*policy, "/status") == "pending") {
      policy = co_await AwaitSettled(api_, path_ + "/network-policy", "pending");
      // This is no refusal of the rules, which Daytona has taken.
      if (!policy.ok()) co_return Error(Reason::kBackendUnavailable, policy.status().message());
    }
    // Nor is this, as the second write may have been sent twice too.
    if (RefusalOf(policy.status()) == kStaleTag) {
      co_return Error(Reason::kBackendUnavailable, policy.status().message());
    }
    CO_RETURN_IF_ERROR(policy.status());
    const Json& applied = At(*policy, "/applied_revision");
    if (applied.is_number() && applied == At(*policy, "/desired_revision")) {
      co_return absl::OkStatus();
    }
    co_return Error(Reason::kBackendFailed,
                    "Daytona has not applied the network policy: ", StatusIn(api_, *policy));
  }

  Task<absl::Status> Pause() override {
    const absl::Status paused = co_await Move("/pause", "running", "pausing", "paused");
    const int refusal = RefusalOf(paused);
    if (refusal != 400 && refusal != hosted::kConflict && refusal != 422) co_return paused;
    co_return Error(Reason::kCapabilityMissing,
                    "Daytona cannot pause every sandbox, such as one with a volume or a GPU: ",
                    paused.message());
  }

  Task<absl::Status> Resume(std::chrono::seconds lifetime) override {
    CO_RETURN_IF_ERROR(co_await Move("/resume", "paused", kBooting, "running"));
    co_return co_await SetExpiry(lifetime);
  }

  // What Daytona calls a snapshot brings back the memory and the network policy too. An image of
  // the disk does not.
  Task<absl::StatusOr<std::string>> Snapshot(std::string name) override {
    const Json body = {{"name", name}};
    co_return co_await MakeNamed(api_, path_ + "/images", body, "/images/" + http::Escape(name));
  }

 private:
  // The server in the sandbox. It takes the sandbox's own token, and never the key.
  Task<absl::StatusOr<Api>> Toolbox() {
    if (toolbox_url_.empty()) {
      CO_ASSIGN_OR_RETURN(const Json sandbox, co_await api_.Get(path_));
      toolbox_url_ = TextAt(sandbox, "/toolbox_proxy_url");
      if (toolbox_url_.empty()) co_return hosted::BadReply(api_.config(), "it has no toolbox URL");
    }
    if (token_.empty()) {
      const Json body = {{"operations", Json::array({"toolbox"})}, {"ports", Json::array()}};
      CO_ASSIGN_OR_RETURN(const Json minted,
                          co_await api_.Post(path_ + "/access-token", body, Repeat::kSafe));
      token_ = Secret(TextAt(minted, "/access_token"));
      if (token_.empty()) co_return hosted::BadReply(api_.config(), "it has no token");
    }
    if (!toolbox_) {
      const std::string id = http::Escape(id_);
      std::string url(absl::StripSuffix(toolbox_url_, "/"));
      if (absl::StrReplaceAll({{"{sandbox_id}", id}, {"{sandboxId}", id}}, &url) == 0) {
        absl::StrAppend(&url, "/", id);
      }
      CO_ASSIGN_OR_RETURN(toolbox_, api_.At(url));
    }
    toolbox_->AddBearer(token_);
    co_return *toolbox_;
  }

  // A token lasts an hour.
  Task<absl::StatusOr<http::Response>> SendToToolbox(const http::Request& request, Repeat repeat) {
    for (bool renewed = false;; renewed = true) {
      CO_ASSIGN_OR_RETURN(const Api toolbox, co_await Toolbox());
      absl::StatusOr<http::Response> response = co_await toolbox.Send(request, repeat);
      if (renewed || RefusalOf(response.status()) != kTokenRefused) co_return response;
      token_ = Secret();
    }
  }

  Task<absl::StatusOr<Json>> ReplacePolicy(const Json& rules) {
    http::Request read;
    read.target = path_ + "/network-policy";
    http::Request write = hosted::JsonRequest("PUT", read.target, rules);
    CO_ASSIGN_OR_RETURN(const http::Response old, co_await api_.Send(read, Repeat::kSafe));
    write.headers.push_back({"If-Match", std::string(old.HeaderValue("ETag"))});
    co_return co_await api_.Call(std::move(write), Repeat::kSafe);
  }

  // A conflict may mean that it is on its way, or already there.
  Task<absl::Status> Move(const char* verb, std::string_view from, std::string_view through,
                          std::string_view to) {
    const Json nothing;
    const absl::Status asked = (co_await api_.Post(path_ + verb, nothing, Repeat::kSafe)).status();
    if (!asked.ok() && RefusalOf(asked) != hosted::kConflict) co_return asked;
    const std::string passing = absl::StrCat(through, " ", asked.ok() ? from : through);
    CO_ASSIGN_OR_RETURN(const Json sandbox, co_await AwaitSettled(api_, path_, passing));
    if (TextAt(sandbox, "/status") == to) co_return absl::OkStatus();
    CO_RETURN_IF_ERROR(asked);
    co_return Error(Reason::kBackendFailed, "the sandbox at Daytona is not ", to, " but ",
                    StatusIn(api_, sandbox));
  }

  const Api& api_;
  const std::string id_;
  const std::string path_;
  const bool started_;
  std::string toolbox_url_;
  Secret token_;
  std::optional<Api> toolbox_;
};

}  // namespace

std::unique_ptr<hosted::Machine> MachineOf(const Api& api, std::string id, const Json& created) {
  return std::make_unique<DaytonaMachine>(api, std::move(id), created);
}

Json DeleteAfter(std::chrono::seconds remaining) {
  return {{"timeout_seconds", std::max<int64_t>(remaining.count(), 1)},
          {"on_timeout", "delete"},
          {"idle_expiry_seconds", -1}};
}

Task<absl::StatusOr<std::string>> MakeNamed(const Api& api, std::string maker, const Json& body,
                                            std::string target) {
  const absl::Status asked = (co_await api.Post(maker, body, Repeat::kSafe)).status();
  if (!asked.ok() && RefusalOf(asked) != hosted::kConflict) co_return asked;
  const absl::StatusOr<Json> made = co_await AwaitSettled(api, target, "pending building");
  if (!made.ok()) co_return asked.ok() ? made.status() : asked;
  std::string id = TextAt(*made, "/id");
  if (TextAt(*made, "/status") == "ready" && !id.empty()) co_return id;
  co_return Error(Reason::kBackendFailed, target, " at Daytona is not ready but ",
                  StatusIn(api, *made));
}

}  // namespace sandboxd::daytona
