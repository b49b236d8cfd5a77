"""Run a function in another thread, or a coroutine from sync code. Context variables go along."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_HOLDS_SHARED_LOOP = ContextVar("toolmint_holds_shared_loop", default=False)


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


def in_thread(function: Callable[..., Any], *args: Any, daemon: bool = False) -> Future[Any]:
    """Work that may be abandoned gets a daemon thread, which cannot keep the process alive."""
    context = copy_context()
    if not daemon:
        return _pool().submit(context.run, function, *args)
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(context.run(function, *args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="toolmint", daemon=True).start()
    return future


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


@cache
def _pool() -> ThreadPoolExecutor:
    # Unbounded, as time spent in a queue would count against a timeout. Idle threads are reused.
    return ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="toolmint")


if hasattr(os, "register_at_fork"):  # A child process has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
