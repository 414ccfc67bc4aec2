#include "integration_tests/bench/scale_works.h"

#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/host.h"

namespace sandboxd::bench {
namespace {

constexpr size_t kFew = 10;

// A daemon, and its idle sandboxes, each of which has run a command.
struct Crowd {
  static absl::StatusOr<Crowd> OfFew(const Settings& settings, Report& report) {
    ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
    Crowd crowd = {std::move(daemon)};
    RETURN_IF_ERROR(crowd.GrowTo(kFew, report));
    return crowd;
  }

  absl::Status GrowTo(size_t count, Report& report) {
    const size_t had = ids.size();
    ids.resize(count);
    guests.resize(count);
    return InParallel(count - had, [&](size_t added) {
      RETURN_IF_ERROR(CheckInterrupt());
      ASSIGN_OR_RETURN(const client::Sandbox sandbox, WarmSandbox(daemon.client(), {}, report));
      ids[had + added] = sandbox.id();
      if (absl::SimpleAtoi(sandbox.granted().native_id(), &guests[had + added])) {
        return absl::OkStatus();
      }
      return absl::InternalError("the native id of a sandbox is no process id");
    });
  }

  std::vector<pid_t> Processes() const {
    std::vector<pid_t> roots = guests;
    roots.push_back(daemon.pid());
    return WithDescendants(std::move(roots));
  }

  // Goes round the first `among` sandboxes.
  absl::Status TimeExecs(size_t count, size_t among, std::vector<double>& milliseconds) const {
    for (size_t i = 0; i < count; ++i) {
      const client::Sandbox sandbox = daemon.client().sandbox(ids[i % among]);
      RETURN_IF_ERROR(Time([&] { return RunTrue(sandbox); }, milliseconds));
    }
    return absl::OkStatus();
  }

