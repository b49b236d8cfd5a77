"""The event loop that connections live on, so that any thread or loop can share one."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    with _lock:
        loop = _loop_of(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    # Not the runtime's loop: a handler may block that one while it waits for a call made here.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolmint-mcp", daemon=True).start()
    return loop
