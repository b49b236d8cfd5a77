"""Helpers that the tests share."""

import importlib
import itertools
import json
import subprocess
import sys
from pathlib import Path

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from toolmint.codegen import generate_package

ROOT = Path(__file__).parents[1]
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


class Built:
    """A generated package, imported and bound to a recorder."""

    def __init__(self, folder, sources, **options):
        self.generated = generate_package(sources, **options)
        self.name = f"built_{next(_numbers)}"
        self.folder = folder / self.name
        self.generated.write(self.folder)
        importlib.invalidate_caches()
        self.package = importlib.import_module(self.name)
        self.session = Recorder()
        self.toolkit = self.package.Toolkit(self.session)
        self.tools = {each.metadata["source_name"]: each for each in self.toolkit.get_tools()}
        self.codes = [problem.code for problem in self.generated.problems]

    @property
    def tool(self):
        (only,) = self.tools.values()
        return only

    @property
    def code(self):
        (name,) = self.generated.files.keys() - {"__init__.py", "py.typed"}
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
