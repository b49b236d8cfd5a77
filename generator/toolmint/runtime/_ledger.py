"""Stage: write one entry for each call, whatever came of it."""

from datetime import UTC, datetime
from typing import Any

from ._errors import CallError, is_control_flow
from ._flight import Flight, logger
from ._results import as_json_or_text
from ._store import LedgerEntry, Outcome


async def record(
    flight: Flight, started_at: datetime, result: Any, error: BaseException | None
) -> None:
    context, store = flight.context, flight.services.store
    try:
        payloads = {}
        if flight.spec.policy.record_payloads:
            message = str(error) if isinstance(error, CallError) else None
            payloads = {"args": flight.args, "result": as_json_or_text(result), "error": message}
        entry = LedgerEntry(
            call_id=context.call_id,
            run_id=context.run_id,
            thread_id=context.thread_id,
            tool=flight.spec.name,
            started_at=started_at,
            finished_at=datetime.now(UTC),
            outcome=_outcome(flight, error),
            attempts=flight.attempts,
            cache_hit=flight.cache_hit,
            replayed=flight.replayed,
            approval=flight.approval,
            **payloads,
        )
        await flight.using(store, store.append, entry)
    except Exception:
        logger.exception("The ledger failed for call %r of %r", context.call_id, flight.spec.name)


def _outcome(flight: Flight, error: BaseException | None) -> Outcome:
    if error is None:
        return "answered" if flight.answered else "ok"
    if isinstance(error, CallError):
        return error._outcome
    if is_control_flow(error):
        return "pending" if flight.approval == "pending" else "interrupted"
    return "failed" if isinstance(error, Exception) else "cancelled"
