"""Stage: write one entry for each call, whatever came of it."""

from datetime import UTC, datetime
from typing import Any

from ..._errors import CallError, is_control_flow
from ..._state.store import LedgerEntry, Outcome
from ..._tool.results import as_json_or_text
from ..invocation import Invocation, logger


async def record(
    call: Invocation, started_at: datetime, result: Any, error: BaseException | None
) -> None:
    context, store, call.result = call.context, call.services.store, result
    try:
        payloads = {}
        if call.spec.policy.record_payloads:
            message = str(error) if isinstance(error, CallError) else None
            payloads = {"args": call.args, "result": as_json_or_text(result), "error": message}
        call.entry = entry = LedgerEntry(
            call_id=context.call_id,
            run_id=context.run_id,
            thread_id=context.thread_id,
            tool=call.spec.name,
            started_at=started_at,
            finished_at=datetime.now(UTC),
            outcome=_outcome(call, error),
            attempts=call.attempts,
            cache_hit=call.cache_hit,
            replayed=call.replayed,
            approval=call.approval,
            principal=context.principal,
            decided_by=call.decided_by,
            **payloads,
        )
        await call.using(store, store.append, entry)
    except Exception:
        logger.exception("The ledger failed for call %r of %r", context.call_id, call.spec.name)


def _outcome(call: Invocation, error: BaseException | None) -> Outcome:
    if error is None:
        return "answered" if call.answered else "ok"
    if isinstance(error, CallError):
        return error._outcome
    if is_control_flow(error):
        return "pending" if call.approval == "pending" else "interrupted"
    return "failed" if isinstance(error, Exception) else "cancelled"
