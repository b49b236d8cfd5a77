"""The two ways to wait, which let the pipeline be written once, as a coroutine.

Under `SyncDriver` it blocks instead of suspending, so it needs no event loop.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from .threads import in_thread, on_loop

T = TypeVar("T")


class Expired(Exception):
    """Our own timeout, as opposed to a `TimeoutError` from users' code."""


class Driver(Protocol):
    thread: Future[Any] | None
    """The thread of the latest `call`, if it had one. It outlives a timeout or a cancellation."""

    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        """Run users' code, `def` or `async def`."""

    async def block(self, function: Callable[..., T], *args: Any) -> T:
        """Run a store's method to its end. A cancellation meanwhile is put off."""

    def checkpoint(self) -> None:
        """Raise a cancellation that was put off. Every method but `block` does so first."""

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Return whether the future is done in time."""

    async def sleep(self, seconds: float) -> None: ...


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def like(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Make the wrapper `async def` if the original is, since that decides where it runs."""

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(*args, **kwargs)

    return asynchronous if is_async(original) else wrapper


def then(result: Any, function: Callable[[Any], Any]) -> Any:
    """Apply the function to a result now, or to an awaitable one once it is there."""

    async def later() -> Any:
        return function(await result)

    return later() if inspect.isawaitable(result) else function(result)


def run_without_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the pipeline suspended under the sync driver")


class SyncDriver:
    thread: Future[Any] | None = None

    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        self.thread = None
        if timeout is None or is_async(function):
            result = function(*args)
        else:
            deadline = time.monotonic() + timeout
            self.thread = in_thread(function, *args, daemon=True)
            if not await self.wait(self.thread, timeout):
                raise Expired
            result, timeout = self.thread.result(), deadline - time.monotonic()
        return on_loop(_within(timeout, result)) if inspect.isawaitable(result) else result

    async def block(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    def checkpoint(self) -> None:
        pass

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        return bool(futures.wait([future], timeout).done)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncDriver:
    thread: Future[Any] | None = None
    _cancellation: asyncio.CancelledError | None = None

    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        self.thread = None
        self.checkpoint()
        return await _within(timeout, self._call(function, args, daemon=timeout is not None))

    async def block(self, function: Callable[..., T], *args: Any) -> T:
        future: Future[T] = in_thread(function, *args)
        while not future.done():
            try:
                await self._wait(future, None)
            except asyncio.CancelledError as error:
                self._cancellation = error
        return future.result()

    def checkpoint(self) -> None:
        if self._cancellation is not None:
            raise self._cancellation

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        self.checkpoint()
        return await self._wait(future, timeout)

    async def sleep(self, seconds: float) -> None:
        self.checkpoint()
        await asyncio.sleep(seconds)

    async def _wait(self, future: Future[Any], timeout: float | None) -> bool:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed since.
                loop.call_soon_threadsafe(done.set)

        future.add_done_callback(wake)
        with suppress(Expired):
            await _within(timeout, done.wait())
        return future.done()

    async def _call(self, function: Callable[..., Any], args: Any, *, daemon: bool) -> Any:
        if is_async(function):
            return await function(*args)
        self.thread = thread = in_thread(function, *args, daemon=daemon)
        await self.wait(thread)
        result = thread.result()
        return await result if inspect.isawaitable(result) else result


async def _within(timeout: float | None, awaitable: Awaitable[T]) -> T:
    if timeout is None:
        return await awaitable
    try:
        async with asyncio.timeout(timeout) as deadline:
            return await awaitable
    except TimeoutError:
        if deadline.expired():
            raise Expired from None
        raise
