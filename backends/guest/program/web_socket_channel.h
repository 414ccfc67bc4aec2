#ifndef BACKENDS_GUEST_PROGRAM_WEB_SOCKET_CHANNEL_H_
#define BACKENDS_GUEST_PROGRAM_WEB_SOCKET_CHANNEL_H_

#include <memory>

#include "daemon/core/channel.h"

namespace sandboxd {

// The server's end of a WebSocket, after the handshake. Message boundaries mean nothing. A Close or
// a malformed frame closes it.
std::unique_ptr<Channel> MakeWebSocketChannel(std::unique_ptr<Channel> socket);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_WEB_SOCKET_CHANNEL_H_
