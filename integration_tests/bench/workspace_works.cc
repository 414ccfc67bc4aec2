#include "integration_tests/bench/workspace_works.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/storage.h"
#include "integration_tests/bench/daemon.h"

namespace sandboxd::bench {
namespace {

// Three quarters in one file, and the rest in files of 16 KiB.
std::string FillScript(int mebibytes) {
  return absl::StrCat("head -c ", mebibytes * 3 / 4, "M /dev/urandom >large; mkdir small; head -c ",
                      mebibytes / 4, "M /dev/urandom | split -a 4 -b 16K - small/; ");
}

// Makes `saved.tar` of the working directory, with /bin/true and its libraries.
constexpr const char* kSaveScript = R"sh(
    tar -chf /tmp/layer.tar . /bin/true $(ldd /bin/true | grep -o '/lib[^ ]*'); cd /tmp
    printf '{"os":"linux","architecture":"amd64","rootfs":{"diff_ids":["sha256:%s"]}}' \
        $(sha256sum <layer.tar | cut -c1-64) >config.json
    echo '[{"Config":"config.json","Layers":["layer.tar"]}]' >manifest.json
    tar -cf saved.tar manifest.json config.json layer.tar)sh";

absl::Status RunScript(const client::Sandbox& sandbox, const std::string& script) {
  ASSIGN_OR_RETURN(const v1::RunResponse run, sandbox.Run(client::Shell("set -e; " + script)));
  return CheckSuccess(run.exec());
}

absl::StatusOr<client::Sandbox> FilledSandbox(const Daemon& daemon, const std::string& script,
                                              Report& report) {
  ASSIGN_OR_RETURN(client::Sandbox sandbox, WarmSandbox(daemon.client(), {}, report));
  RETURN_IF_ERROR(RunScript(sandbox, script));
  return sandbox;
}

absl::StatusOr<v1::Snapshot> SnapshotOf(const Daemon& daemon, const client::Sandbox& sandbox) {
  v1::CreateSnapshotRequest request;
  request.set_sandbox_id(sandbox.id());
  return client::Storage(daemon.client()).CreateSnapshot(request);
}

// Adds how long `timed` takes, and then calls `tidy`.
Sampler Timed(Step timed, Step tidy) {
  return [timed = std::move(timed), tidy = std::move(tidy)](std::vector<double>& milliseconds) {
    RETURN_IF_ERROR(Time(timed, milliseconds));
    return tidy();
  };
}

absl::Status CompareCreates(const Daemon& daemon, const v1::CreateSandboxRequest& request,
                            const std::string& name, const Settings& settings, Report& report) {
  sync();
  Row row = {.name = name, .unit = "ms", .yardstick = "create", .target = 1.5};
  RETURN_IF_ERROR(Interleave(Creating(daemon.client(), request, report),
                             Creating(daemon.client(), {}, report), settings.quick ? 5 : 300, row));
  report.rows.push_back(std::move(row));
  return absl::OkStatus();
}

}  // namespace

absl::Status MeasureCreateFromImage(const std::string& name, const Settings& settings,
                                    Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  ASSIGN_OR_RETURN(
      const client::Sandbox builder,
      FilledSandbox(daemon, FillScript(settings.quick ? 4 : 100) + kSaveScript, report));
  ASSIGN_OR_RETURN(const std::string archive, builder.files().Read("/tmp/saved.tar"));
  RETURN_IF_ERROR(builder.Delete());
  v1::CreateSandboxRequest request;
  request.set_image("bench");
  RETURN_IF_ERROR(
      client::Storage(daemon.client())
          .ImportImage([&](const auto& write) { return write(archive); }, request.image()));
  RETURN_IF_ERROR(CompareCreates(daemon, request, name, settings, report));
  return daemon.Stop();
}

absl::Status MeasureFork(const std::string& name, const Settings& settings, Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  ASSIGN_OR_RETURN(const client::Sandbox parent,
                   FilledSandbox(daemon, FillScript(settings.quick ? 4 : 1024), report));
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, SnapshotOf(daemon, parent));
  RETURN_IF_ERROR(parent.Delete());
  v1::CreateSandboxRequest request;
  request.set_snapshot(snapshot.id());
  RETURN_IF_ERROR(CompareCreates(daemon, request, name, settings, report));

  Row disk = {.name = name + "-disk", .unit = "MiB", .target = 1};
  for (int i = 0; i < (settings.quick ? 5 : 100); ++i) {
    ASSIGN_OR_RETURN(const client::Sandbox fork, WarmSandbox(daemon.client(), request, report));
    ASSIGN_OR_RETURN(const v1::Usage usage, fork.GetUsage());
    disk.samples.push_back(static_cast<double>(usage.disk_bytes()) / (1 << 20));
  }
  report.rows.push_back(std::move(disk));
  return daemon.Stop();
}

absl::Status MeasureSnapshot(const std::string& name, const Settings& settings, Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  // So that the limit on memory does not slow the yardstick.
  v1::CreateSandboxRequest roomy;
  roomy.mutable_resources()->set_memory_bytes(uint64_t{64} << 30U);
  ASSIGN_OR_RETURN(const client::Sandbox sandbox, WarmSandbox(daemon.client(), roomy, report));
  RETURN_IF_ERROR(RunScript(sandbox, FillScript(settings.quick ? 4 : 1024) + "sync"));
  std::string id;
  const auto take = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const v1::Snapshot snapshot, SnapshotOf(daemon, sandbox));
    id = snapshot.id();
    return absl::OkStatus();
  };
  // The daemon removes the files in the background.
  const auto forget = [&] {
    RETURN_IF_ERROR(client::Storage(daemon.client()).DeleteSnapshot(id));
    absl::SleepFor(absl::Milliseconds(settings.quick ? 100 : 2000));
    return RunScript(sandbox, "sync");
  };
  Row row = {.name = name, .unit = "ms", .yardstick = "cp", .target = 1.2};
  RETURN_IF_ERROR(Interleave(Timed(take, forget),
                             Timed([&] { return RunScript(sandbox, "cp -a . /tmp/copy; sync"); },
                                   [&] { return RunScript(sandbox, "rm -r /tmp/copy; sync"); }),
                             settings.quick ? 1 : 5, row));
  report.rows.push_back(std::move(row));
  return daemon.Stop();
}

}  // namespace sandboxd::bench
