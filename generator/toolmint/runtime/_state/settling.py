"""What an operator does about calls whose outcome is unknown."""

from dataclasses import dataclass
from datetime import UTC, datetime

from .claims import CLAIMS, OPERATOR, TRANSITIONS, Claim, Event
from .once import follow
from .store import Record, Store

_SHOWN = ("tool", "call_id", "run_id", "thread_id", "principal")


@dataclass(frozen=True, kw_only=True)
class UnsettledCall:
    """A call that may or may not have had its effect. `id` is its handler's idempotency key."""

    id: str
    tool: str
    call_id: str
    run_id: str
    thread_id: str | None
    started_at: datetime
    principal: str | None = None


def unsettled(store: Store) -> list[UnsettledCall]:
    claims = {key: Claim.from_record(each) for key, each in store.open_records(CLAIMS).items()}
    calls = [
        UnsettledCall(
            id=key,
            started_at=datetime.fromtimestamp(claim.started_at, UTC),
            **{name: getattr(claim, name) for name in _SHOWN},
        )
        for key, claim in claims.items()
        if claim.by_now().state == "unknown"
    ]
    return sorted(calls, key=lambda call: call.started_at)


def settle(store: Store, claim_id: str, event: Event, result: object = None) -> None:
    def settled(record: Record | None) -> Record:
        if record is None:
            raise LookupError(f"There is no claim {claim_id!r}.")
        claim = Claim.from_record(record).by_now()
        if claim.state not in TRANSITIONS[event]:
            raise LookupError(f"The claim {claim_id!r} needs no settling: it is {claim.state}.")
        return claim.after(event, owner=OPERATOR, result=result).to_record()

    record = store.update(CLAIMS, claim_id, settled)
    assert record is not None
    follow(store, claim_id, Claim.from_record(record))
