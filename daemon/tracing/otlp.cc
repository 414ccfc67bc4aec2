#include "daemon/tracing/otlp.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <variant>

// The generated headers leave it to the library's CMake files to define this.
#define OPENTELEMETRY_PROTO_API

#include "base/version.h"
#include "opentelemetry/proto/collector/trace/v1/trace_service.pb.h"
#include "opentelemetry/trace/propagation/http_trace_context.h"

namespace sandboxd {
namespace {

namespace otlp = opentelemetry::proto;
using Attributes = google::protobuf::RepeatedPtrField<otlp::common::v1::KeyValue>;
using OtelText = opentelemetry::nostd::string_view;

// Has no tracestate, which is a caller's text.
class TraceParentCarrier final : public opentelemetry::context::propagation::TextMapCarrier {
 public:
  explicit TraceParentCarrier(std::string_view header) : header_(header.data(), header.size()) {}

  OtelText Get(OtelText key) const noexcept override {
    return key == opentelemetry::trace::propagation::kTraceParent ? header_ : "";
  }
  void Set(OtelText /*key*/, OtelText /*value*/) noexcept override {}

 private:
  OtelText header_;
};

void AddAttribute(Attributes& attributes, std::string_view key, const SpanRecord::Value& value) {
  otlp::common::v1::KeyValue& added = *attributes.Add();
  added.set_key(key);
  if (const auto* const text = std::get_if<std::string>(&value)) {
    added.mutable_value()->set_string_value(*text);
  } else if (const auto* const number = std::get_if<int64_t>(&value)) {
    added.mutable_value()->set_int_value(*number);
  } else {
    added.mutable_value()->set_bool_value(std::get<bool>(value));
  }
}

void WriteSpan(const SpanRecord& record, otlp::trace::v1::Span& span) {
  span.set_trace_id(record.trace_id.data(), record.trace_id.size());
  span.set_span_id(record.id.data(), record.id.size());
  if (record.parent_id != SpanRecord::Id()) {
    span.set_parent_span_id(record.parent_id.data(), record.parent_id.size());
  }
  span.set_flags(opentelemetry::trace::TraceFlags::kIsSampled);
  span.set_name(record.name);
  span.set_kind(static_cast<otlp::trace::v1::Span::SpanKind>(record.kind));
  const std::chrono::nanoseconds start = record.start.time_since_epoch();
  span.set_start_time_unix_nano(start.count());
  span.set_end_time_unix_nano((start + record.duration).count());
  for (const auto& [key, value] : record.attributes) {
    AddAttribute(*span.mutable_attributes(), key, value);
  }
  if (record.error_type.empty()) return;
  AddAttribute(*span.mutable_attributes(), "error.type", record.error_type);
  span.mutable_status()->set_code(otlp::trace::v1::Status::STATUS_CODE_ERROR);
}

std::string OwnHostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

}  // namespace

CallersTrace ReadTraceParent(std::string_view header, SpanRecord& record) {
  if (header.empty()) return CallersTrace::kNone;
  opentelemetry::context::Context empty;
  const opentelemetry::trace::SpanContext parent =
      opentelemetry::trace::GetSpan(opentelemetry::trace::propagation::HttpTraceContext().Extract(
                                        TraceParentCarrier(header), empty))
          ->GetContext();
  if (!parent.IsValid()) return CallersTrace::kNone;
  parent.trace_id().CopyBytesTo(record.trace_id);
  parent.span_id().CopyBytesTo(record.parent_id);
  return parent.IsSampled() ? CallersTrace::kSampled : CallersTrace::kNotSampled;
}

std::string EncodeSpans(const std::string& service_name, std::span<const SpanRecord> spans) {
  google::protobuf::Arena arena;
  auto& request =
      *google::protobuf::Arena::Create<otlp::collector::trace::v1::ExportTraceServiceRequest>(
          &arena);
  otlp::trace::v1::ResourceSpans& of_daemon = *request.add_resource_spans();
  Attributes& resource = *of_daemon.mutable_resource()->mutable_attributes();
  AddAttribute(resource, "service.name", service_name);
  AddAttribute(resource, "service.version", std::string(kVersion));
  AddAttribute(resource, "host.name", OwnHostName());
  otlp::trace::v1::ScopeSpans& scope = *of_daemon.add_scope_spans();
  scope.mutable_scope()->set_name("sandboxd");
  for (const SpanRecord& record : spans) WriteSpan(record, *scope.add_spans());
  return request.SerializeAsString();
}

int64_t CountRejectedSpans(const std::string& response) {
  otlp::collector::trace::v1::ExportTraceServiceResponse parsed;
  return parsed.ParseFromString(response) ? parsed.partial_success().rejected_spans() : 0;
}

}  // namespace sandboxd
