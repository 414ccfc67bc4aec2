#include "integration_tests/bench/docker_works.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <functional>
#include <optional>
#include <sstream>
#include <utility>
#include <vector>

#include "backends/docker/engine.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/processes.h"

namespace sandboxd::bench {
namespace {

// A daemon, and the engine's API as anyone would use it.
struct DockerRivals {
  absl::Status CreateSandbox() {
    v1::CreateSandboxRequest request;
    request.set_backend("docker");
    ASSIGN_OR_RETURN(sandbox, daemon.client().Create(request));
    return absl::OkStatus();
  }

  // With no network, which is the quickest, and no limits.
  Task<absl::Status> CreateContainer() {
    const Json plan = {{"Image", "sandboxd.test/debian"},
                       {"Cmd", Json::array({"sleep", "infinity"})},
                       {"HostConfig", {{"NetworkMode", "none"}}}};
    CO_ASSIGN_OR_RETURN(const auto made, co_await engine.Post("/containers/create", plan));
    container = "/containers/" + At<std::string>(made, "/Id");
    co_return (co_await engine.Call("POST", container + "/start")).status();
  }

  absl::Status RemoveContainer() { return RunLoopUntilDone(engine.Delete(container + "?force=1")); }

  Task<absl::Status> ExecInContainer() {
    const Json command = {
        {"Cmd", Json::array({kTrue})}, {"AttachStdout", true}, {"AttachStderr", true}};
    CO_ASSIGN_OR_RETURN(const auto made, co_await engine.Post(container + "/exec", command));
    const std::string exec = "/exec/" + At<std::string>(made, "/Id");
    CO_ASSIGN_OR_RETURN(const auto output, co_await engine.Hijack(exec + "/start", Json::object()));
    std::array<char, 1> buffer{};
    if (co_await output->Read(buffer) != 0) co_return absl::InternalError("an exec complained");
    while (true) {
      CO_ASSIGN_OR_RETURN(const auto state, co_await engine.Call("GET", exec + "/json"));
      if (At<bool>(state, "/Running")) continue;
      const bool succeeded = At<Json>(state, "/ExitCode") == 0;
      co_return succeeded ? absl::OkStatus() : absl::InternalError("an exec failed");
    }
  }

  Daemon daemon;
  docker::Engine engine;
  std::optional<client::Sandbox> sandbox;
  std::string container;  // Its path in the API.
};

absl::Status CompareCreateOnDocker(DockerRivals& rivals, int rounds, Row& row) {
  const Sampler ours = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time([&] { return rivals.CreateSandbox(); }, milliseconds));
    RETURN_IF_ERROR(RunTrue(*rivals.sandbox));
    return rivals.sandbox->Delete().status();
  };
  const Sampler theirs = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time([&] { return RunLoopUntilDone(rivals.CreateContainer()); }, milliseconds));
    return rivals.RemoveContainer();
  };
  return Interleave(ours, theirs, rounds, row);
}

absl::Status CompareExecOnDocker(DockerRivals& rivals, int rounds, Row& row) {
  RETURN_IF_ERROR(rivals.CreateSandbox());
  RETURN_IF_ERROR(RunLoopUntilDone(rivals.CreateContainer()));
  const Contest contest = {[&] { return RunTrue(*rivals.sandbox); },
                           [&] { return RunLoopUntilDone(rivals.ExecInContainer()); }};
  RETURN_IF_ERROR(Interleave(contest, 4 * rounds, row));
  return rivals.RemoveContainer();
}

absl::Status CompareLinuxCreate(Report& report, DockerRivals& rivals, int rounds, Row& row) {
  const auto create_and_exec = [&] {
    RETURN_IF_ERROR(RunLoopUntilDone(rivals.CreateContainer()));
    return RunLoopUntilDone(rivals.ExecInContainer());
  };
  const Sampler theirs = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time(create_and_exec, milliseconds));
    return rivals.RemoveContainer();
  };
  return Interleave(Repeated(10, Creating(rivals.daemon.client(), {}, report)), theirs, rounds,
                    row);
}

// The engine runs only for this work, since even its idling would disturb the others.
absl::Status WithEngine(const std::function<absl::Status(DockerRivals&, int, Row&)>& compare,
                        const std::string& name, double target, const Settings& settings,
                        Report& report) {
  ASSIGN_OR_RETURN(const auto engine, Companion::Start({settings.dev, "bench", "--serve-docker"}));
  const absl::StatusOr<std::string> folder = engine->ReadLine();
  if (!folder.ok()) {
    const std::string cause =
        geteuid() == 0 ? "its Docker engine did not start" : "its Docker engine needs root";
    if (!settings.skip_without_docker) return absl::FailedPreconditionError(cause);
    report.unmeasured.push_back({name, cause});
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(auto client, http::Client::For({.unix_socket = *folder + "/docker.sock"}));
  std::ostringstream config;
  config << std::ifstream(*folder + "/sandboxd.toml").rdbuf();
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon, config.str()));
  DockerRivals rivals = {std::move(daemon), docker::Engine(std::move(client))};
  Row row = {.name = name, .unit = "ms", .yardstick = "Docker", .target = target};
  RETURN_IF_ERROR(compare(rivals, settings.quick ? 2 : 50, row));
  report.rows.push_back(std::move(row));
  return rivals.daemon.Stop();
}

}  // namespace

absl::Status MeasureCreateBesideDocker(const std::string& name, const Settings& settings,
                                       Report& report) {
  return WithEngine(std::bind_front(CompareLinuxCreate, std::ref(report)), name, 1.0 / 40, settings,
                    report);
}

absl::Status MeasureCreateOnDocker(const std::string& name, const Settings& settings,
                                   Report& report) {
  return WithEngine(CompareCreateOnDocker, name, 1.2, settings, report);
}

absl::Status MeasureExecOnDocker(const std::string& name, const Settings& settings,
                                 Report& report) {
  return WithEngine(CompareExecOnDocker, name, 0.1, settings, report);
}

}  // namespace sandboxd::bench
