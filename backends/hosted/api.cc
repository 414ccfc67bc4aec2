#include "backends/hosted/api.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "backends/system/random.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"

namespace sandboxd::hosted {
namespace {

// Some providers count milliseconds, and some add the limit's name to the header's.
std::chrono::nanoseconds PauseAskedFor(const http::Response& response) {
  std::chrono::nanoseconds longest = response.retry_after.value_or(std::chrono::seconds(0));
  for (const http::Header& header : response.headers) {
    uint32_t count = 0;
    if (!absl::StartsWithIgnoreCase(header.name, "Retry-After-") ||
        !absl::SimpleAtoi(header.value, &count)) {
      continue;
    }
    if (absl::EndsWithIgnoreCase(header.name, "-ms")) return std::chrono::milliseconds(count);
    longest = std::max<std::chrono::nanoseconds>(longest, std::chrono::seconds(count));
  }
  return longest;
}

std::string WordsOf(const std::string& body) {
  const Json json = ParseJson(body);
  for (const char* const pointer : {"/message", "/error/message", "/error", "/detail"}) {
    if (std::string words = TextAt(json, pointer); !words.empty()) return words;
  }
  return json.is_null() ? body : TextOf(json);
}

}  // namespace

// The attempts at one call.
class Api::Attempts {
 public:
  Attempts(const Api& api, http::Request request, Repeat repeat)
      : api_(api), request_(std::move(request)), repeat_(repeat) {
    if (request_.timeout == http::Request().timeout) request_.timeout = api.config().timeout;
    deadline_ = std::chrono::steady_clock::now() + request_.timeout;
    request_.headers.insert(request_.headers.end(), api.headers_.begin(), api.headers_.end());
    request_.secret_headers.insert(request_.secret_headers.end(), api.keys_.begin(),
                                   api.keys_.end());
    request_.retries_when_busy = 0;
    request_.at_most_once = repeat == Repeat::kNever;
  }

  http::Request Next() {
    asked_pause_ = {};
    request_.timeout = std::chrono::ceil<std::chrono::seconds>(std::max<std::chrono::nanoseconds>(
        deadline_ - std::chrono::steady_clock::now(), std::chrono::seconds(1)));
    return request_;
  }

  absl::Status Refuse(const http::Response& response) {
    asked_pause_ = PauseAskedFor(response);
    is_final_ = response.HeaderValue("Should-Retry") == "false" ||
                response.HeaderValue("X-Should-Retry") == "false";
    Config knowing = api_.config();
    for (const http::SecretHeader& key : request_.secret_headers) knowing.keys.push_back(key.value);
    knowing.keys.push_back(request_.bearer);
    return Refusal(knowing, response.status, WordsOf(response.body));
  }

  Task<absl::StatusOr<http::Response>> Send() {
    CO_RETURN_IF_ERROR(api_.client_);
    CO_ASSIGN_OR_RETURN(http::Response response, co_await api_.client_->Send(Next()));
    if (!response.succeeded()) co_return Refuse(response);
    co_return response;
  }

  // Waits until the next attempt is due. False if there is to be none.
  Task<bool> AwaitNext(const absl::Status& outcome) {
    const int refusal = RefusalOf(outcome);
    const bool may_repeat =
        refusal == 429 || (repeat_ == Repeat::kSafe && refusal != kConflict && IsInDoubt(outcome));
    if (!may_repeat || is_final_ || request_.body_source || ++made_ >= kAttempts) co_return false;
    const std::chrono::nanoseconds pause = asked_pause_ + Backoff(made_);
    if (std::chrono::steady_clock::now() + pause >= deadline_) co_return false;
    co_await Sleep(pause);
    co_return true;
  }

