// Takes one WebSocket, for a provider that reaches a sandbox best through a port.

#ifndef BACKENDS_GUEST_PROGRAM_WEB_SOCKET_LISTENER_H_
#define BACKENDS_GUEST_PROGRAM_WEB_SOCKET_LISTENER_H_

#include <memory>
#include <string_view>

#include "backends/system/result.h"
#include "daemon/core/channel.h"

namespace sandboxd {

// Listens on all addresses for up to a minute, until a request to upgrade comes. It fails unless
// that one's path ends with `word`, and so makes way for the listener that was meant.
Result<std::unique_ptr<Channel>> AcceptWebSocket(std::string_view port, std::string_view word);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_WEB_SOCKET_LISTENER_H_
