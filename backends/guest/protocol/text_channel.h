#ifndef BACKENDS_GUEST_PROTOCOL_TEXT_CHANNEL_H_
#define BACKENDS_GUEST_PROTOCOL_TEXT_CHANNEL_H_

#include <memory>

#include "daemon/core/channel.h"

namespace sandboxd {

// Exact bytes over `text`, which carries only printable ASCII and may change white space. Each line
// is base64, ".", the count of all bytes so far, and ";". A line that comes again is skipped, and
// one that is damaged or follows a gap closes the channel.
std::unique_ptr<Channel> MakeTextChannel(std::unique_ptr<Channel> text);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_TEXT_CHANNEL_H_
