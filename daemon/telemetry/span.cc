#include "daemon/telemetry/span.h"

#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace sandboxd {
namespace {

// So that one call on a huge tree cannot push all others out of the tracer's queue.
constexpr int64_t kMaxStepsPerCall = 256;

struct Tracing {
  Tracer* tracer = nullptr;
  uint64_t last_tag = 0;
  absl::flat_hash_map<TaskTag, TraceSpan*> entered;
};

Tracing& TheTracing() {
  static auto* const tracing = new Tracing;
  return *tracing;
}

std::string HexOfId(std::span<const uint8_t> id) {
  std::string text;
  for (const uint8_t byte : id) absl::StrAppend(&text, absl::Hex(byte, absl::kZeroPad2));
  return text;
}

}  // namespace

Tracer* Tracer::Get() { return TheTracing().tracer; }

Tracer::Tracer() { TheTracing().tracer = this; }

Tracer::~Tracer() { TheTracing().tracer = nullptr; }

TraceSpan::TraceSpan(SpanKind kind, std::string_view name) {
  const TraceSpan* const parent = Current();
  if (parent == nullptr || !parent->recording() || ++parent->call_->steps_ > kMaxStepsPerCall) {
    return;
  }
  call_ = parent->call_;
  call_->open_steps_.push_back(this);
  record_ = std::make_unique<SpanRecord>();
  record_->trace_id = parent->record_->trace_id;
  record_->parent_id = parent->record_->id;
  Begin(kind, name);
}

TraceSpan::TraceSpan(std::unique_ptr<SpanRecord> record, std::string_view name)
    : record_(std::move(record)) {
  if (record_) Begin(SpanKind::kServer, name);
}

TraceSpan::~TraceSpan() { Interrupt("sandboxd.cancelled"); }

void TraceSpan::Begin(SpanKind kind, std::string_view name) {
  record_->id = Tracer::Get()->NewId();
  record_->kind = kind;
  record_->name = name;
  record_->start = std::chrono::system_clock::now();
  start_ = std::chrono::steady_clock::now();
}

TraceSpan* TraceSpan::Current() {
  if (CurrentTaskTag() == TaskTag::kNone) return nullptr;
  const auto found = TheTracing().entered.find(CurrentTaskTag());
  return found == TheTracing().entered.end() ? nullptr : found->second;
}

void TraceSpan::NoteTarget(std::string_view backend, std::string_view sandbox_id) {
  if (const TraceSpan* const span = Current()) span->call_->SetTarget(backend, sandbox_id);
}

void TraceSpan::Enter() {
  if (recording()) TagTask();
}

void TraceSpan::TagTask() {
  tag_ = static_cast<TaskTag>(++TheTracing().last_tag);
  TheTracing().entered.emplace(tag_, this);
  outer_tag_ = std::exchange(CurrentTaskTag(), tag_);
}

void TraceSpan::Set(std::string_view key, std::string_view value) {
  if (record_) record_->attributes.emplace_back(key, std::string(value));
}

void TraceSpan::Set(std::string_view key, int64_t value) {
  if (record_) record_->attributes.emplace_back(key, value);
}

std::string TraceSpan::TraceParent() const {
  if (!record_) return "";
  return absl::StrCat("00-", HexOfId(record_->trace_id), "-", HexOfId(record_->id), "-01");
}

void TraceSpan::End(std::string_view error_type) { Close(error_type, /*keep=*/true); }

void TraceSpan::End(const absl::Status& status) {
  End(status.ok() || !record_ ? "" : absl::StatusCodeToString(status.code()));
}

void TraceSpan::DescribeGrpc(absl::StatusCode code) {
  if (!record_) return;
  Set("rpc.system.name", "grpc");
  Set("rpc.method", record_->name);
  Set("rpc.response.status_code", absl::StatusCodeToString(code));
}

void TraceSpan::EndGrpc(const absl::Status& status) {
  DescribeGrpc(status.code());
  End(status);
}

// NOLINTNEXTLINE(misc-no-recursion): a step has no open steps of its own.
void TraceSpan::Interrupt(std::string_view why) {
  if (record_) record_->attributes.emplace_back(why, true);
  Close("", /*keep=*/true);
}

// NOLINTNEXTLINE(misc-no-recursion)
void TraceSpan::Close(std::string_view error_type, bool keep) {
  while (!open_steps_.empty()) open_steps_.back()->Interrupt("sandboxd.outlived_call");
  if (const TaskTag tag = std::exchange(tag_, TaskTag::kNone); tag != TaskTag::kNone) {
    TheTracing().entered.erase(tag);
    // A task that is cancelled is destroyed by another, whose tag must stay.
    if (CurrentTaskTag() == tag) CurrentTaskTag() = outer_tag_;
  }
  if (!record_) return;
  std::erase(call_->open_steps_, this);
  if (steps_ > kMaxStepsPerCall) Set("sandboxd.omitted_spans", steps_ - kMaxStepsPerCall);
  record_->duration = std::chrono::steady_clock::now() - start_;
  record_->error_type = error_type;
  if (keep && Tracer::Get() != nullptr) Tracer::Get()->Take(std::move(*record_));
  record_.reset();
}

}  // namespace sandboxd