 private:
  const Api& api_;
  http::Request request_;
  const Repeat repeat_;
  std::chrono::steady_clock::time_point deadline_;
  std::chrono::nanoseconds asked_pause_{0};
  bool is_final_ = false;
  int made_ = 0;
};

std::chrono::nanoseconds Backoff(int attempt) {
  const std::chrono::nanoseconds longest =
      std::chrono::milliseconds(200) * (1 << std::clamp(attempt - 1, 0, 4));
  return longest - (longest / 512 * std::stoi(RandomHex(2), nullptr, 16));
}

Api::Api(const Config& config)
    : Api(std::make_shared<const Config>(config), http::Client::For(config.endpoint)) {}

Api::Api(std::shared_ptr<const Config> config, absl::StatusOr<http::Client> client)
    : config_(std::move(config)), client_(std::move(client)) {}

absl::StatusOr<Api> Api::At(std::string_view url) const {
  RETURN_IF_ERROR(config_->CheckTrusted(url));
  http::Endpoint endpoint = config_->endpoint;
  endpoint.url = absl::ConsumePrefix(&url, "ws") ? absl::StrCat("http", url) : std::string(url);
  if (endpoint.url == config_->endpoint.url) return Api(config_, client_);
  absl::StatusOr<http::Client> client = http::Client::For(std::move(endpoint));
  if (!client.ok()) return BadReply(*config_, client.status().message());
  return Api(config_, std::move(client));
}

absl::StatusOr<Api> Api::WithKeysAt(std::string_view url) const {
  ASSIGN_OR_RETURN(Api other, At(url));
  other.headers_ = headers_;
  other.keys_ = keys_;
  return other;
}

void Api::AddHeader(std::string name, std::string value) {
  headers_.push_back({std::move(name), std::move(value)});
}

void Api::AddKey(std::string name, Secret value) {
  std::erase_if(keys_, [&](const http::SecretHeader& key) { return key.name == name; });
  keys_.push_back({std::move(name), std::move(value)});
}

Task<absl::StatusOr<Json>> Api::Get(std::string target) const {
  return Call(JsonRequest("GET", std::move(target), nullptr), Repeat::kSafe);
}

Task<absl::StatusOr<Json>> Api::Delete(std::string target) const {
  return Call(JsonRequest("DELETE", std::move(target), nullptr), Repeat::kSafe);
}

Task<absl::StatusOr<Json>> Api::Post(std::string target, const Json& body, Repeat repeat) const {
  return Call(JsonRequest("POST", std::move(target), body), repeat);
}

Task<absl::StatusOr<Json>> Api::Call(http::Request request, Repeat repeat) const {
  CO_ASSIGN_OR_RETURN(JsonReply reply, co_await CallWithHead(std::move(request), repeat));
  co_return std::move(reply.json);
}

Task<absl::StatusOr<JsonReply>> Api::CallWithHead(http::Request request, Repeat repeat) const {
  Attempts attempts(*this, std::move(request), repeat);
  while (true) {
    absl::StatusOr<http::Response> response = co_await attempts.Send();
    absl::Status outcome = response.status();
    if (response.ok()) {
      const std::string body = std::exchange(response->body, {});
      JsonReply reply;
      reply.json = ParseJson(body);
      reply.head = *std::move(response);
      const std::string_view text = absl::StripAsciiWhitespace(body);
      if (!reply.json.is_null() || text.empty() || text == "null") co_return reply;
      outcome = BadReply(*config_, "it is malformed JSON");
    }
    if (!co_await attempts.AwaitNext(outcome)) co_return outcome;
  }
}

Task<absl::StatusOr<http::Response>> Api::Send(http::Request request, Repeat repeat) const {
  Attempts attempts(*this, std::move(request), repeat);
  while (true) {
    absl::StatusOr<http::Response> response = co_await attempts.Send();
    if (!co_await attempts.AwaitNext(response.status())) co_return response;
  }
}

Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Api::Open(http::Request request,
                                                                      Repeat repeat) const {
  CO_RETURN_IF_ERROR(client_);
  Attempts attempts(*this, std::move(request), repeat);
  while (true) {
    auto stream = co_await client_->Open(attempts.Next());
    absl::Status outcome = stream.status();
    if (stream.ok()) {
      if ((*stream)->head().succeeded()) co_return stream;
      const auto whole = co_await WithTimeout(std::chrono::seconds(5), (*stream)->ReadAll());
      outcome = attempts.Refuse(whole && whole->ok() ? **whole : (*stream)->head());
    }
    if (!co_await attempts.AwaitNext(outcome)) co_return outcome;
  }
}

// It may start a command, and whoever dials tries again anyway.
Task<absl::StatusOr<std::unique_ptr<http::WebSocket>>> Api::OpenWebSocket(
    std::string target, std::vector<std::string> subprotocols) const {
  CO_RETURN_IF_ERROR(client_);
  Attempts attempts(*this, JsonRequest("GET", std::move(target), nullptr), Repeat::kNever);
  while (true) {
    CO_ASSIGN_OR_RETURN(auto switched,
                        co_await client_->OpenWebSocket(attempts.Next(), subprotocols));
    if (switched.stream) co_return std::move(switched.stream);
    const absl::Status outcome = attempts.Refuse(switched.response);
    if (!co_await attempts.AwaitNext(outcome)) co_return outcome;
  }
}

http::Request JsonRequest(std::string method, std::string target, const Json& body) {
  http::Request request = {.method = std::move(method), .target = std::move(target)};
  if (body.is_null()) return request;
  request.headers.push_back({"Content-Type", "application/json"});
  request.body = TextOf(body);
  return request;
}

http::Request FormRequest(std::string target,
                          const std::vector<std::pair<std::string, std::string>>& fields,
                          std::string_view file_field, std::string_view file_name,
                          std::string_view bytes) {
  const std::string boundary = RandomHex(40);
  http::Request request = {.method = "POST", .target = std::move(target)};
  request.headers.push_back({"Content-Type", "multipart/form-data; boundary=" + boundary});
  const std::string part = "--" + boundary + "\r\nContent-Disposition: form-data; name=\"";
  for (const auto& [name, value] : fields) {
    absl::StrAppend(&request.body, part, name, "\"\r\n\r\n", value, "\r\n");
  }
  absl::StrAppend(&request.body, part, file_field, "\"; filename=\"", file_name,
                  "\"\r\nContent-Type: application/octet-stream\r\n\r\n", bytes, "\r\n--", boundary,
                  "--\r\n");
  return request;
}

}  // namespace sandboxd::hosted
