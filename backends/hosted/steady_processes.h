#ifndef BACKENDS_HOSTED_STEADY_PROCESSES_H_
#define BACKENDS_HOSTED_STEADY_PROCESSES_H_

#include <memory>

#include "backends/guest/client/guest_link.h"
#include "backends/hosted/site.h"
#include "daemon/core/processes.h"

namespace sandboxd::hosted {

// Providers cut their streams at a pause, a snapshot or a whim. Calls that start, follow or wait
// for a command go on over the next channel, with no byte lost or repeated.
std::unique_ptr<Processes> MakeSteadyProcesses(Site& site, GuestLink& link);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_STEADY_PROCESSES_H_
