"""Show other processes that this one's claims are still being worked on."""

import logging
import threading
import time
from collections.abc import Callable

from .._waiting.forking import ForkSafeLock
from .store import MemoryStore, Store

logger = logging.getLogger("toolmint")


class Leases:
    """Runs chores from one background thread, four times a lease, for as long as there are any."""

    def __init__(self, store: Store, seconds: float) -> None:
        self._seconds = seconds
        self._can_lapse = not isinstance(store, MemoryStore)  # That one dies with its workers.
        self._chores: dict[str, Callable[[], object]] = {}
        self._thread: threading.Thread | None = None
        self._lock = ForkSafeLock()

    def expiry(self) -> float | None:
        return time.time() + self._seconds if self._can_lapse else None

    def repeat(self, key: str, chore: Callable[[], object]) -> None:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():
                self._chores.clear()  # After a fork, they are the parent's.
                self._thread = threading.Thread(target=self._work, name="toolmint", daemon=True)
                self._thread.start()
            self._chores[key] = chore

    def stop(self, key: str) -> None:
        self._chores.pop(key, None)

    def _work(self) -> None:
        while True:
            with self._lock:
                keys = list(self._chores)
                if not keys:
                    self._thread = None
                    return
            time.sleep(self._seconds / 4)  # Most calls are over by then, and need no renewal.
            for chore in filter(None, map(self._chores.get, keys)):
                try:
                    chore()
                except Exception as error:
                    logger.warning("The store failed, and will be tried again: %s", error)
