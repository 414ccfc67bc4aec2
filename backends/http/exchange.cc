#include "backends/http/exchange.h"

#include <fcntl.h>

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"

namespace sandboxd::http {
namespace {

constexpr long kBufferBytes = 256L << 10;

int CloseOnExec(void* /*unused*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

long StatusCodeOf(CURL* easy) {
  long status = 0;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

}  // namespace

Exchange::Exchange(std::shared_ptr<const Route> route, std::shared_ptr<Multi> multi)
    : route_(std::move(route)), multi_(std::move(multi)), easy_(curl_easy_init()) {}

Exchange::~Exchange() {
  multi_->Remove(easy_);
  curl_easy_cleanup(easy_);
}

void Exchange::Set(CURLoption option, auto value) {
  if (setup_ == CURLE_OK) setup_ = curl_easy_setopt(easy_, option, value);
}

Task<absl::Status> Exchange::Start(Kind kind, const Request& request) {
  SetRoute(kind, request.target);
  CO_RETURN_IF_ERROR(SetHeaders(request));
  Set(CURLOPT_WRITEFUNCTION, &OnBody);
  Set(CURLOPT_WRITEDATA, this);
  if (kind == Kind::kRequest) {
    Set(CURLOPT_HEADERFUNCTION, &OnHeader);
    Set(CURLOPT_HEADERDATA, this);
    SetBody(request);
    if (request.at_most_once) {
      Set(CURLOPT_PREREQFUNCTION, &OnSending);
      Set(CURLOPT_PREREQDATA, this);
    }
  } else {
    Set(CURLOPT_CONNECT_ONLY, kind == Kind::kWebSocket ? 2L : 1L);
    // Its own answer to a ping waits for the next frame.
    Set(CURLOPT_WS_OPTIONS, CURLWS_NOAUTOPONG);
  }
  if (setup_ != CURLE_OK || !multi_->Add(easy_, progress_)) {
    co_return Error(Reason::kInternal, "libcurl takes no request: ", curl_easy_strerror(setup_));
  }
  if (request.body_source) uploader_.Spawn(Upload(request.body_source));
  while (!has_head_ && !progress_.result && upload_failure_.ok()) co_await progress_.changed.Wait();
  const bool was_refused = kind == Kind::kWebSocket && StatusCodeOf(easy_) >= 200;
  co_return has_head_ || was_refused ? absl::OkStatus() : Failure();
}

void Exchange::SetRoute(Kind kind, const std::string& target) {
  const Endpoint& endpoint = route_->endpoint;
  const std::string url =
      absl::StrCat(kind == Kind::kWebSocket ? "ws" : "http", route_->uses_tls ? "s" : "", "://",
                   route_->authority, route_->prefix, target);
  Set(CURLOPT_ERRORBUFFER, complaint_.data());
  Set(CURLOPT_URL, url.c_str());
  Set(CURLOPT_PATH_AS_IS, 1L);
  // With a connection each, a reader that is behind holds up no other.
  Set(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_TCP_KEEPALIVE, 1L);
  Set(CURLOPT_SOCKOPTFUNCTION, &CloseOnExec);
  if (!endpoint.unix_socket.empty()) Set(CURLOPT_UNIX_SOCKET_PATH, endpoint.unix_socket.c_str());
  // With these two set, it reads no proxy variable.
  Set(CURLOPT_PROXY, endpoint.proxy.c_str());
  Set(CURLOPT_NOPROXY, "");
  Set(CURLOPT_HTTPPROXYTUNNEL, 1L);
  Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  if (!route_->connect_to.empty()) {
    connect_to_.reset(curl_slist_append(nullptr, route_->connect_to.c_str()));
    Set(CURLOPT_CONNECT_TO, connect_to_.get());
  }
  const auto set_pem = [&](CURLoption option, std::string_view pem) {
    curl_blob blob = {const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_NOCOPY};
    if (!pem.empty()) Set(option, &blob);
  };
  set_pem(CURLOPT_CAINFO_BLOB, endpoint.roots);
  Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  set_pem(CURLOPT_SSLCERT_BLOB, endpoint.client_certificate);
  set_pem(CURLOPT_SSLKEY_BLOB, SecretAccess::Reveal(endpoint.client_key));
  // Or OpenSSL would ask at the terminal for that of an encrypted key.
  Set(CURLOPT_KEYPASSWD, "");
}

absl::Status Exchange::SetHeaders(const Request& request) {
  ASSIGN_OR_RETURN(const std::vector<Header> headers, CheckedHeaders(request));
  const auto add = [&](const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  };
  for (const Header& header : headers) {
    add(absl::StrCat(header.name, header.value.empty() ? ";" : ": ", header.value));
  }
  // These take away libcurl's own.
  add("Expect:");
  add("Content-Type:");
  Set(CURLOPT_HTTPHEADER, headers_.get());
  return absl::OkStatus();
}

void Exchange::SetBody(const Request& request) {
  const std::string& method = request.method;
  if (request.body_source) {
    Set(CURLOPT_UPLOAD, 1L);
    Set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
    Set(CURLOPT_READFUNCTION, &OnUpload);
    Set(CURLOPT_READDATA, this);
    // It could not be sent again if a kept connection turned out to be dead.
    Set(CURLOPT_FRESH_CONNECT, 1L);
  } else if (!request.body.empty() || method == "POST" || method == "PUT" || method == "PATCH") {
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    Set(CURLOPT_COPYPOSTFIELDS, request.body.c_str());
  } else if (method == "HEAD") {
    Set(CURLOPT_NOBODY, 1L);
  }
  Set(CURLOPT_CUSTOMREQUEST, method.c_str());
}

Response Exchange::DescribeHead() const {
  Response head = {.status = static_cast<int>(StatusCodeOf(easy_))};
  const unsigned origin = head.status == 101 ? CURLH_HEADER | CURLH_1XX : CURLH_HEADER;
  curl_header* header = nullptr;
  while ((header = curl_easy_nextheader(easy_, origin, -1, header)) != nullptr) {
    head.headers.emplace_back(header->name, header->value);
  }
  if (!head.HeaderValue("Retry-After").empty()) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &seconds);
    head.retry_after = std::chrono::seconds(seconds);
  }
  return head;
}

Task<absl::StatusOr<std::string>> Exchange::ReadBody() {
  while (received_.empty() && !progress_.result && upload_failure_.ok()) {
    co_await progress_.changed.Wait();
  }
  if (received_.empty()) CO_RETURN_IF_ERROR(Failure());
  std::string bytes = std::exchange(received_, {});
  Resume();
  co_return bytes;
}

std::unique_ptr<Pollable> Exchange::WatchConnection() const {
  curl_socket_t socket = CURL_SOCKET_BAD;
  curl_easy_getinfo(easy_, CURLINFO_ACTIVESOCKET, &socket);
  return WatchSocket(socket);
}

size_t Exchange::OnHeader(const char* data, size_t /*one*/, size_t count, void* self) {
  Exchange& exchange = *static_cast<Exchange*>(self);
  const std::string_view line(data, count);
  if ((line == "\r\n" || line == "\n") && StatusCodeOf(exchange.easy_) >= 200) {
    exchange.has_head_ = true;
    exchange.progress_.changed.NotifyAll();
  }
  return count;
}

size_t Exchange::OnBody(const char* data, size_t /*one*/, size_t count, void* self) {
  Exchange& exchange = *static_cast<Exchange*>(self);
  if (std::ssize(exchange.received_) >= kBufferBytes) {
    exchange.paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  exchange.received_.append(data, count);
  exchange.progress_.changed.NotifyAll();
  return count;
}

size_t Exchange::OnUpload(char* data, size_t /*one*/, size_t count, void* self) {
  Exchange& exchange = *static_cast<Exchange*>(self);
  const size_t copied = exchange.to_upload_.copy(data, count, exchange.uploaded_);
  exchange.uploaded_ += copied;
  exchange.progress_.changed.NotifyAll();
  if (copied > 0 || exchange.upload_ended_) return copied;
  exchange.paused_ = true;
  return CURL_READFUNC_PAUSE;
}

int Exchange::OnSending(void* self, char* /*peer*/, char* /*own*/, int /*peer_port*/,
                        int /*own_port*/) {
  return ++static_cast<Exchange*>(self)->sendings_ == 1 ? CURL_PREREQFUNC_OK
                                                        : CURL_PREREQFUNC_ABORT;
}

Task<> Exchange::Upload(Source<std::string> source) {
  while (!upload_ended_ && !progress_.result) {
    absl::StatusOr<std::optional<std::string>> next = co_await source();
    if (!next.ok()) {
      // The body is left without its last chunk, so that the server cannot take it for whole.
      upload_failure_ = next.status();
      progress_.changed.NotifyAll();
      co_return;
    }
    upload_ended_ = !next->has_value();
    to_upload_ = std::move(*next).value_or("");
    uploaded_ = 0;
    Resume();
    while (uploaded_ < to_upload_.size() && !progress_.result) co_await progress_.changed.Wait();
  }
}

// Resumes both directions. One that must still wait pauses again.
void Exchange::Resume() {
  if (!std::exchange(paused_, false) || progress_.result) return;
  if (const CURLcode code = curl_easy_pause(easy_, CURLPAUSE_CONT); code != CURLE_OK) {
    progress_.result = code;
    progress_.changed.NotifyAll();
  }
}

absl::Status Exchange::Failure() const {
  RETURN_IF_ERROR(upload_failure_);
  const CURLcode code = progress_.result.value_or(CURLE_OK);
  if (code == CURLE_OK) return absl::OkStatus();
  if (sendings_ > 1) return route_->Unavailable("it hung up");
  return route_->Unavailable(complaint_[0] != '\0' ? complaint_.data() : curl_easy_strerror(code));
}

}  // namespace sandboxd::http
