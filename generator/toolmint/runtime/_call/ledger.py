"""Stage: write one entry for each call, whatever came of it."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from toolmint._credentials import names_a_credential
from toolmint._echoes import MASK

from .._errors import CallError, is_control_flow, outcome_of
from .._state.settling import approval_in
from .._state.store import LedgerEntry, Outcome
from .._tool.results import as_json_or_text
from .invocation import Invocation, Services, logger


async def record(call: Invocation, result: Any, error: BaseException | None) -> None:
    call.result = result
    if call.entry is None:  # Otherwise it was stored with the claim's outcome.
        call.entry = entry_of(call, result, error)
        await call.finish(append, call.services, call.entry)


def append(services: Services, *entries: LedgerEntry) -> None:
    for entry in entries:
        try:
            services.store.append(entry)
        except Exception as error:
            append_later(services, entry, error)


def append_later(services: Services, entry: LedgerEntry, error: BaseException) -> None:
    message = "The ledger failed for call %r of %r, and will be tried again"
    logger.error(message, entry.call_id, entry.tool, exc_info=error)
    services.process().backlog.add(partial(services.store.append, entry))


def entry_of(call: Invocation, result: Any, error: BaseException | None) -> LedgerEntry:
    told: dict[str, Any] = {"approval": call.approval, "decided_by": call.decided_by}
    told |= approval_in(call.decision)
    if call.spec.policy.record_payloads:
        message = str(error) if isinstance(error, CallError) else None
        told |= {
            "args": without_credentials(call.args),
            "result": as_json_or_text(result),
            "error": message,
        }
    return LedgerEntry(
        **ids_of(call),
        started_at=call.started_at,
        finished_at=datetime.now(UTC),
        outcome=_outcome(call, error),
        attempts=call.attempts,
        cache_hit=call.cache_hit,
        replayed=call.replayed,
        **told,
    )


def ids_of(call: Invocation) -> dict[str, Any]:
    context = call.context
    return {
        "tool": call.spec.name,
        "call_id": context.call_id,
        "run_id": context.run_id,
        "thread_id": context.thread_id,
        "principal": context.principal,
        "idempotency_key": call.scope.sent_key or context.idempotency_key,
    }


def without_credentials(value: Any) -> Any:
    """A model may send one too, such as a new user's password."""
    if isinstance(value, list):
        return [*map(without_credentials, value)]
    if not isinstance(value, dict):
        return value
    return {k: MASK if names_a_credential(k) else without_credentials(v) for k, v in value.items()}


def _outcome(call: Invocation, error: BaseException | None) -> Outcome:
    if error is None:
        return "answered" if call.answered else "ok"
    if isinstance(error, CallError):
        return outcome_of(error)
    if is_control_flow(error):
        return "pending" if call.approval == "pending" else "interrupted"
    return "failed" if isinstance(error, Exception) else "cancelled"
