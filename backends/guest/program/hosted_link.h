// `sandboxd-guest link`: the relay for a hosted provider, whose exec may be a terminal or carry
// only text, and whose sandbox has no guest until this starts one.

#ifndef BACKENDS_GUEST_PROGRAM_HOSTED_LINK_H_
#define BACKENDS_GUEST_PROGRAM_HOSTED_LINK_H_

#include <span>
#include <string>

#include "backends/system/result.h"

namespace sandboxd {

// `program` is this one's path. The flags are --start, which ends any guest that runs and starts a
// new one, --text, and --websocket PORT WORD, as AcceptWebSocket takes them. It says one of
// link_marks.h, and then relays until either side closes.
Result<> LinkToGuest(const char* program, std::span<char* const> flags, const std::string& socket);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_HOSTED_LINK_H_
