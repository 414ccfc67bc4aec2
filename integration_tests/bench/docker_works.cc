#include "integration_tests/bench/docker_works.h"

#include <array>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "backends/docker/engine.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"

namespace sandboxd::bench {
namespace {

// A daemon, and the engine's API as anyone would use it.
struct DockerRivals {
  static absl::StatusOr<DockerRivals> Start(const Settings& settings) {
    const char* const variable = std::getenv("SANDBOXD_TEST_DOCKER");
    if (variable == nullptr) return absl::FailedPreconditionError("no engine was started for it");
    const std::string folder = variable;
    ASSIGN_OR_RETURN(auto client, http::Client::For({.unix_socket = folder + "/docker.sock"}));
    ASSIGN_OR_RETURN(Daemon daemon, StartDaemon(settings, folder + "/sandboxd.toml"));
    return DockerRivals{std::move(daemon), docker::Engine(std::move(client))};
  }

  absl::Status CreateSandbox() {
    v1::CreateSandboxRequest request;
    request.set_backend("docker");
    ASSIGN_OR_RETURN(sandbox, daemon.client.Create(request));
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

}  // namespace

absl::Status MeasureCreateOnDocker(const std::string& name, const Settings& settings,
                                   Report& report) {
  ASSIGN_OR_RETURN(DockerRivals rivals, DockerRivals::Start(settings));
  const Sampler ours = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time([&] { return rivals.CreateSandbox(); }, milliseconds));
    RETURN_IF_ERROR(RunTrue(*rivals.sandbox));
    return rivals.sandbox->Delete().status();
  };
  const Sampler theirs = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time([&] { return RunLoopUntilDone(rivals.CreateContainer()); }, milliseconds));
    return rivals.RemoveContainer();
  };
  Row row = {.name = name, .unit = "ms", .yardstick = "Docker", .target = 1.2};
  RETURN_IF_ERROR(Interleave(ours, theirs, settings.quick ? 5 : 50, row));
  report.rows.push_back(std::move(row));
  return rivals.daemon.process->Stop();
}

absl::Status MeasureExecOnDocker(const std::string& name, const Settings& settings,
                                 Report& report) {
  ASSIGN_OR_RETURN(DockerRivals rivals, DockerRivals::Start(settings));
  RETURN_IF_ERROR(rivals.CreateSandbox());
  RETURN_IF_ERROR(RunLoopUntilDone(rivals.CreateContainer()));
  const Contest contest = {[&] { return RunTrue(*rivals.sandbox); },
                           [&] { return RunLoopUntilDone(rivals.ExecInContainer()); }};
  Row row = {.name = name, .unit = "ms", .yardstick = "Docker", .target = 0.1};
  RETURN_IF_ERROR(Interleave(contest, settings.quick ? 20 : 200, row));
  report.rows.push_back(std::move(row));
  RETURN_IF_ERROR(rivals.RemoveContainer());
  return rivals.daemon.process->Stop();
}

}  // namespace sandboxd::bench
