"""Stage: write one entry for each call, whatever came of it."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from .._errors import CallError, is_control_flow, outcome_of
from .._state.store import LedgerEntry, Outcome
from .._tool.results import as_json_or_text
from .invocation import Invocation, Services, logger


async def record(call: Invocation, result: Any, error: BaseException | None) -> None:
    call.result = result
    if call.entry is None:  # Otherwise it was stored with the claim's outcome.
        call.entry = entry_of(call, result, error)
        await call.finish(_append, call.services, call.entry)


def _append(services: Services, entry: LedgerEntry) -> None:
    try:
        services.store.append(entry)
    except Exception as error:
        append_later(services, entry, error)


def append_later(services: Services, entry: LedgerEntry, error: BaseException) -> None:
    message = "The ledger failed for call %r of %r, and will be tried again"
    logger.error(message, entry.call_id, entry.tool, exc_info=error)
    services.process().backlog.add(partial(services.store.append, entry))


def entry_of(call: Invocation, result: Any, error: BaseException | None) -> LedgerEntry:
    context, payloads = call.context, {}
    if call.spec.policy.record_payloads:
        message = str(error) if isinstance(error, CallError) else None
        payloads = {"args": call.args, "result": as_json_or_text(result), "error": message}
    return LedgerEntry(
        call_id=context.call_id,
        run_id=context.run_id,
        thread_id=context.thread_id,
        tool=call.spec.name,
        started_at=call.started_at,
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


def _outcome(call: Invocation, error: BaseException | None) -> Outcome:
    if error is None:
        return "answered" if call.answered else "ok"
    if isinstance(error, CallError):
        return outcome_of(error)
    if is_control_flow(error):
        return "pending" if call.approval == "pending" else "interrupted"
    return "failed" if isinstance(error, Exception) else "cancelled"
