"""OpenTelemetry spans for requests, turns, model calls and tools. They carry names and counts, never users' text."""

import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace as otel

from skillcue import __version__
from skillcue.errors import missing_extra
from skillcue.toolkit import RouteStep, Trace

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_tracer = otel.get_tracer("skillcue", __version__)


def set_up_telemetry() -> TelemetryConfig:
    """Spans go to the program's own tracer provider, else to the collector in the environment, else nowhere."""
    own_provider = not isinstance(otel.get_tracer_provider(), otel.ProxyTracerProvider)
    export = not own_provider and any(map(os.environ.get, _ENDPOINTS))
    if export and not (find_spec("opentelemetry.sdk") and find_spec("opentelemetry.exporter")):
        raise missing_extra("Sending spans to a collector", "otel")
    if export:
        os.environ.setdefault("OTEL_SERVICE_NAME", "skillcue")
    if traced := own_provider or export:
        from pydantic_ai import Agent, InstrumentationSettings

        Agent.instrument_all(InstrumentationSettings(include_content=False))
    return {"auto_configure": export, "tracing": traced, "operation_spans": False, "metrics": False, "logs": False}


@contextlib.contextmanager
def turn_span() -> Iterator[otel.Span]:
    with _tracer.start_as_current_span("skillcue.turn", record_exception=False) as span:
        yield span


def describe_turn(span: otel.Span, trace: Trace) -> None:
    if span.is_recording():
        span.set_attributes({f"skillcue.tokens.{tier}": tokens for tier, tokens in trace.tokens.items()})
        span.set_attributes({"skillcue.trace_id": trace.id, "skillcue.stop": trace.stop})
        span.set_attributes({"skillcue.used": trace.used(), "skillcue.unused": trace.unused})
        for step in trace.steps_of(RouteStep):
            span.set_attributes(
                {"skillcue.route.selected": step.route.selected, "skillcue.route.seconds": step.seconds}
            )
