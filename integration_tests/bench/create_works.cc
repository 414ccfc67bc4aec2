#include "integration_tests/bench/create_works.h"

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/processes.h"

namespace sandboxd::bench {
namespace {

constexpr size_t kChurnClients = 16;

Step BwrapTrue(const Settings& settings) {
  std::vector<std::string> argv = {settings.bwrap, "--unshare-all", "--ro-bind", "/usr", "/usr"};
  for (const std::string path : {"/bin", "/lib", "/lib64"}) {
    if (std::filesystem::is_symlink(path)) {
      argv.insert(argv.end(), {"--symlink", std::filesystem::read_symlink(path), path});
    } else {
      argv.insert(argv.end(), {"--ro-bind-try", path, path});
    }
  }
  argv.insert(argv.end(),
              {"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", std::string(kTrue)});
  return [argv] { return SpawnAndWait(argv); };
}

absl::StatusOr<Row> BesideBwrap(const Sampler& ours, const std::string& name, double target,
                                const Settings& settings) {
  Row row = {.name = name, .unit = "ms", .yardstick = "bwrap", .target = target};
  RETURN_IF_ERROR(
      Interleave(ours, std::bind_front(Time, BwrapTrue(settings)), settings.quick ? 5 : 500, row));
  return row;
}

// Reads on to the next line that says so.
absl::Status AwaitFullPool(std::ifstream& log) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  for (std::string line; absl::Now() < deadline;) {
    if (!std::getline(log, line)) RETURN_IF_ERROR(Rest(absl::Microseconds(500)));
    if (absl::StrContains(line, "warm pool full")) return absl::OkStatus();
    log.clear();
    line.clear();
  }
  return absl::DeadlineExceededError("the warm pool did not fill");
}

// How many steps a second all clients finish, in each third of `time`.
absl::StatusOr<std::array<double, 3>> RatesByThird(
    absl::Duration time, const std::function<absl::Status(size_t client)>& step) {
  const absl::Time start = absl::Now();
  const absl::Duration third = time / 3;
  std::array<std::atomic<int>, 3> finished = {};
  const auto loop = [&](size_t client) {
    while (true) {
      RETURN_IF_ERROR(CheckInterrupt());
      RETURN_IF_ERROR(step(client));
      const int64_t part = (absl::Now() - start) / third;
      if (part >= std::ssize(finished)) return absl::OkStatus();
      ++finished.at(part);
    }
  };
  RETURN_IF_ERROR(InParallel(kChurnClients, loop, kChurnClients));
  const double seconds = absl::ToDoubleSeconds(third);
  return std::array{finished[0] / seconds, finished[1] / seconds, finished[2] / seconds};
}

double Mean(const std::array<double, 3>& rates) { return (rates[0] + rates[1] + rates[2]) / 3; }

}  // namespace

absl::Status MeasureCreate(const std::string& name, const Settings& settings, Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  ASSIGN_OR_RETURN(const Row row,
                   BesideBwrap(Creating(daemon.client(), {}, report), name, 1, settings));
  report.rows.push_back(row);
  report.rows.push_back({.name = name + "-p99",
                         .unit = "ms",
                         .samples = {Quantile(row.samples, 0.99)},
                         .yardstick = "median",
                         .yardstick_samples = {Median(row.samples)},
                         .target = 3});
  return daemon.Stop();
}

absl::Status MeasureCreateFromPool(const std::string& name, const Settings& settings,
                                   Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon,
                                                "log.level = 'debug'\ntemplates.bench.warm = 4\n"));
  std::ifstream log(daemon.log_file());
  RETURN_IF_ERROR(AwaitFullPool(log));
  v1::CreateSandboxRequest request;
  request.set_template_name("bench");
  const Sampler claim = Creating(daemon.client(), request, report);
  // The refill may slow sandboxd's turn, but not the yardstick's.
  const Sampler ours = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(claim(milliseconds));
    return AwaitFullPool(log);
  };
  ASSIGN_OR_RETURN(const Row row, BesideBwrap(ours, name, 0.4, settings));
  report.rows.push_back(row);
  return daemon.Stop();
}

absl::Status MeasureChurn(const std::string& name, const Settings& settings, Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  std::vector<Sampler> clients;
  while (clients.size() < kChurnClients) {
    ASSIGN_OR_RETURN(const client::Client client, daemon.Connect());
    clients.push_back(Creating(client, {}, report));
  }
  const auto ours = [&](size_t client) {
    std::vector<double> ignored;
    return clients[client](ignored);
  };
  const auto theirs = [bwrap = BwrapTrue(settings)](size_t /*client*/) { return bwrap(); };
  // In one piece, since turns would give the daemon time to work off a backlog.
  const absl::Duration time = absl::Seconds(settings.quick ? 2 : 60);
  ASSIGN_OR_RETURN(const auto before, RatesByThird(time / 2, theirs));
  ASSIGN_OR_RETURN(const auto rates, RatesByThird(time, ours));
  ASSIGN_OR_RETURN(const auto after, RatesByThird(time / 2, theirs));
  report.rows.push_back(
      {name, "/s", {Mean(rates)}, "bwrap", {Mean(before), Mean(after)}, 1, Rule::kRatioAtLeast});
  report.rows.push_back(
      {name + "-end", "/s", {rates[2]}, "start", {rates[0]}, 0.9, Rule::kRatioAtLeast});
  return daemon.Stop();
}

}  // namespace sandboxd::bench
