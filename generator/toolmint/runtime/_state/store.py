"""Where an executor keeps its state: records that change atomically, and the ledger."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, Literal, Protocol, TypeAlias

from .._waiting.forking import ForkSafeLock

ONCE = "once"
"""The kind of record that holds a `once_per` key. No store may forget one unasked."""

Record: TypeAlias = Mapping[str, Any]
Change: TypeAlias = Callable[[Record | None], Record | None]

_Refused = Literal["not_found", "invalid", "blocked", "limited", "denied", "pending", "error"]
_Broken = Literal["timeout", "failed", "unknown", "interrupted", "cancelled"]
Outcome: TypeAlias = Literal["ok", "answered", _Refused, _Broken]
Approval: TypeAlias = Literal["approved", "edited", "denied", "pending"]


@dataclass(frozen=True, kw_only=True, slots=True)
class LedgerEntry:
    """One call. `args`, `result` and `error` are kept only under `record_payloads`."""

    call_id: str
    run_id: str
    thread_id: str | None
    tool: str
    started_at: datetime
    finished_at: datetime
    outcome: Outcome
    attempts: int
    cache_hit: bool
    replayed: bool
    approval: Approval | None
    args: Any = None
    result: Any = None
    error: str | None = None
    principal: str | None = None
    decided_by: str | None = None


class Store(Protocol):
    """Its methods may block, and are called from many threads.

    A record is JSON, except that its `result` may be whatever a handler returned.
    """

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        """Atomically replace a record with what `change` makes of it, and return that.

        `None` is no record. `change` may be called again, and if it raises, nothing is written.
        """

    def open_records(self, kind: str) -> dict[str, Record]:
        """The records whose `open` is true, by key. They wait for someone."""

    def append(self, entry: LedgerEntry) -> None:
        """Add to the ledger."""

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        """The last `limit` entries that have these field values, oldest first."""


def unchanged(record: Record | None) -> Record | None:
    return record


class MemoryStore:
    """A store for one process. It keeps the `max_records` most recently used of each kind.

    It keeps every `once_per` key.
    """

    def __init__(self, *, max_records: int = 10_000) -> None:
        if max_records < 1:
            raise ValueError("max_records must be at least 1.")
        self._max_records = max_records
        self._records: dict[str, OrderedDict[str, Record]] = defaultdict(OrderedDict)
        self._ledger: deque[LedgerEntry] = deque(maxlen=max_records)
        self._lock = ForkSafeLock()

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        with self._lock:
            records = self._records[kind]
            record = change(records.get(key))
            records.pop(key, None)
            if record is not None:
                records[key] = record
            if len(records) > self._max_records and kind != ONCE:
                # What still waits for someone goes last.
                oldest = islice(records.items(), 1000)
                closed = (key for key, each in oldest if not each.get("open"))
                del records[next(closed, next(iter(records)))]
            return record

    def open_records(self, kind: str) -> dict[str, Record]:
        with self._lock:
            return {key: each for key, each in self._records[kind].items() if each.get("open")}

    def append(self, entry: LedgerEntry) -> None:
        with self._lock:
            self._ledger.append(entry)

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        with self._lock:
            entries = list(self._ledger)
        found = [
            entry
            for entry in entries
            if all(getattr(entry, name) == value for name, value in matching.items())
            and (since is None or entry.started_at >= since)
        ]
        return found if limit is None else found[max(len(found) - limit, 0) :]
