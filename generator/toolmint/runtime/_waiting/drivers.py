"""The two ways to wait, which let the pipeline be written once, as a coroutine.

Under `SyncDriver` it blocks instead of suspending, so it needs no event loop.
"""

import asyncio
import inspect
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from .threads import Job, Pool, in_thread, on_loop, users_threads

T = TypeVar("T")

_SECONDS_FOR_A_STORE = 0.5


class LeftBehind(Exception):
    """The store's work goes on, but the call no longer waits for it."""


class Expired(Exception):
    """Our own timeout, as opposed to a `TimeoutError` from users' code."""


class Driver(ABC):
    thread: Job | None = None
    """The thread of the latest `call`, if it had one. It outlives a timeout or a cancellation."""
    _deadline: float | None = None
    _unfinished: Future[Any] | None = None
    _cancellation: asyncio.CancelledError | None = None

    @abstractmethod
    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        """Run users' code, `def` or `async def`."""

    async def block(self, threads: Pool, function: Callable[..., T], *args: Any) -> T:
        """Run a store's work, after any that this call has left behind.

        A cancellation meanwhile is put off. In a hurry, `LeftBehind` is raised if it takes long.
        """
        earlier = self._unfinished

        def in_turn() -> T:
            if earlier is not None:  # It is further up the queue, so it already has a thread.
                futures.wait([earlier])
            return function(*args)

        future: Future[T] = threads.submit(in_turn)
        while not future.done():
            left = None if self._deadline is None else self._deadline - time.monotonic()
            if left is not None and left <= 0:
                self._unfinished = future
                raise LeftBehind
            try:
                await self._wait(future, left)
            except asyncio.CancelledError as error:
                self._cancellation = error
                self.hurry()
        return future.result()

    def hurry(self) -> None:
        """The caller has given up. A healthy store still gets the time to say so."""
        self._deadline = self._deadline or time.monotonic() + _SECONDS_FOR_A_STORE

    def checkpoint(self) -> None:
        """Raise a cancellation that was put off. Every method but `block` does so first."""
        if self._cancellation is not None:
            raise self._cancellation

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Return whether the future is done in time."""
        self.checkpoint()
        return await self._wait(future, timeout)

    async def _result_of(self, job: Job, timeout: float | None) -> Any:
        while not await self._wait(job, None if timeout is None else job.time_left(timeout)):
            if timeout is not None and job.time_left(timeout) <= 0:
                raise Expired
        return job.result()

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def _wait(self, future: Future[Any], timeout: float | None) -> bool: ...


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


class SyncDriver(Driver):
    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        self.thread = None
        if timeout is None or is_async(function):
            result = function(*args)
        else:
            self.thread = job = in_thread(function, *args)
            result, timeout = await self._result_of(job, timeout), job.time_left(timeout)
        return on_loop(_within(timeout, result)) if inspect.isawaitable(result) else result

    async def block(self, threads: Pool, function: Callable[..., T], *args: Any) -> T:
        if self._deadline is None:
            return function(*args)
        return await super().block(threads, function, *args)

    async def _wait(self, future: Future[Any], timeout: float | None) -> bool:
        return bool(futures.wait([future], timeout).done)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncDriver(Driver):
    async def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        self.thread = None
        self.checkpoint()
        if is_async(function):
            return await _within(timeout, function(*args))
        work, threads = partial(function, *args), users_threads()
        self.thread = job = threads.submit(work, must_finish=timeout is None)
        try:
            result = await self._result_of(job, timeout)
        finally:
            if not (job.done() or job.cancel()):
                threads.discount(job)
        if inspect.isawaitable(result):
            return await _within(None if timeout is None else job.time_left(timeout), result)
        return result

    async def sleep(self, seconds: float) -> None:
        self.checkpoint()
        await asyncio.sleep(seconds)

    async def _wait(self, future: Future[Any], timeout: float | None) -> bool:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed since.
                loop.call_soon_threadsafe(done.set)

        future.add_done_callback(wake)
        if timeout is None:
            await done.wait()
        else:
            with suppress(Expired):
                await _within(timeout, done.wait())
        return future.done()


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


class WouldDeadlock(Exception):
    pass


class Semaphore:
    """A limit on concurrent attempts that threads and event loops can share."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._taken = 0
        self._queue: deque[Future[None]] = deque()
        self._abandoned: set[Future[Any]] = set()
        self._loops: dict[Driver, int] = {}
        """The thread of each async call that holds a slot or waits for one."""
        self._lock = threading.Lock()

    async def enter(self, driver: Driver, timeout: float | None) -> None:
        """Queueing is not timed, unless every slot is held by a handler that was given up on."""
        turn: Future[None] = Future()
        with self._lock:
            if isinstance(driver, AsyncDriver):
                self._loops[driver] = threading.get_ident()
            if self._taken < self._size:
                self._taken += 1
                return
            if driver not in self._loops and threading.get_ident() in self._loops.values():
                raise WouldDeadlock
            self._queue.append(turn)
        try:
            was_stuck = self._is_stuck()
            while not await driver.wait(turn, timeout):
                if was_stuck and self._is_stuck():
                    raise Expired
                was_stuck = self._is_stuck()
        except BaseException:
            with self._lock:
                self._loops.pop(driver, None)
                is_queued = turn in self._queue
                if is_queued:
                    self._queue.remove(turn)
            if not is_queued:
                self._hand_on(None)
            raise

    def leave(self, driver: Driver) -> None:
        """A handler that is still running in its thread keeps its slot."""
        thread = driver.thread
        with self._lock:
            self._loops.pop(driver, None)
        if thread is None:
            self._hand_on(None)
            return
        with self._lock:
            self._abandoned.add(thread)
        thread.add_done_callback(self._hand_on)

    def _is_stuck(self) -> bool:
        return len(self._abandoned) == self._size

    def _hand_on(self, thread: Future[Any] | None) -> None:
        with self._lock:
            self._abandoned -= {thread}
            if self._queue:
                self._queue.popleft().set_result(None)
            else:
                self._taken -= 1
