"""Stage: users' code before a call, after it, and on an error."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from toolmint._schemas.values import copy_json

from ._context import CallContext
from ._errors import CallError, ToolFailed
from ._flight import Flight
from ._registry import ToolSpec
from ._validation import validated


@dataclass(frozen=True, kw_only=True)
class Call:
    """A call as hooks see it. `args` is empty if the arguments were invalid."""

    spec: ToolSpec
    args: dict[str, Any]
    context: CallContext

    @property
    def name(self) -> str:
        return self.spec.name


@dataclass(frozen=True)
class Answer:
    """Return this from a hook to make `result` the call's result."""

    result: Any


_Before: TypeAlias = dict[str, Any] | Answer | None


@dataclass(frozen=True, kw_only=True)
class Hook:
    """Each function is `def` or `async def`, and returns `None` to change nothing.

    `before` may return new arguments, `after` a new result, and any of them an `Answer`.
    Raise `GuardrailBlocked` to refuse.
    """

    before: Callable[[Call], _Before | Awaitable[_Before]] | None = None
    after: Callable[[Call, Any], Any] | None = None
    on_error: Callable[[Call, CallError], Answer | Awaitable[Answer | None] | None] | None = None


async def before(flight: Flight) -> Answer | None:
    for hook in flight.services.hooks:
        if hook.before is None:
            continue
        call = _call(flight)
        returned = await flight.consult("before-hook", hook.before, call)
        if isinstance(returned, Answer):
            flight.answered = True
            return returned
        if returned is not None and not isinstance(returned, dict):
            raise _misused(flight, "before-hook", returned, "arguments, an Answer or None")
        flight.args = validated(flight.spec, call.args if returned is None else returned, "a hook")
    return None


async def after(flight: Flight, result: Any) -> Any:
    for hook in flight.services.hooks:
        if hook.after is None:
            continue
        returned = await flight.consult("after-hook", hook.after, _call(flight), result)
        if returned is not None:
            result = returned.result if isinstance(returned, Answer) else returned
    return result


async def on_error(flight: Flight, error: CallError) -> Answer | None:
    for hook in flight.services.hooks:
        if hook.on_error is None:
            continue
        returned = await flight.consult("error hook", hook.on_error, _call(flight), error)
        if isinstance(returned, Answer):
            flight.answered = True
            return returned
        if returned is not None:
            raise _misused(flight, "error hook", returned, "an Answer or None")
    return None


def _call(flight: Flight) -> Call:
    return Call(spec=flight.spec, args=copy_json(flight.args or {}), context=flight.context)


def _misused(flight: Flight, role: str, returned: object, expected: str) -> ToolFailed:
    kind = type(returned).__name__
    return ToolFailed(f"The {role} for {flight.spec.name} returned a {kind}, not {expected}.")
