#include "integration_tests/bench/python_works.h"

#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/status_macros.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/processes.h"

namespace sandboxd::bench {
namespace {

constexpr int kRunsPerTurn = 10;

// Talks to python_runs.py.
absl::Status TakeTurn(Companion* python, std::vector<double>& milliseconds) {
  python->WriteLine(std::to_string(kRunsPerTurn));
  for (int run = 0; run < kRunsPerTurn; ++run) {
    if (!absl::SimpleAtod(python->ReadLine().value_or(""), &milliseconds.emplace_back())) {
      return absl::InternalError("the Python client failed");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MeasureExecFromPython(const std::string& name, const Settings& settings,
                                   Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  ASSIGN_OR_RETURN(const client::Sandbox sandbox, WarmSandbox(daemon.client(), {}, report));
  ASSIGN_OR_RETURN(auto python, Companion::Start({settings.python, settings.python_runs,
                                                  name.ends_with("-async") ? "async" : "sync",
                                                  daemon.address(), sandbox.id()}));
  const Sampler from_cpp =
      Repeated(kRunsPerTurn, std::bind_front(Time, [&] { return RunTrue(sandbox); }));
  Row row = {.name = name,
             .unit = "ms",
             .yardstick = "exec",
             .target = 0.5,
             .rule = Rule::kDifferenceAtMost};
  RETURN_IF_ERROR(
      Interleave(std::bind_front(TakeTurn, python.get()), from_cpp, settings.quick ? 2 : 200, row));
  report.rows.push_back(std::move(row));
  python.reset();
  return daemon.Stop();
}

}  // namespace sandboxd::bench
