// Making sandboxes, beside bubblewrap.

#ifndef INTEGRATION_TESTS_BENCH_CREATE_WORKS_H_
#define INTEGRATION_TESTS_BENCH_CREATE_WORKS_H_

#include <string>

#include "absl/status/status.h"
#include "integration_tests/bench/contest.h"
#include "integration_tests/bench/report.h"

namespace sandboxd::bench {

absl::Status MeasureCreate(const std::string& name, const Settings& settings, Report& report);
absl::Status MeasureCreateFromPool(const std::string& name, const Settings& settings,
                                   Report& report);
absl::Status MeasureChurn(const std::string& name, const Settings& settings, Report& report);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_CREATE_WORKS_H_
