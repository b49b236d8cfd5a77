"""`execute_tool` spans, by OpenTelemetry's conventions for generative AI."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from opentelemetry import context, trace
from toolmint._json import json_text
from toolmint._text import well_formed
from toolmint.runtime import ApprovalPending, Hook
from toolmint.runtime._internal import Invocation, Responded, as_json_or_text, is_control_flow

logger = logging.getLogger("toolmint")


def tracing_hook(
    *, tracer_provider: trace.TracerProvider | None = None, record_payloads: bool = False
) -> Hook:
    """Return a hook for `Executor(hooks=[...])` that makes an `execute_tool` span for each call.

    `tracer_provider` defaults to OpenTelemetry's global one. `record_payloads` adds the arguments
    to the span, and the result or the exception with its traceback.
    """
    tracer = trace.get_tracer("toolmint", tracer_provider=tracer_provider)
    return Hook(_around=partial(_traced, tracer, record_payloads))


@contextmanager
def _traced(tracer: trace.Tracer, record_payloads: bool, call: Invocation) -> Iterator[None]:
    span, error, ending = None, None, ExitStack()
    with _never_failing():
        name = well_formed(f"execute_tool {call.spec.name}")
        span = tracer.start_span(name, attributes=_known(_at_start(call)))
        ending.callback(span.end)
        ending.callback(context.detach, context.attach(trace.set_span_in_context(span)))
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        with _never_failing(), ending:
            if span is not None and span.is_recording():
                _describe(span, call, error, record_payloads)


def _at_start(call: Invocation) -> dict[str, Any]:
    is_found = call.spec.kind != "missing"  # An unknown tool's description is its error message.
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.spec.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": (is_found and call.spec.definition.description) or None,
        "gen_ai.tool.call.id": call.context.call_id,
        "gen_ai.conversation.id": call.context.thread_id,
    }


def _describe(
    span: trace.Span, call: Invocation, error: BaseException | None, record_payloads: bool
) -> None:
    attributes = {
        "toolmint.outcome": call.entry and call.entry.outcome,
        "toolmint.attempts": call.attempts,
        "toolmint.cache_hit": call.cache_hit,
        "toolmint.replayed": call.replayed,
        "toolmint.principal": call.context.principal,
    }
    span.set_attributes(_known(attributes))
    if record_payloads and call.args is not None:
        span.set_attribute("gen_ai.tool.call.arguments", json_text(call.args))
    if record_payloads and error is None:
        span.set_attribute("gen_ai.tool.call.result", json_text(as_json_or_text(call.result)))
    if isinstance(error, Exception) and not _is_expected(error):
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(trace.Status(trace.StatusCode.ERROR))
        if record_payloads:
            span.record_exception(error)


def _is_expected(error: Exception) -> bool:
    return isinstance(error, ApprovalPending | Responded) or is_control_flow(error)


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its traceback would show the call's own error too.
        logger.error("The tracer failed with %s.", type(error).__name__)
