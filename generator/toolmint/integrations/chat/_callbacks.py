"""Call a user's callback, which must not be left un-awaited."""

import inspect
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def require_sync(name: str, callback: Callable[[T], object] | None) -> None:
    """Fail before the work starts, since its outcome would be lost."""
    if inspect.iscoroutinefunction(callback):
        raise TypeError(f"{name} is async, so it needs the async form of this function.")


async def notify(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None and inspect.isawaitable(outcome := callback(value)):
        await outcome
