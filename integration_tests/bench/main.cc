#include <getopt.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/globals.h"
#include "absl/strings/str_join.h"
#include "base/heap.h"
#include "base/status_macros.h"
#include "integration_tests/bench/bare_stream.h"
#include "integration_tests/bench/chart.h"
#include "integration_tests/bench/host.h"
#include "integration_tests/bench/report.h"
#include "integration_tests/bench/steps.h"
#include "integration_tests/bench/works.h"

namespace sandboxd::bench {
namespace {

constexpr int kMissed = 1;
constexpr int kFailed = 125;

constexpr std::array<option, 12> kOptions = {{
    {"only", required_argument, nullptr, 'o'},
    {"json", no_argument, nullptr, 'j'},
    {"chart", required_argument, nullptr, 'c'},
    {"quick", no_argument, nullptr, 'q'},
    {"help", no_argument, nullptr, 'h'},
    {"daemon", required_argument, nullptr, 'd'},
    {"bwrap", required_argument, nullptr, 'b'},
    {"python", required_argument, nullptr, 'p'},
    {"python-runs", required_argument, nullptr, 'r'},
    {"dev", required_argument, nullptr, 'v'},
    {"serve", required_argument, nullptr, 's'},
    {},
}};

int Usage(std::ostream& out, int code) {
  out << "Usage: tools/dev bench [--built FOLDER] [--only NAME]... [--json] [--chart FILE] "
         "[--quick]\n"
      << "NAME is one of " << absl::StrJoin(WorkNames(), ", ") << ".\n";
  return code;
}

absl::Status WriteChart(const Report& report, const std::string& file) {
  ASSIGN_OR_RETURN(const std::string chart, AsChart(report));
  if (std::ofstream(file) << chart << std::flush) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "write " + file);
}

int MeasureAll(const std::vector<std::string>& names, const Settings& settings, bool json,
               const std::string& chart_file) {
  CatchInterrupts();
  Report report = {.hardware = ReadHardware(), .quick = settings.quick};
  bool failed = false;
  for (const std::string& name : names) {
    std::cerr << "bench: measuring " << name << '\n';
    absl::Status status = CheckInterrupt();
    if (status.ok()) status = Measure(name, settings, report);
    if (status.ok()) continue;
    std::cerr << "bench: could not measure " << name << ": " << status.message() << '\n';
    report.unmeasured.push_back({name, std::string(status.message())});
    failed = true;
    if (!CheckInterrupt().ok()) break;
  }
  std::cout << (json ? AsJson(report) : AsTable(report));
  const absl::Status drawn = chart_file.empty() ? absl::OkStatus() : WriteChart(report, chart_file);
  if (!drawn.ok()) std::cerr << "bench: could not draw the chart: " << drawn.message() << '\n';
  if (failed || !drawn.ok()) return kFailed;
  return std::ranges::all_of(report.rows, MeetsTarget) ? 0 : kMissed;
}

int Main(int argc, char** argv) {
  const std::vector<std::string> all = WorkNames();
  std::vector<std::string> chosen;
  Settings settings;
  bool json = false;
  std::string chart_file;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kOptions.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'o':
        if (std::ranges::count(all, std::string(optarg)) == 0) return Usage(std::cerr, kFailed);
        chosen.emplace_back(optarg);
        break;
      case 'j':
        json = true;
        break;
      case 'c':
        chart_file = optarg;
        break;
      case 'v':
        settings.dev = optarg;
        break;
      case 'q':
        settings.quick = true;
        break;
      case 'd':
        settings.daemon = optarg;
        break;
      case 'b':
        settings.bwrap = optarg;
        break;
      case 'p':
        settings.python = optarg;
        break;
      case 'r':
        settings.python_runs = optarg;
        break;
      case 's':
        std::cerr << ServeBareStream(optarg) << '\n';
        return kFailed;
      case 'h':
        return Usage(std::cout, 0);
      default:
        return Usage(std::cerr, kFailed);
    }
  }
  if (optind != argc) return Usage(std::cerr, kFailed);
  settings.skip_without_docker = chosen.empty();
  return MeasureAll(chosen.empty() ? all : chosen, settings, json, chart_file);
}

}  // namespace
}  // namespace sandboxd::bench

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes to sockets with write().
  sandboxd::KeepStreamBuffersInHeap();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  return sandboxd::bench::Main(argc, argv);
}
