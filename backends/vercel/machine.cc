#include "backends/vercel/machine.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/hosted/pipes.h"
#include "backends/vercel/sessions.h"
#include "backends/vercel/tar_gz.h"
#include "base/status_macros.h"

namespace sandboxd::vercel {
namespace {

using hosted::Api;
using hosted::Repeat;
using hosted::State;
using std::chrono::milliseconds;

class VercelMachine : public hosted::Machine {
 public:
  VercelMachine(const Project& project, std::string name, const Json& reply)
      : project_(project),
        name_(std::move(name)),
        sessions_(project, name_, reply),
        started_(sessions_.status() == "running") {}

  std::string native_id() const override { return name_; }
  bool started() const override { return started_; }

  Task<absl::StatusOr<hosted::Inspection>> Inspect() override {
    const absl::Status read = co_await sessions_.Refresh();
    if (hosted::RefusalOf(read) == hosted::kNotFound)
      co_return hosted::Inspection{State::kGone, ""};
    CO_RETURN_IF_ERROR(read);
    std::string status = sessions_.status();
    if (status == "running") co_return hosted::Inspection{State::kRunning, ""};
    if (status == "pending") co_return hosted::Inspection{State::kStarting, ""};
    if (sessions_.is_resumable()) co_return hosted::Inspection{State::kPaused, ""};
    co_return hosted::Inspection{State::kGone, std::move(status)};
  }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    http::Request request;
    request.method = "POST";
    request.headers = {{"Content-Type", "application/gzip"}, {"X-Cwd", "/"}};
    CO_ASSIGN_OR_RETURN(request.body, TarGzOf(path.substr(1), bytes));
    CO_ASSIGN_OR_RETURN(request.target, co_await sessions_.Target("fs/write"));
    co_return (co_await api().Send(std::move(request), Repeat::kSafe)).status();
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    const Json body = {{"path", path}};
    CO_ASSIGN_OR_RETURN(const std::string target, co_await sessions_.Target("fs/read"));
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
    const std::string message = TextOf(start);
    CO_RETURN_IF_ERROR(co_await socket->SendText(message));
    co_return hosted::BinaryMessagePipe(std::move(socket));
  }

  // Vercel can only add time, and refuses all of an addition that passes the plan's limit.
  Task<absl::Status> SetExpiry(std::chrono::seconds remaining) override {
    CO_RETURN_IF_ERROR(co_await sessions_.Refresh());
    const milliseconds granted(NumberAt(sessions_.session(), "/timeout"));
    if (granted.count() <= 0 || start().count() <= 0) {
      co_return hosted::BadReply(api().config(), "its session has no start or no timeout");
    }
    const auto age = std::chrono::system_clock::now().time_since_epoch() - start();
    const milliseconds wanted = std::chrono::ceil<std::chrono::seconds>(age + remaining);
    const milliseconds missing = std::min(wanted, longest()) - granted;
    if (missing < std::chrono::seconds(1)) co_return absl::OkStatus();
    const Json body = {{"duration", missing.count()}};
    co_return (co_await Post("extend-timeout", body, Repeat::kNever)).status();
  }

  std::optional<std::chrono::system_clock::time_point> latest_expiry() const override {
    if (start().count() <= 0 || sessions_.is_resumable()) return std::nullopt;
    return std::chrono::system_clock::time_point(start() + longest());
  }

  Task<absl::Status> SetFirewall(std::vector<std::string> hosts) override {
    Json policy = Json::object();
    if (hosts.empty()) policy["mode"] = "deny-all";
    for (const std::string& host : hosts) policy["allow"][host] = Json::array();
    co_return (co_await Post("network-policy", policy, Repeat::kSafe)).status();
  }

  Task<absl::Status> Pause() override {
    co_return (co_await sessions_.Stop(Sessions::Purpose::kPause)).status();
  }

  // A new session has the timeout of the create, which is enough to begin with.
  Task<absl::Status> Resume(std::chrono::seconds /*lifetime*/) override {
    return sessions_.Resume();
  }

  Task<absl::StatusOr<std::string>> Snapshot(std::string /*name*/) override {
    co_return co_await sessions_.Stop(Sessions::Purpose::kCopy);
  }

 private:
  const Api& api() const { return project_.api; }
  milliseconds longest() const { return api().config().traits.max_lifetime; }

  // Since 1970. The later `startedAt` would promise time that the session may not have.
  milliseconds start() const {
    constexpr int64_t kLatest = int64_t{1} << 42U;
    return milliseconds(std::min(NumberAt(sessions_.session(), "/requestedAt"), kLatest));
  }

  Task<absl::StatusOr<Json>> Post(std::string_view verb, const Json& body, Repeat repeat) {
    CO_ASSIGN_OR_RETURN(const std::string target, co_await sessions_.Target(verb));
    co_return co_await api().Post(target, body, repeat);
  }

  const Project& project_;
  const std::string name_;
  Sessions sessions_;
  const bool started_;
};

}  // namespace

std::unique_ptr<hosted::Machine> MachineOf(const Project& project, std::string name,
                                           const Json& created) {
  return std::make_unique<VercelMachine>(project, std::move(name), created);
}

}  // namespace sandboxd::vercel
