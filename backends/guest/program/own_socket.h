// The socket of a guest that was given none. A name that starts with `@` is abstract.

#ifndef BACKENDS_GUEST_PROGRAM_OWN_SOCKET_H_
#define BACKENDS_GUEST_PROGRAM_OWN_SOCKET_H_

#include <chrono>
#include <string>

#include "backends/system/result.h"
#include "base/unique_fd.h"
#include "daemon/core/channel.h"

namespace sandboxd {

// A path must not exist yet, and gets the mode 0600.
Result<UniqueFd> ListenOnOwnSocket(const std::string& name);

// Tries for as long as `patience`, while nothing listens.
Result<UniqueFd> ConnectToOwnSocket(const std::string& name, std::chrono::milliseconds patience);

// Runs the loop, and copies both ways until either side closes.
void JoinChannels(Channel& one, Channel& other);

// Joins stdin and stdout to the socket, until either side closes. It waits a moment for a guest
// that is still starting.
Result<> RelayToOwnSocket(const std::string& name);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_OWN_SOCKET_H_
