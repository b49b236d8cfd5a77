"""Where an executor keeps its state: records that change atomically, and the ledger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias

ONCE = "once"
"""The kind of record that holds a `once_per` key. No store may forget one unasked."""

NEW_KEYS_ONLY = ("format", "keys")
"""The kind and key of a record which says that no release up to 0.2 has used the store."""

Record: TypeAlias = Mapping[str, Any]
Change: TypeAlias = Callable[[Record | None], Record | None]

_Refused = Literal["not_found", "invalid", "blocked", "limited", "denied", "pending", "error"]
_Broken = Literal["timeout", "failed", "unknown", "interrupted", "cancelled"]
Outcome: TypeAlias = Literal["ok", "answered", _Refused, _Broken, "settled", "released"]
Approval: TypeAlias = Literal["approved", "edited", "denied", "pending"]


@dataclass(frozen=True, kw_only=True, slots=True)
class LedgerEntry:
    """The ledger's record of one call, whatever came of it. `Executor.ledger` returns these."""

    call_id: str
    """The call's id. A call that is made again has one entry for each time."""

    run_id: str
    """The run that the call belongs to."""

    thread_id: str | None
    """The call's LangGraph thread, if it has one."""

    tool: str
    """The tool's name."""

    started_at: datetime
    """When the call reached the executor, in UTC."""

    finished_at: datetime
    """When the call ended, in UTC."""

    outcome: Outcome
    """How the call ended: `"ok"`, `"answered"` if a hook gave the result, or else the kind of error
    or interruption."""

    attempts: int
    """How many times the handler or session was tried."""

    cache_hit: bool
    """Whether the result came from the cache."""

    replayed: bool
    """Whether the call was a repeat, which got the stored outcome of the first."""

    approval: Approval | None
    """What the approver answered, or `None` if it was not asked or it failed."""

    args: Any = None
    """The arguments, if the call was approved or the policy has `record_payloads`."""

    result: Any = None
    """The result as JSON, if the policy has `record_payloads`."""

    error: str | None = None
    """The error's message, if the policy has `record_payloads`."""

    principal: str | None = None
    """The user on whose behalf the call was made, if there is one."""

    decided_by: str | None = None
    """The reviewer or the operator, if one was named; or `"reconcile"`, for that function."""

    idempotency_key: str | None = None
    """The key that an `HttpSession` sent, or else the one that the handler or session got. It is
    `None` in entries from before 0.3."""


class Store(Protocol):
    """Where an executor keeps its claims, run limits, approvals, cache and ledger.

    `MemoryStore` and `SqlStore` implement it. The methods of your own store may block, and are
    called from many threads. A record is JSON, except that its `result` may be whatever a handler
    returned.
    """

    def update(self, kind: str, key: str, change: Change) -> Record | None:
        """Atomically replace the record under `kind` and `key` with what `change` makes of it.

        It returns the new record. `None` stands for no record, both going in and coming out.
        `change` may be called more than once, and if it raises, nothing is written.
        """

    def open_records(self, kind: str) -> dict[str, Record]:
        """Return the records of this kind whose `open` is true, by key. They wait for someone."""

    def append(self, entry: LedgerEntry) -> None:
        """Add an entry to the ledger."""

    def entries(
        self, matching: Mapping[str, str], since: datetime | None, limit: int | None
    ) -> list[LedgerEntry]:
        """Return the ledger's last `limit` entries that match, oldest first.

        `matching` maps fields of `LedgerEntry` to the values that they must have, and `since` is
        the earliest `started_at`. `None` sets no bound.
        """


def unchanged(record: Record | None) -> Record | None:
    return record


Update: TypeAlias = tuple[str, str, Change]
"""The arguments of `Store.update`."""
Together: TypeAlias = Callable[[Sequence[Update], Sequence[LedgerEntry]], list[Any]]
"""Makes the updates and adds the entries. For each in turn, it gives the record or the error."""


def together_in(store: Store) -> Together | None:
    """How a store of ours puts several writes in one commit. A wrapper of one has no such way."""
    offer = getattr(type(store), "_offer_together", None)
    together: Together | None = offer and offer(store)
    return together
