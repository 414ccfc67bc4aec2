// The works beside Docker's own API, on the engine that tools/dev.d/engines/docker.sh starts.

#ifndef INTEGRATION_TESTS_BENCH_DOCKER_WORKS_H_
#define INTEGRATION_TESTS_BENCH_DOCKER_WORKS_H_

#include <string>

#include "absl/status/status.h"
#include "integration_tests/bench/contest.h"
#include "integration_tests/bench/report.h"

namespace sandboxd::bench {

// A sandbox of the `linux` backend.
absl::Status MeasureCreateBesideDocker(const std::string& name, const Settings& settings,
                                       Report& report);

// Sandboxes of the `docker` backend.
absl::Status MeasureCreateOnDocker(const std::string& name, const Settings& settings,
                                   Report& report);
absl::Status MeasureExecOnDocker(const std::string& name, const Settings& settings, Report& report);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_DOCKER_WORKS_H_
