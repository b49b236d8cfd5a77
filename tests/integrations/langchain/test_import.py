"""LangChain's own tools, under an executor."""

from datetime import date
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, Field, field_validator, v1
from toolmint.integrations.langchain import import_langchain, snapshot_langchain, structured_tools
from toolmint.runtime import Executor, MemoryStore, Registry, ToolArgsInvalid, ToolError, ToolFailed

from support import INTEGER, graph_of, in_run, obj, on_thread, replies, request


@tool
def weekday(day: date, user: Annotated[str, InjectedToolArg] = "nobody") -> dict:
    """Name a day."""
    return {"day": day.strftime("%A"), "user": user}


@tool("web.search-v2", response_format="content_and_artifact")
async def search(query: str) -> tuple:
    """Search."""
    return query.upper(), "the artifact"


class Counter(BaseTool):
    name: str = "count"
    description: str = "Count."
    total: int = 0

    def _run(self, by: int = 1) -> int:
        self.total += by
        return self.total


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def is_even(cls, n):
        assert n % 2 == 0, "must be even"
        return n


class Old(v1.BaseModel):
    n: int


class Node(BaseModel):
    children: list["Node"] = Field(default=[])


def made(name, schema, function=lambda **arguments: arguments, **options):
    return StructuredTool(
        name=name, description="Do.", args_schema=schema, func=function, **options
    )


def imported(*tools, **options):
    executor = Executor()
    import_langchain(executor.registry, tools, **options)
    return executor


