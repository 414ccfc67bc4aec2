#include "daemon/telemetry/metrics.h"

#include <utility>

#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/histogram.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace sandboxd {
namespace {

template <typename Series>
using Families = std::map<const Metric*, prometheus::Family<Series>>;

struct Measured {
  bool on = false;
  Families<prometheus::Counter> counters;
  Families<prometheus::Histogram> histograms;
};

Measured& AllMeasured() {
  static auto* const measured = new Measured;
  return *measured;
}

template <typename Series>
prometheus::Family<Series>& FamilyOf(const Metric& metric, Families<Series>& families) {
  if (const auto found = families.find(&metric); found != families.end()) return found->second;
  return families
      .try_emplace(&metric, std::string(metric.name), std::string(metric.help),
                   prometheus::Labels())
      .first->second;
}

// To Prometheus, an empty label is the same as none.
prometheus::Labels NameLabels(const Metric& metric, const auto& values) {
  prometheus::Labels labels;
  size_t position = 0;
  for (const std::string_view value : values) {
    const std::string_view name = metric.labels.at(position++);
    if (!value.empty()) labels.emplace(name, value);
  }
  return labels;
}

void CollectInto(std::vector<prometheus::MetricFamily>& all, const auto& families) {
  for (const auto& [metric, family] : families) {
    for (prometheus::MetricFamily& collected : family.Collect())
      all.push_back(std::move(collected));
  }
}

}  // namespace

void StartMetrics() { AllMeasured().on = true; }

bool MetricsAreOn() { return AllMeasured().on; }

void AddToCounter(const Metric& metric, LabelValues values, double amount) {
  if (!MetricsAreOn()) return;
  FamilyOf(metric, AllMeasured().counters).Add(NameLabels(metric, values)).Increment(amount);
}

void AddToHistogram(const Metric& metric, LabelValues values, std::chrono::nanoseconds duration) {
  if (!MetricsAreOn()) return;
  // From a local command to a provider's slowest create.
  prometheus::Histogram::BucketBoundaries seconds = {
      0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300};
  FamilyOf(metric, AllMeasured().histograms)
      .Add(NameLabels(metric, values), std::move(seconds))
      .Observe(std::chrono::duration<double>(duration).count());
}

void Scrape::Add(const Metric& metric, LabelValues values, double reading) {
  readings_[&metric][std::vector<std::string>(values.begin(), values.end())] += reading;
}

std::string Scrape::Text() const {
  std::vector<prometheus::MetricFamily> all;
  CollectInto(all, AllMeasured().counters);
  CollectInto(all, AllMeasured().histograms);
  for (const auto& [metric, series] : readings_) {
    prometheus::MetricFamily& family = all.emplace_back();
    family.name = metric->name;
    family.help = metric->help;
    family.type = metric->name.ends_with("_total") ? prometheus::MetricType::Counter
                                                   : prometheus::MetricType::Gauge;
    for (const auto& [values, reading] : series) {
      prometheus::ClientMetric& sample = family.metric.emplace_back();
      for (const auto& [name, value] : NameLabels(*metric, values)) {
        sample.label.push_back({name, value});
      }
      sample.counter.value = sample.gauge.value = reading;
    }
  }
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace sandboxd
