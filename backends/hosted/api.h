#ifndef BACKENDS_HOSTED_API_H_
#define BACKENDS_HOSTED_API_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/hosted/config.h"
#include "backends/hosted/errors.h"
#include "backends/http/client.h"
#include "backends/json/json.h"
#include "base/async/task.h"

namespace sandboxd::hosted {

enum class Repeat : uint8_t {
  // Twice is as good as once. It is sent again after no answer, a cut reply, a 429 or a 5xx.
  kSafe,
  // It could make a second sandbox, or write twice. It is sent again only after a 429.
  kNever,
};

// How often a call is sent in all, and how long to wait after attempt number `attempt`, from 1:
// doubling from 200 ms, with jitter. For adapters that do not speak HTTP, and for polling.
inline constexpr int kAttempts = 4;
std::chrono::nanoseconds Backoff(int attempt);

struct JsonReply {
  http::Response head;
  Json json;
};

// One of a provider's servers, with the headers that every request to it has. A status other than
// 2xx is a Refusal. Retry-After is obeyed, if that fits in the call's time, which is the config's
// `timeout` unless the request sets another. No redirect is followed. Copies share connections.
//
// Make a Json or a Request in a statement of its own: GCC mishandles braces within a co_await.
class Api {
 public:
  // The server at the config's `url`. Make it after every key has been read. If that is no URL,
  // Config::Read has said so, and each call fails.
  explicit Api(const Config& config);

  // The server, and perhaps the start of a path, that a reply has named. It has none of this one's
  // headers. Fails unless Config::CheckTrusted. The URL may be "ws" or "wss", and has no query.
  absl::StatusOr<Api> At(std::string_view url) const;
  // The same with this one's headers and keys.
  absl::StatusOr<Api> WithKeysAt(std::string_view url) const;

  void AddHeader(std::string name, std::string value);
  // For a key, or a sandbox's token. It is kept out of errors, and replaces one of that name.
  void AddKey(std::string name, Secret value);
  void AddBearer(const Secret& key) { AddKey("Authorization", Prefixed("Bearer ", key)); }

  const Config& config() const { return *config_; }

  // These send JSON, unless `body` is null, and read JSON; an empty reply is null. `target` is the
  // path and query, escaped with http::Escape and http::Query. Malformed JSON is a BadReply, and
  // with kSafe is asked for again.
  Task<absl::StatusOr<Json>> Get(std::string target) const;
  Task<absl::StatusOr<Json>> Delete(std::string target) const;
  Task<absl::StatusOr<Json>> Post(std::string target, const Json& body, Repeat repeat) const;
  Task<absl::StatusOr<Json>> Call(http::Request request, Repeat repeat) const;
  Task<absl::StatusOr<JsonReply>> CallWithHead(http::Request request, Repeat repeat) const;

  // For a reply that is no JSON.
  Task<absl::StatusOr<http::Response>> Send(http::Request request, Repeat repeat) const;

  // Returns once the headers have come. The stream may outlive this object.
  Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Open(http::Request request,
                                                                   Repeat repeat) const;
  Task<absl::StatusOr<std::unique_ptr<http::WebSocket>>> OpenWebSocket(
      std::string target, std::vector<std::string> subprotocols = {}) const;

 private:
  class Attempts;

  Api(std::shared_ptr<const Config> config, absl::StatusOr<http::Client> client);

  std::shared_ptr<const Config> config_;
  absl::StatusOr<http::Client> client_;
  std::vector<http::Header> headers_;
  std::vector<http::SecretHeader> keys_;
};

http::Request JsonRequest(std::string method, std::string target, const Json& body);

// A POST of multipart/form-data: the text `fields` in order, and then one file.
http::Request FormRequest(std::string target,
                          const std::vector<std::pair<std::string, std::string>>& fields,
                          std::string_view file_field, std::string_view file_name,
                          std::string_view bytes);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_API_H_
