"""Spans, as OpenTelemetry's own SDK exports them."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from toolmint.integrations.langchain import structured_tools
from toolmint.integrations.otel import tracing_hook
from toolmint.runtime import (
    ApprovalPending,
    CallError,
    DeferredApproval,
    Executor,
    Registry,
    ToolError,
)

from support import Spy, graph_of, in_run, on_thread, request, spec


class Traced:
    def __init__(self, *specs, payloads=False, **options):
        self.provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        hook = tracing_hook(tracer_provider=self.provider, record_payloads=payloads)
        self.executor = Executor(Registry(specs), hooks=[hook], **options)
        self.spans = exporter.get_finished_spans

    def values(self, name):
        return [span.attributes.get(name) for span in self.spans()]


def test_a_call_is_one_span(run):
    traced = Traced(spec(Spy(OSError()), retries=1, backoff=0.001, idempotent=True))
    run(traced.executor, {"n": 1}, in_run(call_id="call_1", thread_id="chat", principal="u-1"))
    (span,) = traced.spans()
    assert (span.name, span.kind) == ("execute_tool act", trace.SpanKind.INTERNAL)
    assert span.status.is_unset and not span.events
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "act",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.conversation.id": "chat",
        "toolmint.outcome": "ok",
        "toolmint.attempts": 2,
        "toolmint.cache_hit": False,
        "toolmint.replayed": False,
        "toolmint.principal": "u-1",
    }


def test_replays_and_cache_hits(run):
    traced = Traced(spec(cache_ttl=60))
    for call_id in "aab":
        run(traced.executor, {}, in_run(call_id=call_id))
    assert traced.values("toolmint.replayed") == [False, True, False]
    assert traced.values("toolmint.cache_hit") == [False, False, True]


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("is_async", [False, True])
def test_what_a_handler_does_is_below_its_span(run, is_async, timeout):
    def outer(arguments, context):
        traced.provider.get_tracer("http").start_span("GET").end()
        return traced.executor.run_sync("inner", {})

    async def aouter(arguments, context):
        traced.provider.get_tracer("http").start_span("GET").end()
        return await traced.executor.run("inner", {})

    traced = Traced(spec(aouter if is_async else outer, timeout=timeout), spec(name="inner"))
    with traced.provider.get_tracer("app").start_as_current_span("request") as root:
        run(traced.executor)
        assert trace.get_current_span() is root
    http, inner, own, root = traced.spans()
    assert [each.parent for each in (http, inner, own)] == [own.context, own.context, root.context]


@pytest.mark.parametrize("payloads", [False, True])
@pytest.mark.parametrize(
    ("name", "args", "raised", "kind"),
    [
        ("act", {}, ToolError("private"), "ToolError"),
        ("act", {}, OSError("private"), "ToolFailed"),
        ("act", {"n": "private"}, None, "ToolArgsInvalid"),
        ("other", {}, None, "ToolNotFound"),
    ],
)
def test_an_error_is_described_only_on_request(run, payloads, name, args, raised, kind):
    traced = Traced(spec(Spy(raised)), spec(name="private"), payloads=payloads)
    with pytest.raises(CallError):
        run(traced.executor, args, name=name)
    (span,) = traced.spans()
    assert span.attributes["error.type"] == kind and not span.status.is_ok
    assert ("private" in span.to_json()) == bool(span.events) == payloads


def test_payloads_on_request(run):
    traced = Traced(spec(Spy({"tags": {"a"}})), payloads=True)
    run(traced.executor, {"n": 1})
    assert json.loads(*traced.values("gen_ai.tool.call.arguments")) == {"n": 1}
    assert json.loads(*traced.values("gen_ai.tool.call.result")) == {"tags": ["a"]}


def test_a_pause_is_no_error(invoke):
    asking = spec(lambda arguments, context: interrupt("Well?"))
    traced = Traced(asking, spec(name="gated", confirm=True), approval=DeferredApproval())
    tools = structured_tools(traced.executor.registry)
    graph = graph_of("agent", tools, [request("act", {})], checkpointer=InMemorySaver())
    invoke(graph, {"messages": []}, on_thread())
    with pytest.raises(ApprovalPending):
        invoke(tools[1], request("gated", {}), on_thread())
    assert traced.values("toolmint.outcome") == ["interrupted", "pending"]
    assert traced.values("error.type") == [None, None]
    assert all(span.status.is_unset for span in traced.spans())


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_a_failing_tracer_changes_nothing(run, method, caplog):
    traced = Traced(spec(Spy("done", ToolError("No."))))
    broken = type("Broken", (SpanProcessor,), {method: lambda *args, **kwargs: 1 / 0})
    traced.provider.add_span_processor(broken())
    assert run(traced.executor) == "done"
    with pytest.raises(ToolError, match="No"):
        run(traced.executor)
    assert trace.get_current_span() is trace.INVALID_SPAN and "ZeroDivisionError" in caplog.text


def test_with_no_provider_calls_just_run(run):
    assert run(Executor(Registry([spec()]), hooks=[tracing_hook()]), {"n": 1}) == {"n": 1}
