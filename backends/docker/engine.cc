#include "backends/docker/engine.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::docker {
namespace {

// Minor versions of the API. The oldest is Docker 19.03's, the first that can grant GPUs.
constexpr int kOldestApi = 40;
constexpr int kPreferredApi = 44;

constexpr std::chrono::minutes kCallPatience{2};
constexpr std::chrono::hours kWorkPatience{6};

int MinorOf(std::string_view version) {
  int minor = 0;
  return absl::ConsumePrefix(&version, "1.") && absl::SimpleAtoi(version, &minor) ? minor : 0;
}

absl::Status Complaint(std::string_view message) {
  constexpr size_t kMaxMessageBytes = 1024;
  const bool is_full = absl::StrContains(message, "no space left on device");
  return Error(is_full ? Reason::kNoSpace : Reason::kBackendFailed, "the container engine says: ",
               Printable(absl::StripAsciiWhitespace(message.substr(0, kMaxMessageBytes))));
}

absl::Status Refusal(const http::Response& response) {
  const auto message = At<std::string>(ParseJson(response.body), "/message");
  absl::Status error = Complaint(
      message.empty() ? absl::StrCat("HTTP ", response.status, " ", response.body) : message);
  return http::AsRefusal(std::move(error), response.status);
}

Task<absl::Status> ReadLog(http::ResponseStream& log) {
  if (!log.head().succeeded()) {
    CO_ASSIGN_OR_RETURN(const http::Response whole, co_await log.ReadAll());
    co_return Refusal(whole);
  }
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> line, co_await log.ReadLine());
    if (!line) co_return absl::OkStatus();
    const Json entry = ParseJson(*line);
    for (const char* const pointer : {"/errorDetail/message", "/error"}) {
      if (const auto error = At<std::string>(entry, pointer); !error.empty()) {
        co_return Complaint(error);
      }
    }
  }
}

}  // namespace

Task<> Engine::Ping() {
  const http::Request request = {.target = "/_ping", .timeout = kCallPatience};
  (co_await Ask(request)).IgnoreError();
}

Task<absl::StatusOr<Json>> Engine::Negotiate() {
  const http::Request request = {.target = "/version", .timeout = kCallPatience};
  CO_ASSIGN_OR_RETURN(Json about, co_await Ask(request));
  const auto newest = At<std::string>(about, "/ApiVersion");
  if (MinorOf(newest) < kOldestApi) {
    co_return Error(Reason::kBackendUnavailable, address(), " serves version ", Quoted(newest),
                    " of the Engine API, and sandboxd needs 1.", kOldestApi, " or later");
  }
  const int wanted = std::max(kPreferredApi, MinorOf(At<std::string>(about, "/MinAPIVersion")));
  version_ = absl::StrCat("/v1.", std::min(wanted, MinorOf(newest)));
  co_return about;
}

Task<absl::StatusOr<Json>> Engine::Call(std::string method, std::string target) {
  CO_ASSIGN_OR_RETURN(const http::Request request, co_await NewRequest(method, target, nullptr));
  co_return co_await Ask(request);
}

Task<absl::StatusOr<Json>> Engine::Post(std::string target, Json body) {
  CO_ASSIGN_OR_RETURN(const http::Request request, co_await NewRequest("POST", target, body));
  co_return co_await Ask(request);
}

Task<absl::Status> Engine::Delete(std::string target) {
  const absl::Status status = (co_await Call("DELETE", target)).status();
  co_return RefusalOf(status) == kNotFound ? absl::OkStatus() : status;
}

Task<absl::Status> Engine::Follow(std::string method, std::string target, Source<std::string> tar) {
  const Json body = tar ? Json() : Json::object();
  CO_ASSIGN_OR_RETURN(http::Request request, co_await NewRequest(method, target, body));
  request.timeout = kWorkPatience;
  if (tar) request.headers.emplace_back("Content-Type", "application/x-tar");
  request.body_source = std::move(tar);
  CO_ASSIGN_OR_RETURN(const auto log, co_await client_.Open(request));
  const std::optional<absl::Status> ended = co_await WithTimeout(kWorkPatience, ReadLog(*log));
  co_return ended.value_or(Error(Reason::kBackendFailed, "the container engine did not finish"));
}

Task<absl::StatusOr<std::unique_ptr<Channel>>> Engine::Hijack(std::string target, Json body) {
  CO_ASSIGN_OR_RETURN(const http::Request request, co_await NewRequest("POST", target, body));
  CO_ASSIGN_OR_RETURN(http::Switched<Channel> switched, co_await client_.Upgrade(request, "tcp"));
  if (!switched.stream) co_return Refusal(switched.response);
  co_return std::move(switched.stream);
}

Task<absl::StatusOr<http::Request>> Engine::NewRequest(std::string method, std::string target,
                                                       Json body) {
  if (version_.empty()) CO_RETURN_IF_ERROR(co_await Negotiate());
  http::Request request = {
      .method = std::move(method), .target = version_ + target, .timeout = kCallPatience};
  if (!body.is_null()) {
    request.headers.emplace_back("Content-Type", "application/json");
    request.body = TextOf(body);
  }
  co_return request;
}

Task<absl::StatusOr<Json>> Engine::Ask(http::Request request) {
  constexpr int kNothingToDo = 304;
  const absl::StatusOr<http::Response> response = co_await client_.Send(request);
  // It may come back as another version.
  if (!response.ok()) version_.clear();
  CO_RETURN_IF_ERROR(response);
  if (!response->succeeded() && response->status != kNothingToDo) co_return Refusal(*response);
  const std::string_view body = absl::StripAsciiWhitespace(response->body);
  Json json = ParseJson(body);
  if (json.is_null() && !body.empty() && body != "null") {
    co_return Error(Reason::kBackendFailed, address(), " is no container engine: it sends no JSON");
  }
  co_return json;
}

}  // namespace sandboxd::docker
