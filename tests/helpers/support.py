"""Helpers that the tests share."""

import asyncio
import importlib
import itertools
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from toolmint.codegen import generate_package
from toolmint.runtime import CallContext, MemoryStore, Policy, Schema, ToolDefinition, ToolSpec

ROOT = Path(__file__).parents[2]
HELPERS = ROOT / "tests" / "helpers"
DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}

_numbers = itertools.count()


def obj(required=(), **properties):
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def tool(name="act", schema=None, **more):
    return {"name": name, "description": "Act.", "inputSchema": schema or obj(), **more}


def spec(handler=None, name="act", schema=None, **policy):
    """A tool whose `n`, if given, is an integer."""
    definition = ToolDefinition(name=name, input_schema=Schema(schema or obj(n=INTEGER)))
    return ToolSpec(definition, handler or Spy(), policy=Policy(**policy))


def in_run(run_id="run", call_id="", **more):
    return CallContext(run_id=run_id, call_id=call_id, **more)


def request(name, args, call_id="call_1"):
    return {"type": "tool_call", "id": call_id, "name": name, "args": args}


def shown(langchain_tool):
    return convert_to_openai_tool(langchain_tool)["function"]["parameters"]


def exact(value):
    """Text that is equal only for the very same JSON: 1, 1.0 and true all differ."""
    return json.dumps(value, sort_keys=True)


def run_module(module, *arguments, cwd, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)


class Recorder:
    """A session that remembers what reached it."""

    def __init__(self, result="ok"):
        self.calls = []
        self.result = result

    def execute(self, name, arguments, context):
        self.calls.append((name, arguments))
        return self.result


class Spy:
    """A handler that plays its outcomes in turn, and then echoes the arguments."""

    def __init__(self, *outcomes, seconds=0):
        self.outcomes, self.seconds = list(outcomes), seconds
        self.calls, self.contexts = [], []

    def __call__(self, arguments, context):
        self.calls.append(arguments)
        self.contexts.append(context)
        time.sleep(self.seconds)
        outcome = self.outcomes.pop(0) if self.outcomes else dict(arguments)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


class FlakyStore(MemoryStore):
    is_down = False

    def update(self, *given):
        if self.is_down:
            raise ConnectionError
        return super().update(*given)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    """Use it at once, or another test could be given it too."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def in_parallel(executor, calls):
    """Make the calls at once, half from threads and half from the tasks of two event loops."""

    def from_thread(name, args, context):
        try:
            return executor.run_sync(name, args, context=context)
        except Exception as error:
            return error

    async def from_tasks(share):
        runs = (executor.run(name, args, context=context) for name, args, context in share)
        return await asyncio.gather(*runs, return_exceptions=True)

    with ThreadPoolExecutor(len(calls)) as pool:
        loops = [pool.submit(asyncio.run, from_tasks(calls[start::4])) for start in (1, 3)]
        threads = [pool.submit(from_thread, *call) for call in calls[::2]]
        return [each.result() for each in threads] + loops[0].result() + loops[1].result()


class Built:
    """A generated package, imported and bound to a recorder."""

    def __init__(self, folder, sources, values=None, secrets=None, **options):
        self.generated = generate_package(sources, **options)
        self.name = f"built_{next(_numbers)}"
        self.folder = folder / self.name
        self.generated.write(self.folder)
        importlib.invalidate_caches()
        self.package = importlib.import_module(self.name)
        self.session = Recorder()
        given = {"bound": values, "credentials": secrets}
        self.toolkit = self.package.Toolkit(self.session, **{k: v for k, v in given.items() if v})
        self.tools = {each.metadata["source_name"]: each for each in self.toolkit.get_tools()}
        self.codes = [problem.code for problem in self.generated.problems]

    @property
    def tool(self):
        (only,) = self.tools.values()
        return only

    @property
    def code(self):
        (name,) = self.generated.files.keys() - {"__init__.py", "models.py", "py.typed"}
        return self.generated.files[name]

    def module(self, name="act"):
        return importlib.import_module(f"{self.name}.{name}")

    def reply(self, args, name=None):
        target = self.tools[name] if name else self.tool
        return target.invoke(request(target.name, args))

    def runs(self, args, name=None):
        """Whether the call ran; if it did, it must have arrived exactly as sent."""
        self.session.calls.clear()
        ran = self.reply(args, name).status == "success"
        assert [exact(got) for _, got in self.session.calls] == ([exact(args)] if ran else [])
        return ran


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        for each in tools:
            convert_to_openai_tool(each)
        return self


def scripted(*turns):
    """A chat model that makes each turn's tool calls, and then says that it is done."""
    messages = [AIMessage("", tool_calls=list(calls)) for calls in turns]
    return ScriptedModel(messages=iter([*messages, AIMessage("Done.")]), disable_streaming=True)


def graph_of(kind, tools, *turns, checkpointer=None):
    """An agent, with one task for each call; or a graph with one `ToolNode` for all of a turn."""

    def calls_for(messages):
        turn = sum(message.type == "ai" for message in messages)
        return turns[turn] if turn < len(turns) else []

    class Model(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            reply = AIMessage("", tool_calls=calls_for(messages))
            return ChatResult(generations=[ChatGeneration(message=reply)])

    model = Model(messages=iter(()), disable_streaming=True)
    if kind == "agent":
        return create_agent(model, tools, checkpointer=checkpointer)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(checkpointer)


def on_thread(thread_id="thread"):
    return {"configurable": {"thread_id": thread_id}}


def replies(state):
    return [message.content for message in state["messages"] if message.type == "tool"]