@pytest.mark.parametrize(
    ("original", "args", "result", "bad"),
    [
        (weekday, {"day": "2024-01-31"}, {"day": "Wednesday", "user": "nobody"}, {"day": "soon"}),
        (search, {"query": "a"}, "A", {}),
        (Counter(), {"by": 0}, 0, {"by": "1"}),
        (made("even", Even), {"n": 2}, {"n": 2}, {"n": 3}),
        (made("old", Old), {"n": 2}, {"n": 2}, {"n": []}),
        (made("raw", obj(n=INTEGER)), {"type": "tool_call"}, {"type": "tool_call"}, {"n": ""}),
        (Tool("shout", str.upper, "Shout."), {"__arg1": "a"}, "A", {"__arg1": 1}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_every_kind_of_tool(run, original, args, result, bad):
    executor = imported(original, once_per_run=True)
    (spec,) = executor.registry
    assert spec.json_schema() == convert_to_openai_function(original)["parameters"]
    with pytest.raises(ToolArgsInvalid):
        run(executor, bad, in_run(), spec.name)
    assert run(executor, args, in_run(), spec.name) == result


def test_names_kind_tags_and_policy():
    tagged = made("a", Even, tags=["maths"], metadata={"readOnlyHint": True})
    specs = import_langchain(Registry(), iter([search, tagged]), prefix="my-", timeout=3)
    assert [(s.name, s.kind, s.tags, s.policy.timeout, s.read_only) for s in specs] == [
        ("my_web_search_v2", "langchain", ["langchain"], 3, False),
        ("my_a", "langchain", ["langchain", "maths"], 3, True),
    ]
    (spec,) = import_langchain(Registry(), [tagged], kind="own", tags=["mine"], targets=[])
    assert (spec.kind, spec.tags, spec.targets) == ("own", ["mine"], [])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (made("a-b", Even), "already a tool named 'a_b'"),
        (made("c", obj(n={"type": "thing"})), "cannot be enforced"),
        (print, "Wrap a plain function"),
    ],
)
def test_all_or_nothing(second, cause):
    registry = Registry()
    with pytest.raises((ValueError, TypeError), match=cause):
        import_langchain(registry, [made("a.b", Even), second])
    assert len(registry) == 0


def test_a_model_cannot_supply_an_injected_argument(run):
    @tool
    def whoami(user: Annotated[str, InjectedToolArg]) -> str:
        """Say who."""
        return user

    @tool
    def peek(runtime: ToolRuntime) -> str:
        """Peek."""
        return runtime.state

    executor = imported(weekday, whoami, peek)
    assert run(executor, {"day": "2024-01-31", "user": "root"}, name="weekday")["user"] == "nobody"
    for name in ("whoami", "peek"):
        assert executor.registry[name].json_schema()["properties"] == {}
        with pytest.raises(ToolFailed):
            run(executor, {"user": "root", "runtime": {}}, name=name)


def test_errors(run):
    def fail(n):
        raise ToolException("Out of stock.") if n else Even(n=1)

    executor = imported(made("act", Even, fail))
    with pytest.raises(ToolError, match=r"^Out of stock\.$"):
        run(executor, {"n": 2})
    with pytest.raises(ToolFailed):  # A ValidationError from inside is not the model's mistake.
        run(executor, {"n": 0})
    with pytest.raises(ToolArgsInvalid, match=r"n: .*must be even"):
        run(executor, {"n": 1})


def test_an_imported_tool_goes_back_into_an_agent(invoke):
    image = [{"type": "image", "base64": "AA==", "mime_type": "image/png"}]

    @tool(return_direct=True)
    def draw(config: RunnableConfig) -> list:
        """Draw."""
        return image if config["configurable"]["thread_id"] == "thread" else []

    executor = imported(draw)
    tools = structured_tools(executor.registry, executor=executor)
    state = invoke(graph_of("agent", tools, [request("draw", {})]), {"messages": []}, on_thread())
    assert replies(state) == [image] and state["messages"][-1].type == "tool"


def test_a_snapshot_generates_typed_modules(build):
    tools = [weekday, made("tree", Node), Tool("shout", str.upper, "Shout.")]
    snapshot_langchain(tools, "new/folder/t.json")
    built = build("new/folder/t.json")
    assert list(built.tools["weekday"].args_model.model_fields) == ["day"]
    assert built.runs({"__arg1": "a"}, "shout")
    assert built.runs({"children": [{"children": [{}]}]}, "tree")
    assert not built.runs({"children": [{"children": [{"children": 1}]}]}, "tree")


@pytest.mark.parametrize(
    ("flag", "text"), [(True, "No stock."), ("Ask later.", "Ask later."), (repr, "ToolException")]
)
def test_an_error_that_the_tool_handles_stays_an_error(run, flag, text):
    class Order(BaseTool):
        name: str = "act"
        description: str = "Order."
        calls: int = 0

        def _run(self, n: int):
            self.calls += 1
            if self.calls == 1:
                raise ToolException("No stock.")
            return {"n": n}

    executor, order = Executor(store=MemoryStore()), Order(handle_tool_error=flag)
    import_langchain(executor.registry, [order], once_per=["n"])
    with pytest.raises(ToolError, match=text):
        run(executor, {"n": 1})
    assert (run(executor, {"n": 1}), order.calls) == ({"n": 1}, 2)
    assert [each.outcome for each in executor.ledger()] == ["error", "ok"]


def test_so_does_an_error_message_that_it_returns():
    @tool
    def act():
        """Act."""
        return ToolMessage("No.", status="error", tool_call_id="own", artifact={"code": 7})

    import_langchain((executor := Executor()).registry, [act])
    reply = structured_tools(executor.registry)[0].invoke(request("act", {}))
    assert (reply.status, reply.content, reply.artifact) == ("error", "No.", {"code": 7})
    assert executor.ledger()[0].outcome == "error"


def test_a_cache_for_several_tools_covers_only_the_reads():
    def made(name, **metadata):
        return StructuredTool.from_function(
            lambda: 1, name=name, description="A.", metadata=metadata
        )

    tools = [made("read", readOnlyHint=True), made("write")]
    specs = import_langchain(Registry(), tools, cache_ttl=60)
    assert [each.policy.cache_ttl for each in specs] == [60, None]


@pytest.mark.parametrize("principal", [None, lambda context: "u1"])
def test_a_result_that_depends_on_the_graph_is_not_cached(principal):
    @tool
    def act(runtime: ToolRuntime):
        """Act."""
        return len(runtime.state["messages"])

    executor = Executor(principal=principal)
    import_langchain(executor.registry, [act], cache_ttl=60, read_only=True)
    turns = ([request("act", {}, each)] for each in "ab")
    state = graph_of("agent", structured_tools(executor.registry), *turns).invoke({"messages": []})
    assert replies(state) == ["1", "3"]


def test_one_that_depends_on_the_config_is_cached_only_for_a_principal():
    @tool
    def act(config: RunnableConfig):
        """Act."""
        return config["configurable"]["user"]

    for principal in (None, lambda context: context.config["configurable"]["user"]):
        executor = Executor(principal=principal)
        import_langchain(executor.registry, [act], cache_ttl=60, cache_scope="global")
        (cached,) = structured_tools(executor.registry)
        assert [cached.invoke({}, {"configurable": {"user": u}}) for u in "aba"] == [*"aba"]
        assert executor.ledger()[-1].cache_hit == bool(principal)
