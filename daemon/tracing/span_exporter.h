#ifndef DAEMON_TRACING_SPAN_EXPORTER_H_
#define DAEMON_TRACING_SPAN_EXPORTER_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/telemetry/span.h"
#include "daemon/telemetry/telemetry_settings.h"

namespace sandboxd {

// Posts spans to an OTLP/HTTP receiver in batches, from a task of its own. Nothing else waits for
// the receiver: while that is away the spans queue, and when the queue is full they are dropped.
class SpanExporter : public Tracer {
 public:
  // Reads the files that `settings` name, and dials nothing. Call it on the event loop.
  static absl::StatusOr<std::unique_ptr<SpanExporter>> Open(const TracingSettings& settings);

  // Fails if Open would.
  static absl::Status Check(const TracingSettings& settings);

  virtual size_t queued() const = 0;

  // Sends what is left, unless the receiver is failing. Takes a quarter of a second at most.
  virtual Task<> Flush() = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_TRACING_SPAN_EXPORTER_H_