  absl::Status TimeWork(int rounds, std::vector<double>& creates, std::vector<double>& execs,
                        Report& report) const {
    for (int round = 0; round < rounds; ++round) {
      RETURN_IF_ERROR(Repeated(5, Creating(daemon.client(), {}, report))(creates));
      RETURN_IF_ERROR(TimeExecs(3 * kFew, kFew, execs));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> IdlePercent(absl::Duration time) const {
    const std::vector<pid_t> processes = Processes();
    ASSIGN_OR_RETURN(const absl::Duration before, CpuTime(processes));
    RETURN_IF_ERROR(Rest(time));
    ASSIGN_OR_RETURN(const absl::Duration after, CpuTime(processes));
    return 100 * absl::FDivDuration(after - before, time);
  }

  // From the start of the next daemon until each guest has answered a call.
  absl::Status TimeRecovery(int signal, std::vector<double>& milliseconds) {
    const auto ask = [&](size_t index) {
      return daemon.client().sandbox(ids[index]).files().Stat("/").status();
    };
    daemon.Kill(signal);
    const auto recover = [&] {
      RETURN_IF_ERROR(daemon.Resume());
      return InParallel(ids.size(), ask);
    };
    return Time(recover, milliseconds);
  }

  Daemon daemon;
  std::vector<std::string> ids;
  std::vector<pid_t> guests;
};

absl::Status GrowAndWeigh(Crowd& crowd, size_t count, const std::string& name, Report& report) {
  ASSIGN_OR_RETURN(const double own_before, PssMebibytes(crowd.Processes()));
  ASSIGN_OR_RETURN(const double kernel_before, KernelMebibytes());
  RETURN_IF_ERROR(crowd.GrowTo(count, report));
  ASSIGN_OR_RETURN(const double own_after, PssMebibytes(crowd.Processes()));
  ASSIGN_OR_RETURN(const double kernel_after, KernelMebibytes());
  const double own = (own_after - own_before) / static_cast<double>(count - kFew);
  const double kernel = (kernel_after - kernel_before) / static_cast<double>(count - kFew);
  report.rows.push_back(
      {.name = name + "-memory", .unit = "MiB", .samples = {own + kernel}, .target = 1});
  report.rows.push_back({.name = name + "-memory-kernel", .unit = "MiB", .samples = {kernel}});
  return absl::OkStatus();
}

constexpr size_t kLabelled = 20;
constexpr int kPageSize = 100;

// A daemon with `fake` sandboxes. All have one label, and kLabelled, spread evenly, have another.
struct FakeCrowd {
  static absl::StatusOr<FakeCrowd> Of(size_t count, const Settings& settings) {
    ASSIGN_OR_RETURN(Daemon daemon,
                     Daemon::Start(settings.daemon, absl::StrCat("limits.sandboxes = ", count)));
    FakeCrowd crowd = {std::move(daemon), std::vector<std::string>(count)};
    RETURN_IF_ERROR(InParallel(count, [&](size_t index) {
      RETURN_IF_ERROR(CheckInterrupt());
      v1::CreateSandboxRequest request;
      request.set_backend("fake");
      (*request.mutable_labels())["team"] = "all";
      if (index % (count / kLabelled) == 0) (*request.mutable_labels())["job"] = "rare";
      ASSIGN_OR_RETURN(const client::Sandbox sandbox, crowd.daemon.client().Create(request));
      crowd.ids[index] = sandbox.id();
      return absl::OkStatus();
    }));
    for (size_t listed = kPageSize; listed < count; listed += kPageSize) {
      ASSIGN_OR_RETURN(crowd.last_page, crowd.PageAfter(crowd.last_page));
    }
    return crowd;
  }

  // Returns the token of the next.
  absl::StatusOr<std::string> PageAfter(const std::string& token) const {
    v1::ListSandboxesRequest request;
    request.set_page_token(token);
    ASSIGN_OR_RETURN(const auto page,
                     daemon.client().connection().Call<v1::ListSandboxesResponse>(request));
    if (page.sandboxes_size() != kPageSize) return absl::InternalError("a page is not full");
    return page.next_page_token();
  }

  absl::Status Get() {
    constexpr size_t kStride = 7919;  // A prime, so that it comes to each.
    return daemon.client().sandbox(ids[(++gets * kStride) % ids.size()]).Get().status();
  }

  absl::Status ListFirstPage() const { return PageAfter("").status(); }
  absl::Status ListLastPage() const { return PageAfter(last_page).status(); }

  absl::Status ListLabelled() const {
    v1::ListSandboxesRequest request;
    request.mutable_labels()->insert({{"team", "all"}, {"job", "rare"}});
    ASSIGN_OR_RETURN(const auto found, daemon.client().ListSandboxes(request));
    if (found.sandboxes_size() == kLabelled) return absl::OkStatus();
    return absl::InternalError("a label found the wrong sandboxes");
  }

  Daemon daemon;
  std::vector<std::string> ids;
  std::string last_page;  // Its token.
  size_t gets = 0;
};

}  // namespace

// The kernel's costs are the whole host's, so a small daemon cannot take turns with a large one.
// The yardstick has the host before and after instead.
absl::Status MeasureCrowd(const std::string& name, const Settings& settings, Report& report) {
  const size_t many = settings.quick ? 30 : 2000;
  const int rounds = settings.quick ? 1 : 50;
  Row create = {.name = name + "-create", .unit = "ms", .yardstick = "few", .target = 1.3};
  Row exec = {.name = name + "-exec", .unit = "ms", .yardstick = "few", .target = 1.3};
  Row each = {.name = name + "-exec-each", .unit = "ms", .yardstick = "few"};
  Row restart = {.name = name + "-restart", .unit = "ms", .target = 3000};
  // For the kernel to free what deleted sandboxes had.
  const absl::Duration aftermath = absl::Seconds(settings.quick ? 0 : 10);

  ASSIGN_OR_RETURN(Crowd crowd, Crowd::OfFew(settings, report));
  RETURN_IF_ERROR(Rest(aftermath));
  RETURN_IF_ERROR(crowd.TimeWork(rounds, create.yardstick_samples, exec.yardstick_samples, report));
  RETURN_IF_ERROR(Rest(aftermath));
  RETURN_IF_ERROR(GrowAndWeigh(crowd, many, name, report));
  ASSIGN_OR_RETURN(const double idle, crowd.IdlePercent(absl::Seconds(settings.quick ? 1 : 60)));
  report.rows.push_back({.name = name + "-idle", .unit = "%", .samples = {idle}, .target = 1});
  RETURN_IF_ERROR(crowd.TimeWork(2 * rounds, create.samples, exec.samples, report));
  RETURN_IF_ERROR(crowd.TimeExecs(many, many, each.samples));
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    RETURN_IF_ERROR(crowd.TimeRecovery(signal, restart.samples));
  }
  RETURN_IF_ERROR(crowd.daemon.Stop());

  ASSIGN_OR_RETURN(Crowd few, Crowd::OfFew(settings, report));
  RETURN_IF_ERROR(Rest(aftermath));
  RETURN_IF_ERROR(few.TimeWork(rounds, create.yardstick_samples, exec.yardstick_samples, report));
  each.yardstick_samples = exec.yardstick_samples;
  report.rows.insert(report.rows.end(), {create, exec, each, restart});
  return few.daemon.Stop();
}

absl::Status MeasureLookups(const std::string& name, const Settings& settings, Report& report) {
  const size_t count = settings.quick ? 100 : 2000;
  ASSIGN_OR_RETURN(FakeCrowd small, FakeCrowd::Of(count, settings));
  ASSIGN_OR_RETURN(FakeCrowd large, FakeCrowd::Of(10 * count, settings));
  const auto compare = [&](const char* suffix, auto lookup) {
    Row row = {.name = name + suffix, .unit = "ms", .yardstick = "tenth", .target = 2};
    RETURN_IF_ERROR(Interleave({std::bind_front(lookup, &large), std::bind_front(lookup, &small)},
                               settings.quick ? 10 : 1000, row));
    report.rows.push_back(std::move(row));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(compare("-get", &FakeCrowd::Get));
  RETURN_IF_ERROR(compare("-list", &FakeCrowd::ListFirstPage));
  RETURN_IF_ERROR(compare("-list-last", &FakeCrowd::ListLastPage));
  RETURN_IF_ERROR(compare("-list-label", &FakeCrowd::ListLabelled));
  RETURN_IF_ERROR(small.daemon.Stop());
  return large.daemon.Stop();
}

}  // namespace sandboxd::bench
