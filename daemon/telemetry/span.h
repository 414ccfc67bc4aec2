// Timed steps of a call, for OpenTelemetry traces. They are made and ended on the event loop. A
// step finds its parent through the tag of its task, so nothing has to be handed down to it.
//
// Names and attributes leave the daemon. They must be constants, names from the config, or ids that
// the daemon has made: never a caller's text, a URL's path or an error's message.

#ifndef DAEMON_TELEMETRY_SPAN_H_
#define DAEMON_TELEMETRY_SPAN_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "base/async/task_tag.h"

namespace sandboxd {

// With OTLP's numbers.
enum class SpanKind : uint8_t { kInternal = 1, kServer = 2, kClient = 3 };

struct SpanRecord {
  using Id = std::array<uint8_t, 8>;
  using Value = std::variant<std::string, int64_t, bool>;

  std::array<uint8_t, 16> trace_id = {};
  Id id = {};
  Id parent_id = {};  // Zeros at the root of a trace.
  std::string name;
  SpanKind kind = SpanKind::kInternal;
  std::chrono::system_clock::time_point start;
  std::chrono::nanoseconds duration{0};
  std::vector<std::pair<std::string_view, Value>> attributes;
  std::string error_type;  // Empty unless it failed.
};

// Where spans go. Tracing is on while one exists, and there may be only one.
class Tracer {
 public:
  // Null if tracing is off.
  static Tracer* Get();

  Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer();

  // The start of a call's record, with its trace and its parent. Null if it is not to be traced.
  // `traceparent` is the caller's W3C header, and may be anything.
  virtual std::unique_ptr<SpanRecord> Admit(std::string_view traceparent) = 0;

  virtual SpanRecord::Id NewId() = 0;

  // Never waits.
  virtual void Take(SpanRecord finished) = 0;
};

// Unless its task works for a call that is traced, it does nothing and allocates nothing. It ends
// with that call at the latest.
class TraceSpan {
 public:
  // Says what the call for which this task works is about. `backend` is one of the config.
  static void NoteTarget(std::string_view backend, std::string_view sandbox_id = "");

  TraceSpan(SpanKind kind, std::string_view name);
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  // One that has not ended was cancelled, which is no failure.
  virtual ~TraceSpan();

  bool recording() const { return record_ != nullptr; }

  // Makes it the parent of this task's further spans, and those of the tasks that it starts. It
  // must then be a local of the task.
  void Enter();

  // `key` is a constant.
  void Set(std::string_view key, std::string_view value);
  void Set(std::string_view key, int64_t value);

  // Its W3C header, for a server that is to continue the trace. Empty unless it is recording.
  std::string TraceParent() const;

  // Only the first end counts. Of a status, only the code is kept.
  void End(std::string_view error_type = "");
  void End(const absl::Status& status);

  // For a span of a gRPC call, whose name is PACKAGE.SERVICE/METHOD.
  void DescribeGrpc(absl::StatusCode code);
  void EndGrpc(const absl::Status& status);

 protected:
  // The span of a call. `record` may be null.
  TraceSpan(std::unique_ptr<SpanRecord> record, std::string_view name);

  // As Enter, even if it is not recording.
  void TagTask();

  // Ends it and its open steps. With `keep` false, the tracer does not get it.
  void Close(std::string_view error_type, bool keep);

 private:
  // The innermost that this task has entered. Null if there is none, or it has ended.
  static TraceSpan* Current();

  // Called on the span of a call.
  virtual void SetTarget(std::string_view /*backend*/, std::string_view /*sandbox_id*/) {}

  void Begin(SpanKind kind, std::string_view name);
  void Interrupt(std::string_view why);

  std::unique_ptr<SpanRecord> record_;
  std::chrono::steady_clock::time_point start_;
  TaskTag tag_ = TaskTag::kNone;
  TaskTag outer_tag_ = TaskTag::kNone;
  TraceSpan* call_ = this;
  // Of the span of a call.
  std::vector<TraceSpan*> open_steps_;
  int64_t steps_ = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_SPAN_H_
