#include "integration_tests/bench/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/table.h"
#include "nlohmann/json.hpp"

namespace sandboxd::bench {
namespace {

constexpr int kJsonVersion = 1;

// What the target is for.
double Figure(const Row& row) {
  const double ours = Median(row.samples);
  if (row.yardstick.empty()) return ours;
  const double theirs = Median(row.yardstick_samples);
  return row.rule == Rule::kDifferenceAtMost ? ours - theirs : ours / theirs;
}

std::string Amount(double value, const Row& row) {
  return absl::StrFormat("%.2f %s", value, row.unit);
}

// A figure or a target.
std::string Judged(double value, const Row& row) {
  if (row.yardstick.empty()) return Amount(value, row);
  if (row.rule == Rule::kDifferenceAtMost) return absl::StrFormat("%+.2f %s", value, row.unit);
  return absl::StrFormat("%.*f", value < 0.1 ? 3 : 2, value);
}

void AddSummary(const std::vector<double>& samples, const Row& row,
                std::vector<std::string>& cells) {
  cells.push_back(samples.empty() ? "" : Amount(Median(samples), row));
  cells.push_back(samples.size() < 3 ? "" : Amount(Quantile(samples, 0.99), row));
}

nlohmann::ordered_json Summary(const std::vector<double>& samples) {
  return {
      {"samples", samples.size()}, {"median", Median(samples)}, {"p99", Quantile(samples, 0.99)}};
}

nlohmann::ordered_json RowAsJson(const Row& row) {
  nlohmann::ordered_json entry = {{"name", row.name}, {"unit", row.unit}};
  entry.update(Summary(row.samples));
  if (!row.yardstick.empty()) {
    entry["yardstick"] = Summary(row.yardstick_samples);
    entry["yardstick"]["name"] = row.yardstick;
    entry[row.rule == Rule::kDifferenceAtMost ? "difference" : "ratio"] = Figure(row);
  }
  if (row.target) {
    entry["target"] = *row.target;
    entry["bound"] = row.rule == Rule::kRatioAtLeast ? "at_least" : "at_most";
    entry["pass"] = MeetsTarget(row);
  }
  return entry;
}

}  // namespace

double Quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - static_cast<double>(below));
}

double Median(const std::vector<double>& samples) { return Quantile(samples, 0.5); }

bool MeetsTarget(const Row& row) {
  if (!row.target) return true;
  return row.rule == Rule::kRatioAtLeast ? Figure(row) >= *row.target : Figure(row) <= *row.target;
}

std::string Describe(const Hardware& hardware) {
  return absl::StrFormat("%d cores of %s, %.0f GiB, Linux %s, cgroup v%d, %s", hardware.cores,
                         hardware.cpu, static_cast<double>(hardware.memory_mebibytes) / 1024,
                         hardware.kernel, hardware.cgroup_version,
                         hardware.as_root ? "as root" : "without root");
}

std::vector<std::string> Caveats(const Report& report) {
  std::vector<std::string> caveats;
  if (!report.limits_enforced) {
    caveats.emplace_back("This host cannot enforce the default limits, so they were off.");
  }
  if (report.quick) {
    caveats.emplace_back("With --quick the work is too small for these figures to count.");
  }
  return caveats;
}

std::string AsTable(const Report& report) {
  cli::Table table = {
      {"WORK", "N", "MEDIAN", "P99", "YARDSTICK", "MEDIAN", "P99", "RATIO", "TARGET", "RESULT"}};
  for (const Row& row : report.rows) {
    std::vector<std::string>& cells = table.emplace_back();
    cells = {row.name, std::to_string(row.samples.size())};
    AddSummary(row.samples, row, cells);
    cells.push_back(row.yardstick);
    AddSummary(row.yardstick_samples, row, cells);
    cells.push_back(row.yardstick.empty() ? "" : Judged(Figure(row), row));
    if (row.target) {
      cells.push_back((row.rule == Rule::kRatioAtLeast ? ">=" : "") + Judged(*row.target, row));
      cells.emplace_back(MeetsTarget(row) ? "pass" : "MISS");
    }
    cells.resize(table.front().size());
  }
  std::string text = absl::StrCat(cli::FormatTable(table), "On ", Describe(report.hardware), ".\n");
  for (const auto& [work, cause] : report.unmeasured) {
    absl::StrAppend(&text, work, " was not measured: ", cause, ".\n");
  }
  for (const std::string& caveat : Caveats(report)) absl::StrAppend(&text, caveat, "\n");
  return text;
}

std::string AsJson(const Report& report) {
  using nlohmann::ordered_json;
  const Hardware& hardware = report.hardware;
  ordered_json json = {{"version", kJsonVersion},
                       {"hardware",
                        {{"cpu", hardware.cpu},
                         {"cores", hardware.cores},
                         {"memory_mib", hardware.memory_mebibytes},
                         {"kernel", hardware.kernel},
                         {"cgroup_version", hardware.cgroup_version},
                         {"root", hardware.as_root}}},
                       {"limits_enforced", report.limits_enforced.load()},
                       {"quick", report.quick},
                       {"rows", ordered_json::array()},
                       {"unmeasured", ordered_json::array()}};
  for (const Row& row : report.rows) json["rows"].push_back(RowAsJson(row));
  for (const auto& [work, cause] : report.unmeasured) {
    json["unmeasured"].push_back({{"work", work}, {"cause", cause}});
  }
  return json.dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace sandboxd::bench
