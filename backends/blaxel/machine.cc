#include "backends/blaxel/machine.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "backends/hosted/pipes.h"
#include "backends/hosted/polling.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"

namespace sandboxd::blaxel {
namespace {

using hosted::Api;
using hosted::Repeat;

constexpr std::chrono::seconds kShortestTtl{300};
// The SDK sends no more in one request.
constexpr size_t kMaxPartBytes = size_t{5} << 20U;

// Unless this process runs, a sandbox goes to standby 15 s after its last connection.
constexpr const char* kWaker = "sandboxd-awake";

constexpr std::string_view kForgetProxy =
    "unset HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy; ";

constexpr std::string_view kStartingStatuses = "DEPLOYING BUILDING BUILT UPLOADING";
constexpr std::string_view kEndedStatuses =
    "FAILED TERMINATED DELETING DEACTIVATING DEACTIVATED ARCHIVING ARCHIVED UNARCHIVING";

bool IsBlocked(const Json& sandbox) {
  const Json& network = At(sandbox, "/spec/network");
  const Json::array_t& rulesets = ListAt(network, "/firewall/rulesets");
  return std::ranges::count(rulesets, Json("proxy")) > 0 &&
         !ListAt(network, "/proxy/allowedDomains").empty();
}

// Blaxel's variables would send commands to its proxy, which allows nothing. And the top of one of
// the daemon's volumes is root's at first.
std::string PreambleFor(const Json& sandbox) {
  std::string preamble(IsBlocked(sandbox) ? kForgetProxy : "");
  const std::string owner = TextAt(sandbox, absl::StrCat("/metadata/labels/", kOwnerLabel));
  for (const Json& volume : ListAt(sandbox, "/spec/volumes")) {
    if (!TextAt(volume, "/name").starts_with(owner + "-") || FlagAt(volume, "/readOnly")) {
      continue;
    }
    const std::string path = hosted::ShellQuoted(TextAt(volume, "/mountPath"));
    absl::StrAppend(&preamble, "chmod 777 ", path, "; ");
  }
  return preamble;
}

// The output of a command that has ended.
class LastWords final : public hosted::Pipe {
 public:
  explicit LastWords(std::string words) : words_(std::move(words)) {}

  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    co_return std::exchange(words_, std::nullopt);
  }
  Task<absl::Status> Write(std::string /*bytes*/) override {
    co_return Error(Reason::kBackendFailed, "the command has ended");
  }

 private:
  std::optional<std::string> words_;
};

// With its slashes escaped, a path is absolute.
std::string FileTarget(std::string_view path) { return "/filesystem/" + http::Escape(path); }

Task<absl::StatusOr<Json>> PutForm(const Api& data, std::string target, std::string_view bytes) {
  http::Request request = hosted::FormRequest(std::move(target), {}, "file", "file", bytes);
  request.method = "PUT";
  co_return co_await data.Call(std::move(request), Repeat::kSafe);
}

Task<absl::Status> PutFileInParts(const Api& data, std::string_view path, std::string_view bytes) {
  const Json options = {{"permissions", "0644"}};
  const std::string start = "/filesystem-multipart/initiate/" + http::Escape(path);
  CO_ASSIGN_OR_RETURN(const Json begun, co_await data.Post(start, options, Repeat::kSafe));
  const std::string upload = "/filesystem-multipart/" + http::Escape(TextAt(begun, "/uploadId"));
  Json parts = {{"parts", Json::array()}};
  for (size_t number = 1; !bytes.empty(); ++number) {
    const std::string_view part = bytes.substr(0, kMaxPartBytes);
    bytes.remove_prefix(part.size());
    const std::string target = absl::StrCat(upload, "/part?partNumber=", number);
    CO_ASSIGN_OR_RETURN(const Json put, co_await PutForm(data, target, part));
    parts["parts"].push_back({{"partNumber", number}, {"etag", TextAt(put, "/etag")}});
  }
  co_return (co_await data.Post(upload + "/complete", parts, Repeat::kNever)).status();
}

// Blaxel refuses a name that a running process has, so a repeat starts no second one.
Task<absl::Status> StartProcess(const Api& data, std::string name, std::string command) {
  const Json process = {
      {"name", name}, {"command", command}, {"keepAlive", name == kWaker}, {"timeout", 0}};
  const absl::Status status = (co_await data.Post("/process", process, Repeat::kSafe)).status();
  const bool is_repeat =
      hosted::RefusalOf(status) == 400 && absl::StrContains(status.message(), "already exists");
  co_return is_repeat ? absl::OkStatus() : status;
}

}  // namespace

