#include "integration_tests/bench/works.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cpp/client.h"
#include "clients/cpp/code.h"
#include "integration_tests/bench/bare_stream.h"
#include "integration_tests/bench/boundary_works.h"
#include "integration_tests/bench/contest.h"
#include "integration_tests/bench/create_works.h"
#include "integration_tests/bench/daemon.h"
#include "integration_tests/bench/docker_works.h"
#include "integration_tests/bench/host.h"
#include "integration_tests/bench/processes.h"
#include "integration_tests/bench/python_works.h"
#include "integration_tests/bench/scale_works.h"
#include "integration_tests/bench/workspace_works.h"

namespace sandboxd::bench {
namespace {

using client::Sandbox;

constexpr std::string_view kFile = "payload";

struct Sizes {
  int execs;
  int transfers;
  uint64_t transfer_bytes;
};

constexpr Sizes kFull = {2000, 5, uint64_t{1} << 30};
constexpr Sizes kQuick = {20, 1, uint64_t{16} << 20};

class Bench {
 public:
  Bench(std::string name, const Settings& settings, client::Client client, pid_t daemon,
        Report& report)
      : name_(std::move(name)),
        sizes_(settings.quick ? kQuick : kFull),
        client_(std::move(client)),
        daemon_(daemon),
        report_(report) {}

  absl::Status Exec() {
    ASSIGN_OR_RETURN(const Sandbox sandbox, NewSandbox());
    return Compare(
        {[&] { return RunTrue(sandbox); }, [] { return SpawnAndWait({std::string(kTrue)}); }},
        sizes_.execs, "spawn", 2);
  }

  absl::Status Cell() {
    ASSIGN_OR_RETURN(const Sandbox sandbox, NewSandbox());
    const client::Interpreter interpreter(client_, sandbox.id());
    const auto run = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const v1::RunCellResponse response, interpreter.Run(""));
      if (response.cell().outcome() == v1::CELL_OUTCOME_SUCCEEDED) return absl::OkStatus();
      return absl::InternalError("an empty cell did not succeed");
    };
    RETURN_IF_ERROR(Compare({run, [&] { return RunTrue(sandbox); }}, sizes_.execs, "exec", 2));
    report_.rows.back().rule = Rule::kDifferenceAtMost;
    return absl::OkStatus();
  }

  absl::Status ExecOutput() {
    ASSIGN_OR_RETURN(const Sandbox sandbox, NewSandbox());
    const auto print = [&]() -> absl::Status {
      uint64_t received = 0;
      ASSIGN_OR_RETURN(client::Execution execution, sandbox.Start(Zeros("")));
      ASSIGN_OR_RETURN(const v1::Exec exec, execution.Follow([&](const v1::Output& output) {
        received += output.data().size();
        return absl::OkStatus();
      }));
      RETURN_IF_ERROR(CheckSuccess(exec));
      return CheckCount(received, sizes_.transfer_bytes);
    };
    return CompareTransfer({print}, &BareStream::Receive);
  }

