#include "daemon/monitor/monitor.h"

#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/telemetry/metrics.h"

namespace sandboxd {
namespace {

constexpr Metric kBuildInfo = {"sandboxd_build_info", "Always 1.", {"version"}};
constexpr Metric kDaemonState = {"sandboxd_state", "1 for the state that it is in.", {"state"}};
constexpr Metric kStartTime = {"process_start_time_seconds", "When it started, in Unix time."};
constexpr Metric kQueuedSpans = {"sandboxd_trace_queued_spans", "Spans that wait to be exported."};
constexpr Metric kLoopDelay = {"sandboxd_event_loop_delay_seconds",
                               "How late the event loop woke a timer. Every call waits as long."};

Task<> MeasureLoopDelay() {
  constexpr std::chrono::milliseconds kPeriod{250};
  while (true) {
    const auto due = std::chrono::steady_clock::now() + kPeriod;
    co_await Sleep(kPeriod);
    AddToHistogram(kLoopDelay, {}, std::chrono::steady_clock::now() - due);
  }
}

}  // namespace

Monitor::Monitor(std::filesystem::path state_directory)
    : state_directory_(std::move(state_directory)),
      server_(std::bind_front(&Monitor::Page, this)) {}

absl::Status Monitor::Start(const TelemetrySettings& settings) {
  if (settings.metrics_listen) {
    StartMetrics();
    RETURN_IF_ERROR(server_.Listen(*settings.metrics_listen));
    tasks_.Spawn(MeasureLoopDelay());
  }
  if (!settings.tracing.endpoint.empty()) {
    ASSIGN_OR_RETURN(exporter_, SpanExporter::Open(settings.tracing));
  }
  return absl::OkStatus();
}

void Monitor::BeginServing(const ServingParts& parts) {
  parts_.emplace(parts);
  has_served_ = true;
}

void Monitor::EndServing() { parts_.reset(); }

Task<> Monitor::Flush() {
  if (exporter_) co_await exporter_->Flush();
}

std::string_view Monitor::State() const {
  if (!parts_) return has_served_ ? "stopping" : "starting";
  return parts_->sandboxes.draining() ? "draining" : "serving";
}

MonitorPage Monitor::Page(std::string_view path) const {
  if (path == "/metrics") return {200, Metrics(), "text/plain; version=0.0.4; charset=utf-8"};
  const std::string state = absl::StrCat(State(), "\n");
  if (path == "/healthz") return {200, state};
  if (path == "/readyz") return {State() == "serving" ? 200 : 503, state};
  return {404, "this port serves /metrics, /healthz and /readyz\n"};
}

std::string Monitor::Metrics() const {
  Scrape scrape;
  scrape.Add(kBuildInfo, {kVersion}, 1);
  for (const char* const state : {"starting", "serving", "draining", "stopping"}) {
    scrape.Add(kDaemonState, {state}, state == State() ? 1 : 0);
  }
  scrape.Add(kStartTime, {}, std::chrono::duration<double>(start_time_.time_since_epoch()).count());
  if (exporter_) scrape.Add(kQueuedSpans, {}, static_cast<double>(exporter_->queued()));
  ReadHost(state_directory_, scrape);
  if (parts_) ReadServingParts(*parts_, scrape);
  return scrape.Text();
}

}  // namespace sandboxd
