#include "daemon/tracing/span_exporter.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <iterator>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backends/http/client.h"
#include "backends/http/route.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/secrets/header_file.h"
#include "daemon/telemetry/log.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/tracing/otlp.h"

namespace sandboxd {
namespace {

constexpr Metric kSpansMetric = {
    "sandboxd_trace_spans_total", "Spans that have left the queue, or found it full.", {"outcome"}};

constexpr size_t kSpansPerBatch = 256;
constexpr std::chrono::milliseconds kGatherTime{500};
constexpr std::chrono::seconds kExportTimeout{10};
constexpr std::chrono::seconds kFirstExportRetry{1};
constexpr std::chrono::seconds kSlowestExportRetry{30};
constexpr std::chrono::milliseconds kFlushTime{250};

// The server, and a request that lacks only its body.
struct Receiver {
  http::Endpoint endpoint;
  http::Request request;
};

absl::Status BadSetting(std::string_view key, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("tracing.", key, ": ", why));
}

absl::StatusOr<Receiver> ReceiverOf(const TracingSettings& settings) {
  const size_t path = settings.endpoint.find('/', std::string_view("https://").size());
  Receiver receiver = {.endpoint = {.url = settings.endpoint.substr(0, path)},
                       .request = {.method = "POST",
                                   .target = settings.endpoint.substr(path),
                                   .headers = {{"Content-Type", "application/x-protobuf"}},
                                   .timeout = kExportTimeout,
                                   .max_reply_bytes = size_t{1} << 20U}};
  if (!settings.ca_file.empty()) {
    const auto roots = ReadPemFile(settings.ca_file, "the file", "CERTIFICATE");
    if (!roots.ok()) return BadSetting("ca_file", roots.status().message());
    receiver.endpoint.roots = *roots;
  }
  if (!settings.headers_file.empty()) {
    const auto headers = ReadHeaderFile(settings.headers_file);
    if (!headers.ok()) return BadSetting("headers_file", headers.status().message());
    for (const auto& [name, value] : *headers) {
      receiver.request.secret_headers.emplace_back(name, value);
    }
  }
  absl::Status usable = http::Route::To(receiver.endpoint).status();
  usable.Update(http::CheckedHeaders(receiver.request).status());
  if (!usable.ok()) return BadSetting("endpoint", usable.message());
  return receiver;
}

// As OTLP's specification has it.
bool IsWorthRetrying(int status) { return status == 429 || (status >= 502 && status <= 504); }

class HttpSpanExporter final : public SpanExporter {
 public:
  HttpSpanExporter(TracingSettings settings, http::Client client, http::Request request)
      : settings_(std::move(settings)), client_(std::move(client)), request_(std::move(request)) {
    for (const char* const outcome : {"exported", "dropped", "rejected"}) {
      AddToCounter(kSpansMetric, {outcome}, 0);
    }
    sender_.Spawn(SendForEver());
  }

  std::unique_ptr<SpanRecord> Admit(std::string_view traceparent) override {
    SpanRecord record;
    const CallersTrace callers = ReadTraceParent(traceparent, record);
    if (callers == CallersTrace::kNotSampled) return nullptr;
    if (callers == CallersTrace::kNone) {
      if (!absl::Bernoulli(random_, settings_.sample_ratio)) return nullptr;
      Randomize(record.trace_id);
    }
    return std::make_unique<SpanRecord>(std::move(record));
  }

  SpanRecord::Id NewId() override {
    SpanRecord::Id id;
    Randomize(id);
    return id;
  }

  void Take(SpanRecord finished) override {
    if (queued() >= settings_.queue) {
      AddToCounter(kSpansMetric, {"dropped"});
      return;
    }
    queue_.push_back(std::move(finished));
    if (queue_.size() == 1 || IsDue()) changed_.NotifyAll();
  }

  size_t queued() const override { return queue_.size() + batch_size_; }

