// The daemon's Prometheus metrics. Calls are made on the event loop, and do nothing until
// StartMetrics. prometheus-cpp does the work, out of sight.

#ifndef DAEMON_TELEMETRY_METRICS_H_
#define DAEMON_TELEMETRY_METRICS_H_

#include <array>
#include <chrono>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sandboxd {

// Its address identifies it. docs/observability.md lists them all.
struct Metric {
  std::string_view name;  // That of a counter ends with "_total".
  std::string_view help;
  std::array<std::string_view, 4> labels;
};

// One for each of a metric's labels. A series lasts for ever, so each must be a constant or a name
// from the config, and never a caller's text.
using LabelValues = std::initializer_list<std::string_view>;

void StartMetrics();
bool MetricsAreOn();

// Adding zero makes the series exist, so that Prometheus sees its first rise.
void AddToCounter(const Metric& metric, LabelValues values = {}, double amount = 1);

void AddToHistogram(const Metric& metric, LabelValues values, std::chrono::nanoseconds duration);

// One answer to Prometheus: the counters and histograms, and what is read off for the occasion.
class Scrape {
 public:
  // Readings with the same labels add up.
  void Add(const Metric& metric, LabelValues values, double reading);

  // In Prometheus's text format, version 0.0.4.
  std::string Text() const;

 private:
  std::map<const Metric*, std::map<std::vector<std::string>, double>> readings_;
};

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_METRICS_H_
