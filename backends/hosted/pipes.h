// Parts from which adapters make a Pipe.

#ifndef BACKENDS_HOSTED_PIPES_H_
#define BACKENDS_HOSTED_PIPES_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/hosted/provider.h"
#include "backends/http/response_stream.h"
#include "backends/http/web_socket.h"
#include "base/async/task.h"

namespace sandboxd::hosted {

// `text` as one word of a POSIX shell.
std::string ShellQuoted(std::string_view text);

// "exec /bin/sh -c 'SCRIPT'", for a provider that takes shell text.
std::string ShellCommand(std::string_view script);

// For a terminal whose bytes travel as binary messages. Text messages, in which such providers say
// "ready" or "exit", are dropped.
std::unique_ptr<Pipe> BinaryMessagePipe(std::unique_ptr<http::WebSocket> socket);

struct ServerEvent {
  std::string name;  // Empty if it has none.
  std::string data;
};

// The next event of a text/event-stream, or nothing at its end. Cancelling it loses part of one.
Task<absl::StatusOr<std::optional<ServerEvent>>> ReadServerEvent(http::ResponseStream& stream);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_PIPES_H_
