#ifndef BACKENDS_HTTP_EXCHANGE_H_
#define BACKENDS_HTTP_EXCHANGE_H_

#include <curl/curl.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/http/messages.h"
#include "backends/http/multi.h"
#include "backends/http/route.h"
#include "base/async/task_group.h"

namespace sandboxd::http {

// One libcurl easy handle: a request and its response, or a connection that is then used directly.
class Exchange {
 public:
  enum class Kind : uint8_t { kRequest, kBareConnection, kWebSocket };

  Exchange(std::shared_ptr<const Route> route, std::shared_ptr<Multi> multi);
  ~Exchange();

  // Returns once the response's headers have come, or a bare connection stands. Call it once.
  Task<absl::Status> Start(Kind kind, const Request& request);

  Response DescribeHead() const;

  // The next bytes of the body. Empty at its end.
  Task<absl::StatusOr<std::string>> ReadBody();

  // For a connection that is used directly. Null if it is gone.
  std::unique_ptr<Pollable> WatchConnection() const;

  CURL* easy() const { return easy_; }
  const Route& route() const { return *route_; }

 private:
  static size_t OnHeader(const char* data, size_t one, size_t count, void* self);
  static size_t OnBody(const char* data, size_t one, size_t count, void* self);
  static size_t OnUpload(char* data, size_t one, size_t count, void* self);
  static int OnSending(void* self, char* peer, char* own, int peer_port, int own_port);

  void Set(CURLoption option, auto value);
  void SetRoute(Kind kind, const std::string& target);
  void SetBody(const Request& request);
  absl::Status SetHeaders(const Request& request);
  Task<> Upload(Source<std::string> source);
  void Resume();
  absl::Status Failure() const;

  using List = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

  const std::shared_ptr<const Route> route_;
  const std::shared_ptr<Multi> multi_;
  CURL* const easy_;
  CURLcode setup_ = CURLE_OK;
  List headers_{nullptr, curl_slist_free_all};
  List connect_to_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> complaint_{};

  Progress progress_;
  int sendings_ = 0;  // Counted only for Request::at_most_once.
  bool paused_ = false;
  bool has_head_ = false;
  std::string received_;

  std::string to_upload_;
  size_t uploaded_ = 0;  // Of `to_upload_`.
  bool upload_ended_ = false;
  absl::Status upload_failure_;
  TaskGroup uploader_;
};

}  // namespace sandboxd::http

#endif  // BACKENDS_HTTP_EXCHANGE_H_
