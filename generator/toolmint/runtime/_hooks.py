"""Users' code before a call, after it, and on an error."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._errors import CallError
from ._tool.spec import Call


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
    _around: Callable[[Any], AbstractContextManager[object]] | None = field(
        default=None, repr=False
    )
    """For integrations: gets the `Invocation`, and encloses the whole of it."""
