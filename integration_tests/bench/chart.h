// The main rows of a report as a picture.

#ifndef INTEGRATION_TESTS_BENCH_CHART_H_
#define INTEGRATION_TESTS_BENCH_CHART_H_

#include <string>

#include "absl/status/statusor.h"
#include "integration_tests/bench/report.h"

namespace sandboxd::bench {

// An SVG with a pair of bars for each. Fails if the report has none of them.
absl::StatusOr<std::string> AsChart(const Report& report);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_CHART_H_
