#include "backends/http/web_socket.h"

#include <curl/curl.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "backends/http/exchange.h"

namespace sandboxd::http {

WebSocket::WebSocket(std::unique_ptr<Exchange> exchange, size_t max_message_bytes)
    : exchange_(std::move(exchange)),
      socket_(exchange_->WatchConnection()),
      max_message_bytes_(max_message_bytes),
      buffer_(size_t{64} << 10U, '\0') {}

WebSocket::~WebSocket() = default;

Task<absl::StatusOr<std::optional<std::string>>> WebSocket::Receive() {
  const Route& route = exchange_->route();
  if (!socket_) co_return route.Unavailable("the connection is gone");
  while (!closed_) {
    size_t count = 0;
    const curl_ws_frame* frame = nullptr;
    const CURLcode code =
        curl_ws_recv(exchange_->easy(), buffer_.data(), buffer_.size(), &count, &frame);
    if (code == CURLE_AGAIN) {
      co_await socket_->Readable();
      continue;
    }
    if (code == CURLE_GOT_NOTHING) co_return route.Unavailable("it hung up");
    if (code != CURLE_OK) co_return route.Unavailable(curl_easy_strerror(code));
    const auto has = [flags = frame->flags](int flag) { return (flags & flag) != 0; };
    const bool ends_frame = frame->bytesleft == 0;
    if (has(CURLWS_CLOSE)) {
      closed_ = true;
    } else if (has(CURLWS_PING)) {
      ping_.append(buffer_, 0, count);
      if (ends_frame) unanswered_ping_ = std::exchange(ping_, {});
      if (answerer_.empty()) answerer_.Spawn(AnswerPings());
      co_await Yield();
    } else if (!has(CURLWS_PONG)) {
      if (message_.size() + count > max_message_bytes_)
        co_return route.TooLarge(max_message_bytes_);
      if (message_.empty()) was_text_ = has(CURLWS_TEXT);
      message_.append(buffer_, 0, count);
      if (ends_frame && !has(CURLWS_CONT)) co_return std::exchange(message_, {});
    }
  }
  co_return std::nullopt;
}

Task<absl::Status> WebSocket::Send(std::string_view binary) {
  return SendFrame(binary, CURLWS_BINARY);
}

Task<absl::Status> WebSocket::SendText(std::string_view text) {
  return SendFrame(text, CURLWS_TEXT);
}

Task<absl::Status> WebSocket::SendFrame(std::string_view payload, unsigned kind) {
  while (sending_) co_await sent_.Wait();
  if (!socket_ || frame_is_cut_) co_return exchange_->route().Unavailable("the connection is gone");
  sending_ = frame_is_cut_ = true;
  const absl::Cleanup give_way = [this] {
    sending_ = false;
    sent_.NotifyAll();
  };
  while (frame_is_cut_) {
    size_t count = 0;
    const CURLcode code =
        curl_ws_send(exchange_->easy(), payload.data(), payload.size(), &count, 0, kind);
    if (code != CURLE_OK && code != CURLE_AGAIN) {
      co_return exchange_->route().Unavailable(curl_easy_strerror(code));
    }
    payload.remove_prefix(count);
    frame_is_cut_ = code == CURLE_AGAIN || !payload.empty();
    if (frame_is_cut_) co_await socket_->Writable();
  }
  co_return absl::OkStatus();
}

Task<> WebSocket::AnswerPings() {
  while (unanswered_ping_) {
    const std::string payload = *std::move(unanswered_ping_);
    unanswered_ping_.reset();
    // Receive meets the same failure.
    (co_await SendFrame(payload, CURLWS_PONG)).IgnoreError();
  }
}

}  // namespace sandboxd::http
