#include "integration_tests/bench/boundary_works.h"

#include <array>
#include <cstdint>
#include <fstream>
#include <memory>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cpp/client.h"
#include "integration_tests/bench/bare_stream.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/folder.h"
#include "integration_tests/bench/host.h"
#include "integration_tests/bench/processes.h"
#include "integration_tests/bench/web_server.h"
#include "integration_tests/harness/test_ca.h"

namespace sandboxd::bench {
namespace {

constexpr std::string_view kHost = "bench.test";
constexpr std::string_view kSecret = "made-up-4be07c19d2a85f36e0b7941cd8a2f563";

enum class Way : uint8_t { kPlain, kTunnel, kIntercepted };

// In each round, one curl makes `requests` for `bytes` each, over one connection.
struct Traffic {
  Way way;
  int rounds;
  int requests;
  uint64_t bytes;
};

std::vector<std::string> Curl(const Traffic& traffic) {
  return {"/usr/bin/curl",
          "--disable",
          "--silent",
          "--show-error",
          "--fail",
          "--output",
          "/dev/null",
          "--write-out",
          "%{time_total} %{size_download} %{num_connects}\n",
          absl::StrCat(traffic.way == Way::kPlain ? "http://" : "https://", kHost, "/",
                       traffic.bytes, "#[1-", traffic.requests, "]")};
}

// Takes curl's own times. Of several requests, the one that made the connection does not count.
absl::Status ReadTimes(const Traffic& traffic, const std::string& printed,
                       std::vector<double>& milliseconds) {
  std::istringstream lines(printed);
  for (int request = 0; request < traffic.requests; ++request) {
    double seconds = 0;
    uint64_t bytes = 0;
    int connections = 0;
    if (!(lines >> seconds >> bytes >> connections) || connections != (request == 0 ? 1 : 0)) {
      return absl::InternalError("curl did not make all its requests over one connection");
    }
    RETURN_IF_ERROR(CheckCount(bytes, traffic.bytes));
    if (request > 0 || traffic.requests == 1) milliseconds.push_back(seconds * 1000);
  }
  return absl::OkStatus();
}

// Adds `row`, and one for the daemon's memory if the traffic is one large download.
absl::Status CompareWithDirect(const Traffic& traffic, Row row, const Settings& settings,
                               Report& report) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Folder> folder, Folder::Make());
  const test::TestCa ca(folder->path());
  WebServerOptions options;
  if (traffic.way != Way::kPlain) {
    const test::TestCertificate identity = ca.IssueServer({std::string(kHost)});
    options = {.certificate_file = identity.certificate_file, .key_file = identity.key_file};
  }
  if (traffic.way == Way::kIntercepted) options.authorization = absl::StrCat("Bearer ", kSecret);
  ASSIGN_OR_RETURN(const std::unique_ptr<WebServer> server, WebServer::Start(options));
  const std::string endpoint = absl::StrCat("127.0.0.1:", server->port());

  ASSIGN_OR_RETURN(const std::string secret, folder->Write("secret", kSecret));
  const std::string config = absl::StrCat(
      "[egress]\nallow_private = ['", kHost, "']\nextra_roots = ['", ca.certificate_file().native(),
      "']\n[egress.hosts]\n'", kHost, traffic.way == Way::kPlain ? ":80" : ":443", "' = '",
      endpoint, "'\n[secrets.bench]\nfile = '", secret, "'\nhosts = ['", kHost, "']\n");
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon, config));
  v1::CreateSandboxRequest request;
  request.mutable_network()->add_rules()->add_hosts(kHost);
  if (traffic.way == Way::kIntercepted) request.add_secrets("bench");
  ASSIGN_OR_RETURN(const client::Sandbox sandbox, WarmSandbox(daemon.client(), request, report));

  // Both print to a file, so that no reader is woken between two requests.
  const auto into_file = [](const std::string& file, std::vector<std::string> argv) {
    argv.insert(argv.begin(), {"/bin/sh", "-c", R"(exec "$@" >"$0")", file});
    return argv;
  };
  const Sampler proxied = [&](std::vector<double>& milliseconds) -> absl::Status {
    ASSIGN_OR_RETURN(const auto run, sandbox.Run(client::Argv(into_file("times", Curl(traffic)))));
    if (!CheckSuccess(run.exec()).ok()) return absl::InternalError(run.stderr());
    ASSIGN_OR_RETURN(const auto times, sandbox.Run(client::Argv({"cat", "times"})));
    return ReadTimes(traffic, times.stdout(), milliseconds);
  };
  std::vector<std::string> on_host = Curl(traffic);
  on_host.insert(on_host.end(),
                 {"--noproxy", "*", "--connect-to", "::" + endpoint, "--cacert",
                  ca.certificate_file(), "--header", "Authorization: " + options.authorization});
  const Sampler direct = [&](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(SpawnAndWait(into_file(folder->path() / "times", on_host)));
    std::ostringstream times;
    times << std::ifstream(folder->path() / "times").rdbuf();
    return ReadTimes(traffic, times.str(), milliseconds);
  };

  ASSIGN_OR_RETURN(const double before, ReadMebibytes(daemon.pid(), "status", "VmRSS"));
  RETURN_IF_ERROR(Interleave(proxied, direct, traffic.rounds, row));
  ASSIGN_OR_RETURN(const double peak, ReadMebibytes(daemon.pid(), "status", "VmHWM"));
  report.rows.push_back(row);
  if (traffic.requests == 1) {
    report.rows.push_back({row.name + "-growth", "MiB", {peak - before}, "", {}, 64});
  }
  return daemon.Stop();
}

