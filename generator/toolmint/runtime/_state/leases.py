"""What a store needs in the background: leases renewed, and failed writes made again."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from .._waiting.forking import fork_safe_lock
from .._waiting.threads import Pool
from .memory import MemoryStore
from .store import Record, Store, together_in

logger = logging.getLogger("toolmint")

_AT_ONCE = 32
_MAX_BACKLOG = 100_000
_SECONDS_BETWEEN_TRIES, _SECONDS_AT_EXIT = 0.25, 5


class Leases:
    """Shows other processes that this one is alive, by renewing its records four times a lease."""

    def __init__(self, store: Store, seconds: float) -> None:
        self._store, self._seconds = store, seconds
        self._kept: dict[tuple[str, str, str], None] = {}
        self._is_working = False
        self._lock = fork_safe_lock()
        # Its own, or renewals would queue behind the very calls that they keep alive.
        self._threads = Pool(_AT_ONCE)

    def expiry(self) -> float | None:
        """A `MemoryStore` dies with its workers, so it needs no leases."""
        return None if isinstance(self._store, MemoryStore) else time.time() + self._seconds

    def keep(self, owner: str, kind: str, key: str) -> None:
        if isinstance(self._store, MemoryStore):
            return
        with self._lock:
            self._kept[owner, kind, key] = None
            if not self._is_working:
                threading.Thread(target=self._work, name="toolmint", daemon=True).start()
                self._is_working = True

    def stop(self, owner: str, kind: str, key: str) -> None:
        self._kept.pop((owner, kind, key), None)

    def _work(self) -> None:
        due = time.monotonic()
        while True:
            with self._lock:
                if not self._kept:
                    self._is_working = False
                    return
            due = max(due + self._seconds / 4, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            if errors := [each for each in self._round() if isinstance(each, Exception)]:
                logger.warning("The store failed, and will be tried again: %s", errors[0])

    def _round(self) -> list[object]:
        renewals = [(kind, key, partial(self.renewed, owner)) for owner, kind, key in [*self._kept]]
        if together := together_in(self._store):
            return together(renewals, []) if renewals else []
        update, submit = self._store.update, partial(self._threads.submit, must_finish=False)
        return [job.exception() for job in [submit(partial(update, *each)) for each in renewals]]

    def renewed(self, owner: str, record: Record | None) -> Record | None:
        if record is None or record["owner"] != owner:
            return record
        is_live = record["state"] in ("held", "running") or record.get("is_at_work")
        return {**record, "expires_at": self.expiry()} if is_live else record


class Backlog:
    """The outcomes and ledger entries that a store could not take, until it does."""

    def __init__(self) -> None:
        self._writes: deque[Callable[[], object]] = deque()
        self._is_working = False
        self._lock = fork_safe_lock()

    def add(self, write: Callable[[], object]) -> None:
        with self._lock:
            if len(self._writes) >= _MAX_BACKLOG:
                logger.error("The store has been down for too long, and a write to it is lost.")
                return
            self._writes.append(write)
            if not self._is_working and threading.main_thread().is_alive():
                threading.Thread(target=self._work, name="toolmint", daemon=False).start()
                self._is_working = True

    def _work(self) -> None:
        """A process that is ending waits a little for its store."""
        deadline = time.monotonic() + _SECONDS_AT_EXIT
        while time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_TRIES)
            try:
                while self._writes:
                    self._writes[0]()
                    self._writes.popleft()
            except Exception:
                self._writes.rotate(-1)  # One that can never be written must not block the rest.
            with self._lock:
                if not self._writes:
                    self._is_working = False
                    return
            if threading.main_thread().is_alive():
                deadline = time.monotonic() + _SECONDS_AT_EXIT