std::string TtlText(std::chrono::seconds age) {
  return absl::StrCat(std::max(age, kShortestTtl).count(), "s");
}

std::string SandboxTarget(std::string_view name) { return "/sandboxes/" + http::Escape(name); }

BlaxelMachine::BlaxelMachine(const Api& control, std::string name, const Json& made)
    : control_(control),
      name_(std::move(name)),
      started_(TextAt(made, "/status") == "DEPLOYED"),
      url_(TextAt(made, "/metadata/url")),
      is_blocked_(IsBlocked(made)),
      preamble_(PreambleFor(made)) {}

Task<absl::StatusOr<hosted::Inspection>> BlaxelMachine::Inspect() {
  hosted::Inspection found;
  const absl::StatusOr<Json> sandbox = co_await Describe();
  if (hosted::RefusalOf(sandbox.status()) == hosted::kNotFound) {
    found.state = hosted::State::kGone;
    co_return found;
  }
  CO_RETURN_IF_ERROR(sandbox);
  const std::string status = TextAt(*sandbox, "/status");
  if (hosted::IsAmong(status, kStartingStatuses)) found.state = hosted::State::kStarting;
  if (hosted::IsAmong(status, kEndedStatuses)) {
    found.state = hosted::State::kGone;
    found.detail = status;
  }
  co_return found;
}

Task<absl::Status> BlaxelMachine::Upload(std::string path, std::string_view bytes) {
  CO_ASSIGN_OR_RETURN(const Api data, co_await DataPlane());
  const hosted::Traits& traits = data.config().traits;
  // An API may drop a field that it does not know. No guest enters such a sandbox.
  if (path == traits.upload_path && !is_blocked_ &&
      traits.capabilities.contains(Capability::kNetworkIsolation)) {
    co_return Error(Reason::kCapabilityMissing,
                    "Blaxel has not confirmed that it blocks the sandbox's network; choose a "
                    "region that has its proxy, or set network_isolation = false");
  }
  if (bytes.size() > kMaxPartBytes) co_return co_await PutFileInParts(data, path, bytes);
  co_return (co_await PutForm(data, FileTarget(path), bytes)).status();
}

Task<absl::StatusOr<std::string>> BlaxelMachine::Download(std::string path) {
  CO_ASSIGN_OR_RETURN(const Api data, co_await DataPlane());
  http::Request request;
  request.target = FileTarget(path);
  request.headers.emplace_back("Accept", "application/octet-stream");
  CO_ASSIGN_OR_RETURN(http::Response file, co_await data.Send(std::move(request), Repeat::kSafe));
  co_return std::move(file.body);
}

Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> BlaxelMachine::Run(std::string script) {
  CO_ASSIGN_OR_RETURN(const Api data, co_await DataPlane());
  CO_RETURN_IF_ERROR(co_await KeepAwake());
  const std::string name = RandomId("sandboxd-link-");
  script.insert(0, preamble_);
  absl::StrAppend(&script, " --websocket ", kLinkPort, " ", name);
  CO_RETURN_IF_ERROR(co_await StartProcess(data, name, hosted::ShellCommand(script)));
  const auto deadline = std::chrono::steady_clock::now() + data.config().timeout;
  while (true) {
    auto socket = co_await data.OpenWebSocket(absl::StrCat("/port/", kLinkPort, "/", name));
    if (socket.ok()) co_return hosted::BinaryMessagePipe(*std::move(socket));
    if (!hosted::IsInDoubt(socket.status()) || std::chrono::steady_clock::now() > deadline) {
      co_return socket.status();
    }
    // It may not listen yet.
    CO_ASSIGN_OR_RETURN(const Json process, co_await data.Get("/process/" + name));
    if (TextAt(process, "/status") != "running") {
      const std::string said = TextAt(process, "/logs");
      if (said.empty()) co_return socket.status();
      co_return std::make_unique<LastWords>(said);
    }
    co_await Sleep(hosted::Backoff(1));
  }
}