absl::Status MeasureDownload(Way way, const std::string& name, const Settings& settings,
                             Report& report) {
  const Traffic traffic = {.way = way,
                           .rounds = settings.quick ? 1 : 5,
                           .requests = 1,
                           .bytes = settings.quick ? uint64_t{16} << 20 : uint64_t{1} << 30};
  return CompareWithDirect(
      traffic, {.name = name, .unit = "ms", .yardstick = "direct", .target = 3}, settings, report);
}

// None matches the command that is measured, so each is tried.
constexpr std::array kWatchedCommands = {"git push*",
                                         "git * --force*",
                                         "*rm -rf /*",
                                         "*curl *| sh*",
                                         "*wget *| sh*",
                                         "sudo *",
                                         "*npm publish*",
                                         "*twine upload*",
                                         "*docker push*",
                                         "*kubectl delete*",
                                         "*terraform apply*",
                                         "*aws s3 rm*",
                                         "ssh *",
                                         "scp *",
                                         "*chmod 777*",
                                         "*mkfs*",
                                         "*DROP TABLE*",
                                         "*gh release*",
                                         "*cargo publish*",
                                         "*crontab*"};

std::string OperatorsRules() {
  std::string config =
      "[[policy.egress]]\neffect = 'deny'\nhosts = ['*.internal.test']\n"
      "[[policy.write]]\neffect = 'deny'\npaths = ['*/.git/hooks/*']\n"
      "[[policy.exec]]\neffect = 'ask'\nusers = ['root']\n";
  for (const char* pattern : kWatchedCommands) {
    absl::StrAppend(&config, "[[policy.exec]]\neffect = 'ask'\ncommands = ['", pattern, "']\n");
  }
  return config;
}

v1::CreateSandboxRequest WithOwnRules() {
  v1::CreateSandboxRequest request;
  v1::ActionPolicy& policy = *request.mutable_policy();
  policy.set_exec_default(v1::RULE_EFFECT_DENY);
  for (const char* pattern : {"git *", "python3 *", "pip *", "npm *", "make*", "/bin/*"}) {
    policy.add_exec_rules()->add_commands(pattern);
  }
  return request;
}

}  // namespace

absl::Status MeasurePlainDownload(const std::string& name, const Settings& settings,
                                  Report& report) {
  return MeasureDownload(Way::kPlain, name, settings, report);
}

absl::Status MeasureTunnelledDownload(const std::string& name, const Settings& settings,
                                      Report& report) {
  return MeasureDownload(Way::kTunnel, name, settings, report);
}

absl::Status MeasureInterceptedDownload(const std::string& name, const Settings& settings,
                                        Report& report) {
  return MeasureDownload(Way::kIntercepted, name, settings, report);
}

absl::Status MeasureRequestWithSecret(const std::string& name, const Settings& settings,
                                      Report& report) {
  const Traffic traffic = {.way = Way::kIntercepted,
                           .rounds = settings.quick ? 2 : 20,
                           .requests = settings.quick ? 11 : 251,
                           .bytes = 1024};
  return CompareWithDirect(traffic,
                           {.name = name,
                            .unit = "ms",
                            .yardstick = "direct",
                            .target = 1,
                            .rule = Rule::kDifferenceAtMost},
                           settings, report);
}

absl::Status MeasureExecUnderPolicy(const std::string& name, const Settings& settings,
                                    Report& report) {
  ASSIGN_OR_RETURN(Daemon guarded, Daemon::Start(settings.daemon, OperatorsRules()));
  ASSIGN_OR_RETURN(Daemon bare, Daemon::Start(settings.daemon, "audit.enabled = false"));
  ASSIGN_OR_RETURN(const auto ours, WarmSandbox(guarded.client(), WithOwnRules(), report));
  ASSIGN_OR_RETURN(const auto yardstick, WarmSandbox(bare.client(), {}, report));
  Row row = {.name = name, .unit = "ms", .yardstick = "unguarded", .target = 1.1};
  RETURN_IF_ERROR(Interleave({[&] { return RunTrue(ours); }, [&] { return RunTrue(yardstick); }},
                             settings.quick ? 20 : 4000, row));
  report.rows.push_back(std::move(row));
  RETURN_IF_ERROR(bare.Stop());
  return guarded.Stop();
}

}  // namespace sandboxd::bench
