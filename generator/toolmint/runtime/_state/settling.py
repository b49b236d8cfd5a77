"""What an operator does about calls that are in doubt."""

from dataclasses import dataclass
from datetime import UTC, datetime

from .claims import CLAIMS, OPERATOR, TRANSITIONS, Claim, Event, update_once_key
from .store import Record, Store

_SHOWN = ("tool", "call_id", "run_id", "thread_id", "principal")


@dataclass(frozen=True, kw_only=True)
class UnsettledCall:
    """A call in doubt: it may or may not have had its effect. `Executor.unsettled` lists these."""

    id: str
    """The id of the call's claim, for `Executor.settle` or `Executor.release`. It is also the
    `idempotency_key` that the handler got, so look for it in the system that was called."""

    tool: str
    """The tool's name."""

    call_id: str
    """The call's id."""

    run_id: str
    """The run that the call belongs to."""

    thread_id: str | None
    """The call's LangGraph thread, if it has one."""

    started_at: datetime
    """When the call started, in UTC."""

    principal: str | None = None
    """The user on whose behalf the call was made, if there is one."""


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
        if claim.is_partial and claim.state == "free":  # Its pause may have been abandoned.
            claim = claim.changed(state="unknown")
        if claim.state not in TRANSITIONS[event]:
            raise LookupError(f"The claim {claim_id!r} needs no settling: it is {claim.state}.")
        return claim.after(event, owner=OPERATOR, result=result, is_partial=False).to_record()

    record = store.update(CLAIMS, claim_id, settled)
    assert record is not None
    update_once_key(store, claim_id, Claim.from_record(record))
