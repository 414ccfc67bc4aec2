// Doing steps of work: timed, side by side, and until an interrupt.

#ifndef INTEGRATION_TESTS_BENCH_STEPS_H_
#define INTEGRATION_TESTS_BENCH_STEPS_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace sandboxd::bench {

using Step = std::function<absl::Status()>;

// From now on SIGINT, SIGTERM and SIGHUP only make CheckInterrupt fail, so that the work unwinds
// and leaves no sandbox behind.
void CatchInterrupts();
absl::Status CheckInterrupt();

// Does `step`, and adds how long it took. Fails after an interrupt.
absl::Status Time(const Step& step, std::vector<double>& milliseconds);

// Fails at an interrupt.
absl::Status Rest(absl::Duration time);

// Calls `step` with each number below `count`, from `threads` threads, up to the first failure.
absl::Status InParallel(size_t count, const std::function<absl::Status(size_t)>& step,
                        size_t threads = 4);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_STEPS_H_
