// OpenTelemetry's formats. The only part of the daemon that sees opentelemetry-cpp.
//
// It uses that library's propagator and its OTLP messages, but not its SDK and exporter: loading
// those adds a tenth to the start of every daemon, whether it traces or not.

#ifndef DAEMON_TRACING_OTLP_H_
#define DAEMON_TRACING_OTLP_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "daemon/telemetry/span.h"

namespace sandboxd {

enum class CallersTrace : uint8_t { kNone, kNotSampled, kSampled };

// Fills in the trace and the parent from a W3C traceparent. One that is malformed counts as none.
CallersTrace ReadTraceParent(std::string_view header, SpanRecord& record);

// An ExportTraceServiceRequest in protobuf's binary form.
std::string EncodeSpans(const std::string& service_name, std::span<const SpanRecord> spans);

// How many spans an ExportTraceServiceResponse says were not accepted.
int64_t CountRejectedSpans(const std::string& response);

}  // namespace sandboxd

#endif  // DAEMON_TRACING_OTLP_H_
