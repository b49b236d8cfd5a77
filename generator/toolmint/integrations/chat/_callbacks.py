"""What a caller hands in to follow a request or to stop it: callbacks and a signal."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Protocol, TypeVar

T = TypeVar("T")


def require_sync(name: str, callback: Callable[[T], object] | None) -> None:
    """Fail before the work starts, since its outcome would be lost."""
    if inspect.iscoroutinefunction(callback):
        raise TypeError(f"{name} is async, so it needs the async form of this function.")


async def notify(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None and inspect.isawaitable(outcome := callback(value)):
        await outcome


# A threading.Event cannot wake an event loop, so it has to be polled.
_POLL_SECONDS = 0.02


class Signal(Protocol):
    """A flag that aborts a request to a model, such as `threading.Event` or `asyncio.Event`."""

    def is_set(self) -> bool:
        """Return whether the request should be aborted."""


class Aborted(Exception):
    """A request to a model was given up because its `signal` was set, so there is no reply."""


def check(signal: Signal | None) -> None:
    if signal is not None and signal.is_set():
        raise Aborted("The request was aborted, because its signal is set.")


@contextmanager
def discarded_on(signal: Signal | None) -> Iterator[None]:
    check(signal)
    yield
    check(signal)


@asynccontextmanager
async def cancelled_on(signal: Signal | None) -> AsyncIterator[None]:
    if signal is None:
        yield
        return
    # A timeout knows its own cancellation of a task from anyone else's, which must pass through.
    scope = asyncio.timeout(None)
    with discarded_on(signal):
        try:
            async with scope:
                watcher = asyncio.create_task(_expire_on(signal, scope))
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not scope.expired():
                raise
    if scope.expired():
        raise Aborted("The request was aborted, because its signal was set for a moment.")


async def _expire_on(signal: Signal, scope: asyncio.Timeout) -> None:
    while not signal.is_set():
        await asyncio.sleep(_POLL_SECONDS)
    scope.reschedule(0)