// An update replaces the whole sandbox, and its `ttl` counts from the create.
Task<absl::Status> BlaxelMachine::SetExpiry(std::chrono::seconds remaining) {
  CO_ASSIGN_OR_RETURN(Json sandbox, co_await Describe());
  absl::Time created;
  if (!At(sandbox, "/spec/runtime").is_object() ||
      !absl::ParseTime(absl::RFC3339_full, TextAt(sandbox, "/metadata/createdAt"), &created,
                       nullptr)) {
    co_return hosted::BadReply(control_.config(), "it has no runtime or no time of creation");
  }
  const std::chrono::seconds age(std::max<int64_t>(absl::ToInt64Seconds(absl::Now() - created), 0));
  sandbox["spec"]["runtime"]["ttl"] = TtlText(age + remaining + std::chrono::seconds(1));
  http::Request update = hosted::JsonRequest("PUT", SandboxTarget(name_), sandbox);
  co_return (co_await control_.Call(std::move(update), Repeat::kSafe)).status();
}

// Blaxel has no call for it. Standby keeps memory, and any request to the sandbox ends it.
Task<absl::Status> BlaxelMachine::Pause() {
  CO_ASSIGN_OR_RETURN(const Api data, co_await DataPlane());
  is_kept_awake_ = false;
  const std::string waker = absl::StrCat("/process/", kWaker);
  const absl::Status killed = (co_await data.Delete(waker + "/kill")).status();
  if (hosted::RefusalOf(killed) == hosted::kNotFound) co_return absl::OkStatus();
  CO_RETURN_IF_ERROR(killed);
  // Until then, its name is taken.
  co_return (co_await hosted::AwaitSettled(data, waker, "running")).status();
}

Task<absl::Status> BlaxelMachine::Resume(std::chrono::seconds /*lifetime*/) { return KeepAwake(); }

// Lets commands run on while the daemon is down.
Task<absl::Status> BlaxelMachine::KeepAwake() {
  if (is_kept_awake_) co_return absl::OkStatus();
  CO_ASSIGN_OR_RETURN(const Api data, co_await DataPlane());
  CO_RETURN_IF_ERROR(co_await StartProcess(data, kWaker, "exec sleep 2147483647"));
  is_kept_awake_ = true;
  co_return absl::OkStatus();
}

Task<absl::StatusOr<Json>> BlaxelMachine::Describe() {
  CO_ASSIGN_OR_RETURN(Json sandbox, co_await control_.Get(SandboxTarget(name_)));
  if (url_.empty()) url_ = TextAt(sandbox, "/metadata/url");
  is_blocked_ = IsBlocked(sandbox);
  preamble_ = PreambleFor(sandbox);
  co_return sandbox;
}

Task<absl::StatusOr<Api>> BlaxelMachine::DataPlane() {
  if (url_.empty()) CO_RETURN_IF_ERROR(co_await Describe());
  if (url_.empty()) co_return hosted::BadReply(control_.config(), "it has no URL");
  if (!data_.ok()) data_ = control_.WithKeysAt(url_);
  co_return data_;
}

}  // namespace sandboxd::blaxel
