"""One run of a script. To resume it is to run it again, while the executors replay its calls."""

import re
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

from pydantic_monty import ExternalResult
from toolmint._json import compact_json, digest
from toolmint._text import well_formed
from toolmint.integrations.langchain._replies import is_shown
from toolmint.integrations.langchain._shortening import shortened
from toolmint.runtime import (
    CallContext,
    CallError,
    Executor,
    RichResult,
    Schema,
    ToolDefinition,
    ToolResultInvalid,
    ToolSpec,
    WrongCaller,
)
from toolmint.runtime._internal import (
    Extras,
    Refusal,
    as_json_or_text,
    as_typed,
    backend_token,
    filled_in,
    has_chosen_store,
    misconfigured,
    model_text,
    scope_of,
    telling_model,
)

from ._history import History
from ._sandbox import Limits, Request, Sandbox, ScriptError
from ._stubs import Stubs

NAME = "run_script"
_CATCHES = re.compile(r"(?m)^[ \t]*(except|finally)\b")
_SPEC = ToolSpec(ToolDefinition(name=NAME, input_schema=Schema({})), lambda *_: None)


class InnerCall(NamedTuple):
    """The arguments of `run_spec`."""

    executor: Executor
    spec: ToolSpec
    arguments: Any
    context: CallContext
    extras: Extras


class Script:
    def __init__(self, code: str, context: CallContext, stubs: Stubs, limits: Limits) -> None:
        self._code, self._stubs, self._limits = code, stubs, limits
        self._sandbox = Sandbox(well_formed(code), limits)
        self._context = filled_in(context, NAME, {"code": code})
        self._scope = scope = _as_handler(self._context, code, stubs)
        self._key = digest(scope.id, scope.task and scope.owner)
        self._place, self._writes_met, self._notes = 0, 0, list[str]()
        is_saved = scope.task is not None and scope.task.is_saved
        self._history = History(self._key, self._context, is_saved=is_saved)

    def steps(self) -> Generator[InnerCall | str, Any, None]:
        """Send each call its result or its `CallError`. The last step is the reply."""
        stubs, sandbox = self._stubs, self._sandbox
        try:
            now = self._history.begin({each.executor for each in stubs.samples})
            named = {it for it in re.findall(r"\w+", self._code) if it in stubs.functions}
            writes = {name for name in named if not stubs.functions[name].spec.read_only}
            sandbox.check(stubs.for_checker(sorted(named)))
            if writes:
                sandbox.check_generators(named - writes)
                self._require_stores(named - writes)
            with closing(sandbox.run(stubs.functions, now, self._key)) as requests:
                answer: Any = None
                while request := _next_of(requests, answer):
                    answer = yield from self._answer(request)
        except ScriptError as error:
            printed = f"\nIt had printed:\n{sandbox.printed}" if sandbox.printed else ""
            told = shortened(f"The script failed. {error}{printed}", self._limits.output)
            notes = "".join(f"\n{note}" for note in self._notes)
            raise ScriptError(well_formed(told + self._report() + notes)) from None
        yield well_formed(self._reply())

    def _require_stores(self, reads: set[str]) -> None:
        """The executor of a write refuses this by itself, but knows nothing of another's reads."""
        if self._scope.task is None or not self._scope.task.outlasts_process:
            return
        for name in sorted(reads):
            if not has_chosen_store(self._stubs.functions[name].executor):
                raise misconfigured(
                    "The script did not run: this graph's checkpoints outlast the process, but the "
                    f"executor of {name} would forget what it has read. Give that toolkit "
                    "Executor(store=SqlStore(...)), or store=MemoryStore() to accept that."
                )

    def _answer(self, request: Request) -> Generator[InnerCall, Any, ExternalResult]:
        function, extras = self._stubs.functions[request.name], Extras()
        spec, executor = function.spec, function.executor
        self._place += 1
        self._scope.effects.clear()
        outcome = yield InnerCall(executor, spec, request.arguments, self._context, extras)
        if isinstance(outcome, WrongCaller):
            raise outcome
        self._notes += [f"Of call {self._place}, {request.name}: {note}" for note in extras.notes]
        value = outcome if isinstance(outcome, CallError) else _value_of(spec, outcome)
        if has_written := self._scope.has_inner_write:
            self._writes_met += 1
            self._history.add_write(executor, self._place, request, value)
        if not isinstance(outcome, CallError):
            return {"return_value": value}
        if isinstance(outcome, Refusal) and not has_written:
            return {"exception": OSError(well_formed(model_text(outcome)))}
        if is_shown(spec, outcome):
            raise ScriptError(f"It was stopped at {request.name}: {model_text(outcome)}")
        raise self._as_own(outcome)

    def _as_own(self, error: CallError) -> CallError:
        """It is the script's call that must be made again, and middleware may show a model this."""
        report = self._report() if self._history.writes else ""
        text = str(error).replace(error.call_id or self._context.call_id, self._context.call_id)
        error.args, error.call_id, told = (text + report,), self._context.call_id, model_text(error)
        return telling_model(error, told + report)

    def _report(self) -> str:
        """Only a call shows that whoever has resumed the script is the asker."""
        return self._history.report(self._limits.output, may_tell_all=self._place > 0)

    def _reply(self) -> str:
        printed, value, limit = self._sandbox.printed, self._sandbox.value, self._limits.output
        if value is None:
            told = shortened(printed or "(It ran, and gave no value.)", limit)
        else:
            text = value if isinstance(value, str) else compact_json(as_json_or_text(value))
            lines = printed and printed.removesuffix("\n") + "\n"
            told = shortened(text, limit, shortened(lines, max(limit - len(text), limit // 2)))
        # Otherwise the model knows that its script ran as it is written.
        may_mislead = _CATCHES.search(self._code) or (value is None and not printed)
        if len(self._history.writes) > (0 if may_mislead else self._writes_met):
            told += self._report()
        return "".join(f"{note}\n\n" for note in self._notes) + told


def _as_handler(context: CallContext, code: str, stubs: Stubs) -> Any:
    """A script is to its calls what a handler is. It needs no claim, as it has no other effect."""
    scope = scope_of(context)
    assert scope is not None
    # A model's call stays the same call if someone edits its code, so that no write comes again.
    scope.spec, scope.arguments = _SPEC, {} if scope.origin.message else {"code": code}
    scope.replays, scope.keeps_refusals, scope.started_at = True, True, time.monotonic()
    if scope.within:
        scope.owner = scope.within.owner
    else:
        scope.owner = digest([backend_token(each.spec) for each in stubs.samples])
    if not scope.origin.is_saved:  # A replay may bring another script in its place.
        scope.part_of = scope.within
    return scope


def _next_of(requests: Generator[Request, Any, None], answer: Any) -> Request | None:
    try:
        return requests.send(answer)
    except StopIteration:
        return None


def _value_of(spec: ToolSpec, result: Any) -> Any:
    """What a typed call would give, as JSON. Like a model, a script also gets a faulty result."""
    try:
        result = as_typed(spec.definition, result)
    except ToolResultInvalid as error:
        result = error.result
    if isinstance(result, RichResult) and result.data is None:
        result = result.text if result.content else ""  # Its text would say that there is none.
    elif isinstance(result, RichResult):
        result = result.data
    return result if isinstance(result, bytes) else as_json_or_text(result)
