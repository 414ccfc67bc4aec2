// What all works share: a sandbox, and taking turns with a yardstick.

#ifndef INTEGRATION_TESTS_BENCH_CONTEST_H_
#define INTEGRATION_TESTS_BENCH_CONTEST_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "integration_tests/bench/report.h"
#include "integration_tests/bench/steps.h"

namespace sandboxd::bench {

inline constexpr std::string_view kTrue = "/bin/true";

struct Settings {
  std::string daemon;
  std::string bwrap;
  std::string python;       // One that has the client.
  std::string python_runs;  // The path of python_runs.py.
  std::string dev;          // The path of tools/dev, which can start a Docker engine.
  bool quick = false;
  bool skip_without_docker = false;
};

// A sandbox that has run one command. Tells `report` if its default limits are not enforced.
absl::StatusOr<client::Sandbox> WarmSandbox(const client::Client& client,
                                            v1::CreateSandboxRequest request, Report& report);

absl::Status CheckSuccess(const v1::Exec& exec);
absl::Status RunTrue(const client::Sandbox& sandbox);

// Does some work, and adds how long it took, in one sample or in several.
using Sampler = std::function<absl::Status(std::vector<double>& milliseconds)>;

// Times WarmSandbox, and then deletes the sandbox. With a template, it must come from a pool.
Sampler Creating(const client::Client& client, v1::CreateSandboxRequest request, Report& report);

Sampler Repeated(int times, Sampler sampler);

struct Contest {
  Step ours;
  Step yardstick;
  Step tidy = [] { return absl::OkStatus(); };  // After `ours`, and not timed.
};

// The two sides take turns, and swap who goes first, so that noise and each other's aftermath hit
// both alike. One more round warms up and does not count.
absl::Status Interleave(const Sampler& ours, const Sampler& yardstick, int rounds, Row& row);
absl::Status Interleave(const Contest& contest, int rounds, Row& row);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_CONTEST_H_
