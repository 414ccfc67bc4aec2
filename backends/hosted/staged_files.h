#ifndef BACKENDS_HOSTED_STAGED_FILES_H_
#define BACKENDS_HOSTED_STAGED_FILES_H_

#include <memory>

#include "backends/guest/client/guest_link.h"
#include "backends/hosted/site.h"
#include "daemon/core/file_system.h"

namespace sandboxd::hosted {

// The guest's file calls. With Traits::bulk_transfer, the bulk of a large file travels by the
// provider's own transfer, in parts that the guest copies. So users, links and atomic writes are as
// ever, and a part that the provider fails to move goes through the channel.
std::unique_ptr<FileSystem> MakeStagedFiles(Site& site, GuestLink& link);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_STAGED_FILES_H_
