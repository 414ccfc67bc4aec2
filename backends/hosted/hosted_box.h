#ifndef BACKENDS_HOSTED_HOSTED_BOX_H_
#define BACKENDS_HOSTED_HOSTED_BOX_H_

#include <memory>

#include "backends/guest/client/box.h"
#include "backends/hosted/site.h"

namespace sandboxd::hosted {

// The first dial takes `launched`, unless that is null.
std::unique_ptr<Box> MakeHostedBox(std::shared_ptr<Site> site, std::unique_ptr<Channel> launched);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_HOSTED_BOX_H_
