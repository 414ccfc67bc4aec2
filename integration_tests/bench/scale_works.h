// One daemon with thousands of sandboxes.

#ifndef INTEGRATION_TESTS_BENCH_SCALE_WORKS_H_
#define INTEGRATION_TESTS_BENCH_SCALE_WORKS_H_

#include <string>

#include "absl/status/status.h"
#include "integration_tests/bench/contest.h"
#include "integration_tests/bench/report.h"

namespace sandboxd::bench {

// With `linux` sandboxes.
absl::Status MeasureCrowd(const std::string& name, const Settings& settings, Report& report);
// With `fake` ones.
absl::Status MeasureLookups(const std::string& name, const Settings& settings, Report& report);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_SCALE_WORKS_H_
