"""What an operator does about calls whose outcome is unknown."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ._claims import KIND, is_unknown
from ._store import Record, Store


@dataclass(frozen=True, kw_only=True)
class UnsettledCall:
    """A call that may or may not have had its effect. `id` is its handler's idempotency key."""

    id: str
    tool: str
    call_id: str
    run_id: str
    thread_id: str | None
    started_at: datetime


def unsettled(store: Store) -> list[UnsettledCall]:
    calls = [
        UnsettledCall(
            id=key,
            started_at=datetime.fromtimestamp(record["started_at"], UTC),
            **{name: record[name] for name in ("tool", "call_id", "run_id", "thread_id")},
        )
        for key, record in store.open_records(KIND).items()
        if is_unknown(record)
    ]
    return sorted(calls, key=lambda call: call.started_at)


def settle(store: Store, claim_id: str, fields: Record) -> None:
    def settled(record: Record | None) -> Record:
        if record is None:
            raise LookupError(f"There is no claim {claim_id!r}.")
        if record["state"] != "failed" and not is_unknown(record):
            raise LookupError(f"The claim {claim_id!r} needs no settling: it is {record['state']}.")
        return {**record, "owner": "operator", "open": False, "error": None, **fields}

    store.update(KIND, claim_id, settled)
