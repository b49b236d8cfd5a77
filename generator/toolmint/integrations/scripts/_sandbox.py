"""Check a script and run it in Monty, stopping at each call of a tool.

Each script has a process of its own, so one that waits for a tool holds up no other.
"""

import io
import os
import re
import time
from collections.abc import Collection, Container, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import pydantic_monty as monty
from langchain_core.tools import ToolException
from toolmint._json import MAX_INTEGER_BITS
from toolmint._text import cut
from toolmint.runtime._internal import misconfigured

from ._generators import lazy_generator

SUBSET = (
    "This is a subset of Python. It has no yield, del, map, filter, @property or exception classes"
    " of your own, and no files, network or environment. You can import only base64, collections,"
    " csv, dataclasses, datetime, decimal, functools, hashlib, itertools, json, math, random, re,"
    " statistics and time. They lack rarer parts: write datetime.now(timezone.utc), not UTC or"
    " utcnow(). A generator expression is a whole list, so next() needs iter(). Call no tool inside"
    " a sort key."
)
_TYPES = (
    "Leave out an optional argument, and do not pass None for it. If a line is right and the "
    "checker cannot prove it, annotate its variable with the type, or with Any, as in "
    "`page: dict[str, Any] = {}`. Types are only for annotations, so write dicts."
)
_ADVICE = {
    "import-not-found": SUBSET,
    "unresolved-reference": f"Call only the functions that you were shown. {SUBSET}",
    **dict.fromkeys(
        "invalid-argument-type invalid-assignment no-matching-overload not-iterable "
        "not-subscriptable unresolved-attribute unsupported-operator".split(),
        _TYPES,
    ),
}
"""By the checker's rule. Its other findings are plain mistakes, which `Any` would only hide."""
_BEYOND_SUBSET = re.compile(
    r"^(NotImplemented|Name|Import|ModuleNotFound|Permission|Attribute)Error"
    r"|not supported in|not an iterator"
)
_FINDING = re.compile(r"^main\.py:(\d+):\d+: \w+\[([\w-]+)\] (.*)", re.MULTILINE)
_WARNING = re.compile(r"^main\.py:\d+:\d+: warning\[.*", re.MULTILINE)
_SECONDS_TO_CHECK, _BYTES_TO_CHECK, _MAX_FINDINGS = 60, 1_000_000_000, 10
_MAX_VALUE = 20_000_000
"""Characters that may leave the sandbox at once."""

_first_user: list[int] = []


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory: int
    calls: int
    output: int


class Request(NamedTuple):
    name: str
    arguments: Any


class ScriptError(ToolException):
    """The script is over, and the model is told why."""


