"""Users' code before a call, after it, and on an error."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._errors import CallError
from ._tool.spec import Answer, Call

_Before: TypeAlias = dict[str, Any] | Answer | None


@dataclass(frozen=True, kw_only=True)
class Hook:
    """Functions that an executor runs before each call, after it, or when it fails.

    Pass hooks as `Executor(hooks=[...])`, where they run in the order given. Each function is `def`
    or `async def`, and returns `None` to change nothing. Raise `GuardrailBlocked` to refuse.
    """

    before: Callable[[Call], _Before | Awaitable[_Before]] | None = None
    """Gets the call once its arguments are valid. It may return new arguments, which are validated
    again, or an `Answer`, so that the tool does not run."""

    after: Callable[[Call, Any], Any] | None = None
    """Gets the call and its result, even a cached or replayed one. It may return a new result."""

    on_error: Callable[[Call, CallError], Answer | Awaitable[Answer | None] | None] | None = None
    """Gets the call and its error, and may return an `Answer` in the error's place. It does not get
    `ApprovalPending` or `WrongCaller`, since the call has not ended then."""

    _around: Callable[[Any], AbstractContextManager[object]] | None = field(
        default=None, repr=False
    )


def wrappers_in(hooks: Iterable[Hook]) -> list[Callable[[Any], AbstractContextManager[object]]]:
    """For integrations: each gets the `Invocation`, and encloses the whole of it."""
    return [hook._around for hook in hooks if hook._around is not None]
