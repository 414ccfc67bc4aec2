#include "integration_tests/bench/contest.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace sandboxd::bench {

absl::StatusOr<client::Sandbox> WarmSandbox(const client::Client& client,
                                            v1::CreateSandboxRequest request, Report& report) {
  ASSIGN_OR_RETURN(client::Sandbox sandbox, client.Create(std::move(request)));
  if (!sandbox.granted().unenforced_defaults().empty()) report.limits_enforced = false;
  RETURN_IF_ERROR(RunTrue(sandbox));
  return sandbox;
}

absl::Status CheckSuccess(const v1::Exec& exec) {
  if (exec.result().exit_code() == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("a command gave exit code ", exec.result().exit_code(),
                                          " ", exec.result().message()));
}

absl::Status RunTrue(const client::Sandbox& sandbox) {
  ASSIGN_OR_RETURN(const v1::RunResponse run, sandbox.Run(client::Argv({std::string(kTrue)})));
  return CheckSuccess(run.exec());
}

Sampler Creating(const client::Client& client, v1::CreateSandboxRequest request, Report& report) {
  return [client, request = std::move(request), &report](std::vector<double>& milliseconds) {
    absl::StatusOr<client::Sandbox> sandbox;
    RETURN_IF_ERROR(Time([&] { return (sandbox = WarmSandbox(client, request, report)).status(); },
                         milliseconds));
    if (sandbox->granted().from_pool() == request.template_name().empty()) {
      return absl::InternalError("a sandbox did not come from where it should");
    }
    return sandbox->Delete().status();
  };
}

Sampler Repeated(int times, Sampler sampler) {
  return [times, sampler = std::move(sampler)](std::vector<double>& milliseconds) {
    for (int i = 0; i < times; ++i) RETURN_IF_ERROR(sampler(milliseconds));
    return absl::OkStatus();
  };
}

absl::Status Interleave(const Sampler& ours, const Sampler& yardstick, int rounds, Row& row) {
  std::vector<double> warm_up;
  RETURN_IF_ERROR(yardstick(warm_up));
  RETURN_IF_ERROR(ours(warm_up));
  for (int round = 1; round <= rounds; ++round) {
    if (round % 2 == 0) RETURN_IF_ERROR(yardstick(row.yardstick_samples));
    RETURN_IF_ERROR(ours(row.samples));
    if (round % 2 == 1) RETURN_IF_ERROR(yardstick(row.yardstick_samples));
  }
  return absl::OkStatus();
}

absl::Status Interleave(const Contest& contest, int rounds, Row& row) {
  const auto ours = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time(contest.ours, milliseconds));
    return contest.tidy();
  };
  return Interleave(ours, std::bind_front(Time, contest.yardstick), rounds, row);
}

}  // namespace sandboxd::bench
