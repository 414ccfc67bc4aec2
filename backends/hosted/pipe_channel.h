#ifndef BACKENDS_HOSTED_PIPE_CHANNEL_H_
#define BACKENDS_HOSTED_PIPE_CHANNEL_H_

#include <memory>
#include <string>

#include "backends/hosted/provider.h"
#include "backends/hosted/site.h"
#include "daemon/core/channel.h"

namespace sandboxd::hosted {

// Reads `unread` first. It closes when a write fails or the site freezes, since a provider may
// leave such a stream open and silent. The first write, a dial's proof, goes with the second, which
// saves a round trip.
std::unique_ptr<Channel> MakePipeChannel(std::shared_ptr<Site> site, std::unique_ptr<Pipe> pipe,
                                         std::string unread);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_PIPE_CHANNEL_H_