  Task<> Flush() override {
    flushing_ = true;
    changed_.NotifyAll();
    const auto now = std::chrono::steady_clock::now();
    // A receiver that is already overdue gets no more time.
    const auto left = (batch_size_ > 0 ? batch_time_ : now) + kFlushTime - now;
    if (left.count() > 0) co_await WithTimeout(left, UntilEmptyOrFailing());
  }

 private:
  void Randomize(std::span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = absl::Uniform<uint8_t>(random_);
  }

  bool IsDue() const {
    return flushing_ || queue_.size() >= std::min<size_t>(kSpansPerBatch, settings_.queue / 2);
  }

  Task<> UntilDue() {
    while (!IsDue()) co_await changed_.Wait();
  }

  Task<> UntilEmptyOrFailing() {
    while (queued() > 0 && !failing_) co_await changed_.Wait();
  }

  Task<> SendForEver() {
    while (true) {
      while (queue_.empty()) co_await changed_.Wait();
      co_await WithTimeout(kGatherTime, UntilDue());
      const std::string body = TakeBatch();
      for (auto pause = kFirstExportRetry; !co_await Post(body);
           pause = std::min(2 * pause, kSlowestExportRetry)) {
        co_await Sleep(pause);
      }
      batch_size_ = 0;
      changed_.NotifyAll();
    }
  }

  std::string TakeBatch() {
    batch_size_ = std::min(queue_.size(), kSpansPerBatch);
    batch_time_ = std::chrono::steady_clock::now();
    const auto end = queue_.begin() + static_cast<std::ptrdiff_t>(batch_size_);
    const std::vector<SpanRecord> batch(std::move_iterator(queue_.begin()),
                                        std::move_iterator(end));
    queue_.erase(queue_.begin(), end);
    return EncodeSpans(settings_.service_name, batch);
  }

  // False if the batch is to be sent again.
  Task<bool> Post(const std::string& body) {
    http::Request request = request_;
    request.body = body;
    const absl::StatusOr<http::Response> response = co_await client_.Send(std::move(request));
    if (!response.ok()) {
      NoteFailure(response.status().message());
      co_return false;
    }
    const auto sent = static_cast<int64_t>(batch_size_);
    int64_t rejected = sent;
    if (response->succeeded()) {
      rejected = std::clamp<int64_t>(CountRejectedSpans(response->body), 0, sent);
      if (std::exchange(failing_, false)) Log(LogLevel::kInfo, "spans are exported again");
    } else {
      // Not its body, which may repeat a header.
      NoteFailure(absl::StrCat(client_.address(), " answered with status ", response->status));
      if (IsWorthRetrying(response->status)) co_return false;
    }
    AddToCounter(kSpansMetric, {"rejected"}, static_cast<double>(rejected));
    AddToCounter(kSpansMetric, {"exported"}, static_cast<double>(sent - rejected));
    co_return true;
  }

  void NoteFailure(std::string_view error) {
    if (std::exchange(failing_, true)) return;
    Log(LogLevel::kWarning, "spans cannot be exported", {{"error", error}});
    changed_.NotifyAll();
  }

  const TracingSettings settings_;
  const http::Client client_;
  const http::Request request_;
  absl::BitGen random_;
  std::deque<SpanRecord> queue_;
  size_t batch_size_ = 0;  // Of the batch that is on its way.
  std::chrono::steady_clock::time_point batch_time_;
  bool failing_ = false;
  bool flushing_ = false;
  Condition changed_;
  TaskGroup sender_;
};

}  // namespace

absl::Status SpanExporter::Check(const TracingSettings& settings) {
  return settings.endpoint.empty() ? absl::OkStatus() : ReceiverOf(settings).status();
}

absl::StatusOr<std::unique_ptr<SpanExporter>> SpanExporter::Open(const TracingSettings& settings) {
  ASSIGN_OR_RETURN(Receiver receiver, ReceiverOf(settings));
  ASSIGN_OR_RETURN(http::Client client, http::Client::For(std::move(receiver.endpoint)));
  return std::make_unique<HttpSpanExporter>(settings, std::move(client),
                                            std::move(receiver.request));
}

}  // namespace sandboxd
