"""A limit on concurrent attempts that threads and event loops can share."""

import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from .drivers import AsyncDriver, Driver, Expired


class WouldDeadlock(Exception):
    pass


class Semaphore:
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