class Sandbox:
    def __init__(self, code: str, limits: Limits) -> None:
        # Annotations are never evaluated here, and the check puts a line of its own first.
        self._code = re.sub("(?m)^from __future__ import annotations$", "", code, count=1)
        self._limits = limits
        self._printed, self.value = io.StringIO(), None

    @property
    def printed(self) -> str:
        return self._printed.getvalue()

    def check(self, stubs: str) -> None:
        """The first line stops the script as soon as it has passed."""
        stubs += "\ndef toolmint_checked() -> None: ..."
        with _session(
            limits={"max_memory": _BYTES_TO_CHECK},
            type_check=True,
            type_check_stubs=stubs,
            type_check_format="concise",
        ) as session:
            try:
                step = session.feed_start(f"toolmint_checked()\n{self._code}")
                while isinstance(step, monty.FunctionSnapshot) and step.is_os_function:
                    step = step.resume_not_handled()
            except monty.MontyTypingError as error:
                # A warning is about code that runs, such as `if order:` for a result.
                if report := _WARNING.sub("", error.display()).strip():
                    raise ScriptError(self._findings(report)) from None
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                raise ScriptError(self._described(error, offset=1)) from None

    def check_generators(self, reads: Collection[str]) -> None:
        if line := lazy_generator(self._code, reads):
            raise ScriptError(
                f"{self._place(line)}A generator expression runs at once and to its end here. "
                "Use a for loop, or a list comprehension if all of it is to run."
            )

    def run(
        self, functions: Container[str], now: datetime, seed: str
    ) -> Generator[Request, monty.ExternalResult, None]:
        """Monty's own loop would let a script catch whatever a call raises, a pause too."""
        limits, calls, slept = self._limits, 0, 0.0
        with _session(
            limits={
                "max_feed_duration_secs": limits.seconds,
                "max_memory": limits.memory,
                "max_suspensions": 1000 + 10 * limits.calls,
            },
            os_policy={"datetime": now, "random_start": {"seed": seed}, "sleep": "call_host"},
        ) as session:
            try:
                step = session.feed_start(self._code, print_callback=self._print)
                while not isinstance(step, monty.MontyComplete):
                    if not isinstance(step, monty.FunctionSnapshot):
                        step = step.resume(**_value_of(step, functions))
                    elif step.is_os_function and step.function_name == "time.sleep":
                        if (slept := slept + step.args[0]) > limits.seconds:
                            raise ScriptError(f"It may sleep for {limits.seconds:g} s in all.")
                        time.sleep(step.args[0])
                        step = step.resume({"return_value": None})
                    elif step.is_os_function:
                        step = step.resume_not_handled()
                    elif (name := step.function_name) == "ToolError":
                        step = step.resume({"exception": OSError(*map(str, step.args[:1]))})
                    elif name not in functions or step.args:
                        fault = f"{name} is no tool, or was not given keywords alone"
                        step = step.resume({"exception": NameError(fault)})
                    elif (calls := calls + 1) > limits.calls:
                        raise ScriptError(f"A script may make at most {limits.calls} calls.")
                    else:
                        step = step.resume((yield Request(name, _plain(step.kwargs))))
                self.value = _plain(step.output)
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                raise ScriptError(self._described(error, offset=0)) from None

    def _print(self, stream: str, text: str) -> None:
        self._printed.write(text[: _MAX_VALUE - self._printed.tell()])

    def _findings(self, report: str) -> str:
        found = _FINDING.findall(report)[:_MAX_FINDINGS]
        lines = [f"{self._place(int(line) - 1)}{cut(text, 400)}" for line, _, text in found]
        advice = dict.fromkeys(_ADVICE[kind] for _, kind, _ in found if kind in _ADVICE)
        return "\n".join(["It does not pass the type check.", *(lines or [report]), *advice])

    def _described(
        self, error: monty.MontyRuntimeError | monty.MontySyntaxError, offset: int
    ) -> str:
        lines = [each.line for each in error.traceback() if each.filename != "<string>"]
        text = re.sub("^OSError", "ToolError", error.display("type-msg"))
        advice = f"\n{SUBSET} {_TYPES}" if _BEYOND_SUBSET.search(text) else ""
        return (self._place(lines[-1] - offset) if lines else "") + cut(text, 3000) + advice

    def _place(self, number: int) -> str:
        source = "".join(self._code.split("\n")[number - 1 : number]).strip()
        return f"line {number}: {cut(source, 120)}\n  "


@contextmanager
def _session(**options: Any) -> Iterator[monty.MontySession]:
    _first_user[:] = _first_user or [os.getpid()]
    if _first_user != [os.getpid()]:  # Monty would wait for ever for threads that are gone.
        raise misconfigured(
            "The script did not run: this process was forked after its parent had run one. "
            "Fork before the first script, or spawn the workers."
        )
    seconds = options["limits"].get("max_feed_duration_secs", 0) + _SECONDS_TO_CHECK
    try:
        pool = monty.Monty(min_processes=0, request_timeout=seconds)
        with pool, pool.checkout(**options) as session:
            yield session
    except monty.MontyError as error:
        raise ScriptError(f"The sandbox failed: {cut(str(error), 300)}") from error


def _value_of(step: Any, functions: Container[str]) -> dict[str, Any]:
    """Of a name that is read and not called. Monty knows no exception classes but its own."""

    def function() -> None: ...

    function.__name__ = name = step.variable_name
    if name == "ToolError":
        return {"value": OSError}
    return {"value": function} if name in functions else {}


def _plain(value: Any) -> Any:
    """A small value can hold the same part so often that it would never be written out."""
    room = _MAX_VALUE

    def converted(part: Any) -> Any:
        nonlocal room
        part = part.attributes if isinstance(part, monty.MontyClassProxy) else part
        bits = part.bit_length() if isinstance(part, int) else 0  # Its digits take quadratic time.
        room -= 10 + bits // 3 + (len(part) if isinstance(part, str | bytes) else 0)
        if room < 0 or bits > MAX_INTEGER_BITS:
            raise ScriptError("A value is too large to leave the sandbox.")
        if isinstance(part, dict):
            return {key: converted([key, each])[1] for key, each in part.items()}
        is_list = isinstance(part, list | tuple | set | frozenset)
        return [converted(each) for each in part] if is_list else part

    try:
        return converted(value)
    except RecursionError:
        raise ScriptError("A value is nested too deeply to leave the sandbox.") from None
