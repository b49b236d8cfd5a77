"""An OpenTelemetry span for each call. It needs the `otel` extra."""

try:
    from ._spans import tracing_hook
except ImportError as error:
    raise ImportError(
        "This needs OpenTelemetry. Add the otel extra to toolmint or toolmint-runtime."
    ) from error

__all__ = ["tracing_hook"]
