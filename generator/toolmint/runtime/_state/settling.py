"""List the calls that are in doubt, and record what was found out about them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from .claims import CLAIMS, OPERATOR, TRANSITIONS, Claim, Event, update_once_key
from .store import LedgerEntry, Outcome, Record, Store

_OUTCOMES: dict[Event, Outcome] = {"settle": "settled", "release": "released"}
_SHOWN = ("tool", "call_id", "run_id", "thread_id", "principal")


@dataclass(frozen=True, kw_only=True)
class UnsettledCall:
    """A call in doubt: it may or may not have had its effect. `Executor.unsettled` lists these."""

    id: str
    """The id of the call's claim, for `Executor.settle` or `Executor.release`."""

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

    idempotency_key: str | None = None
    """The key that it was sent with, so look for it in the system that was called. It is mostly the
    same as `id`."""


def unsettled(store: Store) -> list[UnsettledCall]:
    claims = {key: Claim.from_record(each) for key, each in store.open_records(CLAIMS).items()}
    calls = [
        UnsettledCall(
            id=key,
            started_at=datetime.fromtimestamp(claim.started_at, UTC),
            **_ids_of(key, claim),
        )
        for key, claim in claims.items()
        if claim.by_now().state == "unknown"
    ]
    return sorted(calls, key=lambda call: call.started_at)


def _ids_of(claim_id: str, claim: Claim) -> dict[str, Any]:
    shown = {name: getattr(claim, name) for name in _SHOWN}
    return shown | {"idempotency_key": claim.sent_key or claim_id}


def settle(
    store: Store,
    claim_id: str,
    event: Event,
    result: object,
    by: str | None,
    check: Callable[[Claim], None],
) -> list[LedgerEntry]:
    """Return the entries that the ledger must get. `check` may refuse, by raising."""
    found: list[Claim] = []

    def settled(record: Record | None) -> Record:
        if record is None:
            raise LookupError(f"There is no claim {claim_id!r}.")
        found.append(claim := Claim.from_record(record))
        claim = claim.by_now()
        if claim.is_partial and claim.state == "free":  # Its pause may have been abandoned.
            claim = claim.changed(state="unknown")
        if claim.state not in TRANSITIONS[event]:
            raise LookupError(f"The claim {claim_id!r} needs no settling: it is {claim.state}.")
        check(claim)
        changes = {"owner": OPERATOR, "result": result, "is_partial": False, "is_at_work": False}
        return claim.after(event, **changes).to_record()

    record = store.update(CLAIMS, claim_id, settled)
    assert record is not None
    update_once_key(store, claim_id, Claim.from_record(record))
    return _entries(claim_id, found[-1], event, by)


def entry_for(event: Event, by: str | None, **ids: Any) -> LedgerEntry:
    """It says that the call with these ids was settled or released."""
    now = datetime.now(UTC)
    return LedgerEntry(
        **ids,
        started_at=now,
        finished_at=now,
        outcome=_OUTCOMES[event],
        attempts=0,
        cache_hit=False,
        replayed=False,
        approval=None,
        decided_by=by,
    )


def _entries(claim_id: str, claim: Claim, event: Event, by: str | None) -> list[LedgerEntry]:
    entry = entry_for(event, by, **_ids_of(claim_id, claim))
    if claim.state != "running":
        return [entry]
    # Its worker died, and left no entry to say who had approved it.
    started = datetime.fromtimestamp(claim.started_at, UTC)
    lost = replace(
        entry, outcome="unknown", started_at=started, finished_at=started, decided_by=None
    )
    return [replace(lost, **approval_in(claim.decision)), entry]


def approval_in(decision: Record | None) -> dict[str, Any]:
    """The fields of a ledger entry that say who approved which arguments."""
    if decision is None:
        return {}
    approval = "approved" if decision["edited_args"] is None else "edited"
    return {"approval": approval, "decided_by": decision["by"], "args": decision.get("approved")}
