"""Lets the daemon continue the trace of a program that uses OpenTelemetry."""

from __future__ import annotations

import sys


def traceparent() -> str | None:
    """The current span as a W3C header, if there is one.

    It imports nothing: a program that has not loaded OpenTelemetry has no span. It also leaves the
    global propagator alone, whose baggage is none of the daemon's business.
    """
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current_span is None:
        return None
    span = current_span().get_span_context()
    if not span.is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
