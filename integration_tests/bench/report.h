// What the benchmark found, and whether that meets the targets.

#ifndef INTEGRATION_TESTS_BENCH_REPORT_H_
#define INTEGRATION_TESTS_BENCH_REPORT_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sandboxd::bench {

// How a row's median is held against its yardstick's.
enum class Rule : uint8_t { kRatioAtMost, kRatioAtLeast, kDifferenceAtMost };

struct Row {
  std::string name;
  std::string unit;             // "ms", "MiB", "/s" or "%".
  std::vector<double> samples;  // Not empty.
  std::string yardstick;        // If empty, the target is the most for the median.
  std::vector<double> yardstick_samples;
  std::optional<double> target;
  Rule rule = Rule::kRatioAtMost;
};

// Interpolates between the two nearest samples.
double Quantile(std::vector<double> samples, double fraction);
double Median(const std::vector<double>& samples);

bool MeetsTarget(const Row& row);

struct Hardware {
  std::string cpu;
  unsigned cores = 0;
  int64_t memory_mebibytes = 0;
  std::string kernel;
  int cgroup_version = 0;
  bool as_root = false;
};

std::string Describe(const Hardware& hardware);

struct Report {
  struct Unmeasured {
    std::string work;
    std::string cause;
  };

  std::vector<Row> rows;
  std::vector<Unmeasured> unmeasured;
  Hardware hardware;
  std::atomic<bool> limits_enforced = true;
  bool quick = false;
};

// Sentences that say why the figures may not count.
std::vector<std::string> Caveats(const Report& report);

std::string AsTable(const Report& report);
std::string AsJson(const Report& report);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_REPORT_H_
