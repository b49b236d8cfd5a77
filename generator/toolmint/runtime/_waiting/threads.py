"""Run a function in another thread, or a coroutine from sync code. Context variables go along."""

import asyncio
import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from .forking import per_process

T = TypeVar("T")

_SECONDS_IDLE, _SECONDS_STUCK = 2.0, 0.1
_HOLDS_SHARED_LOOP = ContextVar("toolmint_holds_shared_loop", default=False)
_this_thread = threading.local()


class BackgroundLoop:
    """An event loop in a thread of its own. Each process starts one at its first `submit`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        if (process := os.getpid()) not in self._loops:
            loop = asyncio.new_event_loop()
            if self._loops.setdefault(process, loop) is loop:
                threading.Thread(target=loop.run_forever, name=self._name, daemon=True).start()
            else:
                loop.close()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loops[process])


_SHARED_LOOP = BackgroundLoop("toolmint")


class Job(Future[Any]):
    started_at: float | None = None

    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__()
        self._work, self._variables = work, copy_context()
        self.queued_at = time.monotonic()

    def run(self) -> None:
        if self.set_running_or_notify_cancel():
            self.started_at = time.monotonic()
            try:
                result = self._variables.run(self._work)
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(result)

    def time_left(self, timeout: float) -> float:
        """Time in the queue does not count."""
        return timeout - (0 if self.started_at is None else time.monotonic() - self.started_at)


class Pool:
    """A bounded number of threads, which end when they are idle.

    Users' functions may wait for each other, or for a person. So while nothing moves in a pool that
    `grows`, it adds one thread at a time. Python's own pool can neither do that, nor leave a hung
    function behind when the process ends.
    """

    def __init__(self, size: int, *, grows: bool = False) -> None:
        self._size, self._grows, self._process = size, grows, os.getpid()
        self._queue: deque[Job] = deque()
        self._unfinished: set[Job] = set()
        self._threads = self._idle = self._extra = self._started = 0
        self._is_watched = False
        self._changed = threading.Condition()
        _POOLS.add(self)

    def submit(self, work: Callable[[], Any], *, must_finish: bool = True) -> Job:
        """The process does not end before work that must finish."""
        job = Job(work)
        with self._changed:
            self._queue.append(job)
            if must_finish:
                self._unfinished.add(job)
            try:
                self._staff()
                return job
            except RuntimeError:  # The process is ending, and may start no thread.
                self._queue.remove(job)
                self._unfinished.discard(job)
        job.run()
        return job

    def discount(self, job: Job) -> None:
        """Let a job run outside the bound, as one that nobody waits for any more."""
        self._resize(1)
        job.add_done_callback(lambda _: self._resize(-1))

    def drain(self) -> None:
        while self._unfinished and self._process == os.getpid():
            time.sleep(0.01)

    def _resize(self, change: int) -> None:
        with self._changed, suppress(RuntimeError):
            self._size += change
            self._staff()

    def _staff(self) -> None:
        self._changed.notify()
        if len(self._queue) <= self._idle:
            return
        if self._threads < self._size + self._extra:
            threading.Thread(target=self._work, name="toolmint", daemon=True).start()
            self._threads, self._idle = self._threads + 1, self._idle + 1
        elif self._grows and not self._is_watched:
            threading.Thread(target=self._watch, name="toolmint", daemon=True).start()
            self._is_watched = True

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue, _SECONDS_IDLE)
                self._idle -= 1
                if not self._queue or self._threads > self._size + self._extra:
                    self._threads -= 1
                    self._staff()
                    return
                job, self._started = self._queue.popleft(), self._started + 1
            # Users' functions run in a pool that grows, and ask for store work as they go.
            _this_thread.queued_at = None if self._grows else job.queued_at
            job.run()
            with self._changed:
                self._unfinished.discard(job)
                self._idle += 1
            del job

    def _watch(self) -> None:
        while True:
            started = self._started
            time.sleep(_SECONDS_STUCK)
            with self._changed:
                if not self._queue:
                    self._extra, self._is_watched = 0, False
                    return
                if self._started == started:
                    self._extra += 1
                    self._staff()


_POOLS: WeakSet[Pool] = WeakSet()

users_threads = per_process(partial(Pool, 40, grows=True))


@atexit.register
def _drain_pools() -> None:
    for pool in list(_POOLS):
        pool.drain()


def waiting_since() -> float:
    """When the store work in hand was asked for, which is before it queued for a thread."""
    return getattr(_this_thread, "queued_at", None) or time.monotonic()


def in_thread(function: Callable[..., Any], *args: Any) -> Job:
    """For a caller that only waits meanwhile, and may give up."""
    job = users_threads().submit(partial(function, *args), must_finish=False)
    users_threads().discount(job)
    return job


def on_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine to its end. Calls share a loop, since async clients are tied to theirs."""
    if _HOLDS_SHARED_LOOP.get():  # That loop may be blocked, waiting for this very call.
        return in_thread(asyncio.run, coroutine).result()

    async def run() -> tuple[Any, BaseException | None]:
        _HOLDS_SHARED_LOOP.set(True)
        try:
            return await coroutine, None
        except BaseException as error:  # SystemExit would otherwise stop the loop.
            return None, error

    future = _SHARED_LOOP.submit(run())
    try:
        result, error = future.result()
    finally:
        future.cancel()  # For a KeyboardInterrupt.
    if error is not None:
        raise error
    return result
