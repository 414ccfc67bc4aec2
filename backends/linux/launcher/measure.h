#ifndef BACKENDS_LINUX_LAUNCHER_MEASURE_H_
#define BACKENDS_LINUX_LAUNCHER_MEASURE_H_

#include <cstdint>
#include <vector>

#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// The space that each sandbox takes on the host, with the files that it has removed but holds open.
Result<std::vector<uint64_t>> MeasureSandboxes(IdMode mode,
                                               const std::vector<MeasuredSandbox>& sandboxes);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_MEASURE_H_