  absl::Status FileWrite() {
    ASSIGN_OR_RETURN(const Sandbox sandbox, NewSandbox());
    const client::Files files = sandbox.files();
    const std::string chunk(kChunkBytes, '\0');
    const auto write = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::unique_ptr<client::Upload> upload, files.StartWrite(kFile));
      for (uint64_t sent = 0; sent < sizes_.transfer_bytes; sent += kChunkBytes) {
        RETURN_IF_ERROR(upload->Write(chunk));
      }
      return upload->Finish();
    };
    const auto check_and_remove = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const v1::FileInfo written, files.Stat(kFile));
      RETURN_IF_ERROR(CheckCount(written.size(), sizes_.transfer_bytes));
      return files.Remove(kFile);
    };
    return CompareTransfer({.ours = write, .tidy = check_and_remove}, &BareStream::Send);
  }

  absl::Status FileRead() {
    ASSIGN_OR_RETURN(const Sandbox sandbox, NewSandbox());
    ASSIGN_OR_RETURN(const auto made, sandbox.Run(Zeros(absl::StrCat("conv=fsync of=", kFile))));
    RETURN_IF_ERROR(CheckSuccess(made.exec()));
    const auto read = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const auto download, sandbox.files().StartRead(kFile));
      for (uint64_t received = 0;;) {
        ASSIGN_OR_RETURN(const std::string_view piece, download->Next());
        if (piece.empty()) return CheckCount(received, sizes_.transfer_bytes);
        received += piece.size();
      }
    };
    return CompareTransfer({read}, &BareStream::Receive);
  }

 private:
  absl::StatusOr<Sandbox> NewSandbox() { return WarmSandbox(client_, {}, report_); }

  v1::Command Zeros(std::string_view operands) const {
    return client::Shell(absl::StrCat("exec dd if=/dev/zero bs=", kChunkBytes,
                                      " count=", sizes_.transfer_bytes / kChunkBytes,
                                      " 2>/dev/null ", operands));
  }

  absl::Status Compare(const Contest& contest, int rounds, std::string yardstick, double target) {
    Row row = {.name = name_, .unit = "ms", .yardstick = std::move(yardstick), .target = target};
    RETURN_IF_ERROR(Interleave(contest, rounds, row));
    report_.rows.push_back(std::move(row));
    return absl::OkStatus();
  }

  absl::Status CompareTransfer(Contest contest, absl::Status (BareStream::*direction)(uint64_t)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<BareStream> bare, BareStream::Start());
    contest.yardstick = [&] { return std::invoke(direction, *bare, sizes_.transfer_bytes); };
    ASSIGN_OR_RETURN(const double before, ReadMebibytes(daemon_, "status", "VmRSS"));
    RETURN_IF_ERROR(Compare(contest, sizes_.transfers, "grpc", 1.4));
    ASSIGN_OR_RETURN(const double peak, ReadMebibytes(daemon_, "status", "VmHWM"));
    report_.rows.push_back({name_ + "-growth", "MiB", {peak - before}, "", {}, 64});
    return absl::OkStatus();
  }

  const std::string name_;
  const Sizes sizes_;
  const client::Client client_;
  const pid_t daemon_;
  Report& report_;
};

template <absl::Status (Bench::*Method)()>
absl::Status WithNoConfig(const std::string& name, const Settings& settings, Report& report) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(settings.daemon));
  Bench bench(name, settings, daemon.client(), daemon.pid(), report);
  RETURN_IF_ERROR(std::invoke(Method, bench));
  return daemon.Stop();
}

struct Work {
  std::string_view name;
  absl::Status (*measure)(const std::string& name, const Settings& settings, Report& report);
};

constexpr auto kWorks = std::to_array<Work>({
    {"create", MeasureCreate},
    {"create-beside-docker", MeasureCreateBesideDocker},
    {"pool", MeasureCreateFromPool},
    {"exec", WithNoConfig<&Bench::Exec>},
    {"exec-python", MeasureExecFromPython},
    {"exec-python-async", MeasureExecFromPython},
    {"cell", WithNoConfig<&Bench::Cell>},
    {"create-image", MeasureCreateFromImage},
    {"fork", MeasureFork},
    {"snapshot", MeasureSnapshot},
    {"exec-output", WithNoConfig<&Bench::ExecOutput>},
    {"file-write", WithNoConfig<&Bench::FileWrite>},
    {"file-read", WithNoConfig<&Bench::FileRead>},
    {"download-http", MeasurePlainDownload},
    {"download-https", MeasureTunnelledDownload},
    {"download-secret", MeasureInterceptedDownload},
    {"request-secret", MeasureRequestWithSecret},
    {"exec-policy", MeasureExecUnderPolicy},
    {"docker-create", MeasureCreateOnDocker},
    {"docker-exec", MeasureExecOnDocker},
    {"churn", MeasureChurn},
    {"crowd", MeasureCrowd},
    {"fake", MeasureLookups},
});

}  // namespace

std::vector<std::string> WorkNames() {
  std::vector<std::string> names(kWorks.size());
  std::ranges::transform(kWorks, names.begin(), &Work::name);
  return names;
}

absl::Status Measure(const std::string& name, const Settings& settings, Report& report) {
  const auto* work = std::ranges::find(kWorks, name, &Work::name);
  if (work == kWorks.end()) return absl::InvalidArgumentError("there is no such work");
  return work->measure(name, settings, report);
}

}  // namespace sandboxd::bench
