#ifndef BACKENDS_HTTP_WEB_SOCKET_H_
#define BACKENDS_HTTP_WEB_SOCKET_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"

namespace sandboxd::http {

class Exchange;

// One Receive and one Send may be in progress at a time. Cancelling a Receive loses nothing;
// after a Send was cancelled, every later one fails. Pings are answered while a Receive waits.
// Destroying it closes the connection.
class WebSocket {
 public:
  WebSocket(std::unique_ptr<Exchange> exchange, size_t max_message_bytes);
  ~WebSocket();

  // The next whole message, text or binary, which may be empty. Nothing once the server has sent
  // Close. A connection that was cut is an error, as is a message over Request::max_reply_bytes.
  Task<absl::StatusOr<std::optional<std::string>>> Receive();

  // Of the message that Receive gave last.
  bool was_text() const { return was_text_; }

  // Each sends one message, and waits while the server is behind.
  Task<absl::Status> Send(std::string_view binary);
  Task<absl::Status> SendText(std::string_view text);

 private:
  Task<absl::Status> SendFrame(std::string_view payload, unsigned kind);
  Task<> AnswerPings();

  const std::unique_ptr<Exchange> exchange_;
  const std::unique_ptr<Pollable> socket_;
  const size_t max_message_bytes_;
  std::string buffer_;
  std::string message_;  // As much as has come.
  std::string ping_;     // Likewise.
  std::optional<std::string> unanswered_ping_;
  bool was_text_ = false;
  bool closed_ = false;
  bool sending_ = false;
  bool frame_is_cut_ = false;
  Condition sent_;
  TaskGroup answerer_;
};

}  // namespace sandboxd::http

#endif  // BACKENDS_HTTP_WEB_SOCKET_H_
