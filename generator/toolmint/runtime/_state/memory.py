"""The store of one process, bounded in records and in bytes."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from datetime import datetime
from sys import getsizeof
from typing import Any

from .._waiting.forking import fork_safe_lock
from .claims import CLAIMS, without_outcome
from .store import ONCE, Change, LedgerEntry, Record

_BULKY = ("result", "artifact", "error")
# The number of records already bounds what is smaller than this.
_NEGLIGIBLE_BYTES = 1000


class MemoryStore:
    """The default `Store`, which keeps an executor's state in the memory of one process.

    It keeps the `max_records` most recently used records of each kind, and as many ledger entries.
    Stored results and the ledger's payloads each take at most about half of `max_bytes`. A call
    whose result had to go is still known to have run. Beyond these limits it keeps every `once_per`
    key, every call in doubt, and all that belongs to a thread or run that is paused.

    Raises `ValueError` if either limit is below 1.
    """

    def __init__(self, *, max_records: int = 10_000, max_bytes: int = 128_000_000) -> None:
        if max_records < 1 or max_bytes < 1:
            raise ValueError("max_records and max_bytes must be at least 1.")
        self._max_records, self._share = max_records, max_bytes // 2
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)
        self._recent: dict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)
        """The keys that count against the limits, the least recently used first."""
        self._holds = Counter[str]()
        self._held: dict[str, set[tuple[str, str]]] = defaultdict(set)
        """The records that would have been forgotten, by the run or call that still needs them."""
        self._sizes: OrderedDict[tuple[str, str], int] = OrderedDict()
        self._ledger: deque[tuple[LedgerEntry, int]] = deque()
        self._record_bytes = self._ledger_bytes = 0
        self._lock = fork_safe_lock()

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        """Atomically change one record, as `Store.update` describes."""
        with self._lock:
            records = self._records[kind]
            record = change(old := records.get(key))
            size = self._uncount(kind, key)
            if record is not old:
                self._replace(kind, key, old, record)
            if record is not None and kind != ONCE:
                self._count(kind, key, size if record is old else None)
                self._forget(kind)
            return record

    def open_records(self, kind: str) -> dict[str, Record]:
        """Return the records of this kind whose `open` is true, by key."""
        with self._lock:
            return {key: each for key, each in self._records[kind].items() if each.get("open")}

    def append(self, entry: LedgerEntry) -> None:
        """Add an entry to the ledger, and forget the oldest entries if it is full."""
        has_payloads = not (entry.args is entry.result is entry.error is None)
        size = _size([entry.args, entry.result, entry.error]) if has_payloads else 0
        with self._lock:
            ledger = self._ledger
            ledger.append((entry, size))
            self._ledger_bytes += size
            while len(ledger) > (1 if self._ledger_bytes > self._share else self._max_records):
                self._ledger_bytes -= ledger.popleft()[1]

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        """Return the ledger's entries that match, as `Store.entries` describes."""
        with self._lock:
            entries = list(self._ledger)
        found = [
            entry
            for entry, _ in entries
            if all(getattr(entry, name) == value for name, value in matching.items())
            and (since is None or entry.started_at >= since)
        ]
        return found if limit is None else found[max(len(found) - limit, 0) :]

    def _replace(self, kind: str, key: str, old: Record | None, new: Record | None) -> None:
        if new is None:
            del self._records[kind][key]
        else:
            self._records[kind][key] = new
        for name in _holds_of(key, new):
            self._holds[name] += 1
        for name in _holds_of(key, old):
            self._holds[name] -= 1
            if not self._holds[name]:
                self._holds.pop(name)
                for place in self._held.pop(name, ()):
                    self._uncount(*place)
                    if place[1] in self._records[place[0]] and place != (kind, key):
                        self._count(*place, None)
                        self._forget(place[0])

    def _count(self, kind: str, key: str, size: int | None) -> None:
        self._recent[kind][key] = None
        if not size:
            record = self._records[kind][key]
            size = sum(_size(record[name]) for name in _BULKY if record.get(name) is not None)
        if size > _NEGLIGIBLE_BYTES:
            self._sizes[kind, key] = size
            self._record_bytes += size

    def _uncount(self, kind: str, key: str) -> int:
        self._recent[kind].pop(key, None)
        self._record_bytes -= (size := self._sizes.pop((kind, key), 0))
        return size

    def _forget(self, kind: str) -> None:
        """The newest result stays, whatever its size: a repeat of its call may be waiting."""
        while len(self._recent[kind]) > self._max_records:
            if self._may_go(kind, key := next(iter(self._recent[kind]))):
                del self._records[kind][key]
        while self._record_bytes > self._share and len(self._sizes) > 1:
            kind, key = next(iter(self._sizes))
            if self._may_go(kind, key):
                record = self._records[kind].pop(key)
                if kind == CLAIMS:  # To forget a claim would let its call run again.
                    self._records[kind][key] = without_outcome(record)
                    self._recent[kind][key] = None

    def _may_go(self, kind: str, key: str) -> bool:
        self._uncount(kind, key)
        record = self._records[kind][key]
        runs = filter(None, (record.get("run_id"), record.get("thread_id")))
        for name in (key, *runs, *record.get("within", ())):
            if name in self._holds:
                self._held[name].add((kind, key))
                return False
        return True


def _holds_of(key: str, record: Record | None) -> list[str]:
    """An open record keeps itself and the calls made inside it. One that `waits` keeps its run."""
    if record is not None and record.get("waits"):
        return [key, record["run_id"], *filter(None, [record["thread_id"]])]
    return [key] if record is not None and record.get("open") else []


def _size(value: Any) -> int:
    """Roughly the bytes that a value keeps alive through containers and attributes."""
    size, seen, pending = 0, set(), [value]
    for each in pending:
        if id(each) in seen:
            continue
        seen.add(id(each))
        size += getsizeof(each, 0)
        if isinstance(each, dict):
            pending += [*each, *each.values()]
        elif isinstance(each, list | tuple | set | frozenset):
            pending += each
        elif not (isinstance(each, str | int | float) or callable(each)):
            pending += getattr(each, "__dict__", {}).values()
    return size
