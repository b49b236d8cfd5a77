"""The LangChain tools that run a script, and that find the functions for one."""

import asyncio
from contextlib import closing
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import Field
from toolmint.integrations.langchain import BaseToolkit
from toolmint.integrations.langchain._context import ambient_context
from toolmint.integrations.langchain._injection import REQUEST
from toolmint.integrations.langchain._raw import RawTool
from toolmint.integrations.langchain._tool import OPAQUE
from toolmint.runtime import CallError
from toolmint.runtime._internal import arun_spec, in_thread, run_spec

from ._finding import Finder
from ._sandbox import SUBSET, Limits
from ._script import NAME, InnerCall, Script
from ._stubs import Stubs

_FIND = "find_functions"
_MAX_LIMIT = 10**12
_DESCRIPTION = """\
Run a Python script that calls tools as functions. You read what it prints and the value of its \
last expression, up to {limits.output} characters, so keep only what you need.
Pass keyword arguments, with no await, and a name that is no identifier as **{{"a-b": 1}}. Results \
are dicts and lists; a key that is not required may be missing or None. A result of type Any may \
be text, and need json.loads. The script is type-checked first, and nothing runs if that fails. \
Types are only for annotations: write dicts, and annotate those of mixed values as dict[str, Any].
A tool's error or a denied call raises ToolError, which you may catch. A call may wait for a \
person's approval, and the script then goes on by itself.
{subset} The clock stands still. A script may make {limits.calls} calls, and compute for \
{limits.seconds:g} seconds. It keeps no variables for the next one.

"""


def script_tools(
    *toolkits: BaseToolkit[Any],
    max_seconds: float = 10,
    max_memory_bytes: int = 256_000_000,
    max_calls: int = 250,
    max_output_chars: int = 10_000,
    max_stub_chars: int = 8_000,
) -> list[BaseTool]:
    """Return the tools with which a model runs scripts over these toolkits.

    The first is `run_script`. If the stubs of all functions take more than `max_stub_chars`, a
    second, `find_functions`, gives about that much of them at a time.

    - `max_seconds` limits a script's own computing, and apart from that its sleeping. Waiting for a
      tool does not count.
    - `max_memory_bytes` limits its memory, and `max_calls` its calls of tools.
    - `max_output_chars` limits what a model reads of its value, its printing or its error.

    Raises `TypeError` for anything but a generated toolkit. Raises `ValueError` if there is no
    tool, two have the same Python name, or a limit is not above zero, or is endless.
    """
    given = max_seconds, max_memory_bytes, max_calls, max_output_chars, max_stub_chars
    if not all(0 < each <= _MAX_LIMIT for each in given):
        raise ValueError(f"Each limit must be above zero, and at most {_MAX_LIMIT:,}.")
    stubs = Stubs(toolkits)
    limits = Limits(max_seconds, int(max_memory_bytes), int(max_calls), int(max_output_chars))
    if not stubs.functions:
        raise ValueError("Pass at least one toolkit.")
    finder = Finder(stubs, max_stub_chars)
    everything = finder.everything()
    shown = (
        everything or f"First get the signatures that you need from {_FIND}.\n{finder.overview()}"
    )
    run_script = ScriptTool(
        name=NAME,
        description=_DESCRIPTION.format(limits=limits, subset=SUBSET) + shown,
        args_schema={
            "type": "object",
            "properties": {"code": {"type": "string"}},
            "required": ["code"],
        },
        handle_tool_error=True,
        stubs=stubs,
        limits=limits,
    )
    if everything:
        return [run_script]

    def find_functions(query: str) -> str:
        return finder.find(query)

    about = f"Get signatures for {NAME}. Give a few words, or the names of functions or types."
    find = StructuredTool.from_function(find_functions, name=_FIND, description=about)
    return [run_script, find]


class ScriptTool(RawTool):
    stubs: Annotated[Stubs, OPAQUE] = Field(exclude=True, repr=False)
    limits: Annotated[Limits, OPAQUE] = Field(exclude=True, repr=False)

    def _run(self, /, *args: Any, **kwargs: Any) -> str:
        with closing(self._script().steps()) as steps:
            outcome = None
            while isinstance(step := steps.send(outcome), InnerCall):
                try:
                    outcome = run_spec(*step)
                except CallError as error:
                    outcome = error
            return step

    async def _arun(self, /, *args: Any, **kwargs: Any) -> str:
        steps = self._script().steps()
        job = in_thread(steps.send, None)
        try:
            while isinstance(step := await asyncio.wrap_future(job), InnerCall):
                try:
                    outcome = await arun_spec(*step)
                except CallError as error:
                    outcome = error
                job = in_thread(steps.send, outcome)
            return str(step)
        finally:  # If this is cancelled, a step may still be under way.
            job.add_done_callback(lambda _: in_thread(steps.close))

    def _script(self) -> Script:
        sent, call_id, outer_config, _ = REQUEST.get()
        if not isinstance(code := sent.get("code") if isinstance(sent, dict) else None, str):
            raise ToolException('Nothing ran. Pass the script as text, in the argument "code".')
        call = {"id": call_id, "name": self.name, "args": sent}
        context = ambient_context(call, outer_config=outer_config)
        return Script(code, context, self.stubs, self.limits)
