// What the host is, and what it spends on processes.

#ifndef INTEGRATION_TESTS_BENCH_HOST_H_
#define INTEGRATION_TESTS_BENCH_HOST_H_

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "integration_tests/bench/report.h"

namespace sandboxd::bench {

Hardware ReadHardware();

// A size in a file of /proc/PID, such as the field "VmHWM" of "status".
absl::StatusOr<double> ReadMebibytes(pid_t pid, std::string_view file, std::string_view field);

// `roots` and all their descendants, each once.
std::vector<pid_t> WithDescendants(std::vector<pid_t> roots);

// The sum of their proportional set sizes.
absl::StatusOr<double> PssMebibytes(const std::vector<pid_t>& processes);

// What the kernel holds, for the whole host, and cannot reclaim.
absl::StatusOr<double> KernelMebibytes();

absl::StatusOr<absl::Duration> CpuTime(const std::vector<pid_t>& processes);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_HOST_H_
