"""The stages of a call, in their order."""

from datetime import UTC, datetime
from typing import Any

from . import _approval, _guards, _hooks, _ledger
from ._attempts import attempts
from ._cache import cached
from ._claims import Claim, has_succeeded, needs_claim
from ._context import CURRENT, fresh_id
from ._errors import ApprovalPending, CallError, Refusal
from ._flight import Flight
from ._lookup import require_found
from ._validation import validated


async def run(flight: Flight, arguments: object) -> Any:
    started_at, token = datetime.now(UTC), CURRENT.set(flight.context)
    try:
        result = await _with_hooks(flight, arguments)
    except BaseException as error:
        if isinstance(error, CallError):
            error.call_id = flight.context.call_id
        await _ledger.record(flight, started_at, None, error)
        raise
    else:
        await _ledger.record(flight, started_at, result, None)
        return result
    finally:
        CURRENT.reset(token)
        flight.driver.checkpoint()


async def _with_hooks(flight: Flight, arguments: object) -> Any:
    assert flight.context._call is not None
    try:
        require_found(flight.spec)
        flight.args = flight.context._call.arguments = validated(flight.spec, arguments)
        answer = await _before(flight) if flight.services.hooks else None
        return await _hooks.after(flight, answer.result if answer else await _once(flight))
    except CallError as error:
        is_pause = isinstance(error, ApprovalPending)
        if is_pause or not (answer := await _hooks.on_error(flight, error)):
            raise
    return await _hooks.after(flight, answer.result)


async def _before(flight: Flight) -> _hooks.Answer | None:
    """It is too late to stop a call that has run: the model must hear what came of it."""
    try:
        answer = await _hooks.before(flight)
    except Refusal:
        if not await has_succeeded(flight, _has_checks(flight)):
            raise
        return None
    if answer and await has_succeeded(flight, _has_checks(flight)):
        answer, flight.answered = None, False
    return answer


def _has_checks(flight: Flight) -> bool:
    return _guards.is_guarded(flight) or _approval.is_gated(flight.spec)


async def _once(flight: Flight) -> Any:
    has_checks = _has_checks(flight)
    if not needs_claim(flight, has_checks):
        if has_checks:
            await _admit(flight, claimant=fresh_id(), is_counted=False)
        return await _execute(flight)
    claim = Claim(flight)
    if not await claim.take(has_checks=has_checks):
        await _approval.keep_turn(flight)
        return claim.replay()
    try:
        await _admit(flight, claim.record["claimant"], is_counted=claim.record["counted"])
        await claim.start()
        result = await _execute(flight)
    except BaseException as error:
        await claim.fail(error)
        raise
    return await claim.succeed(result)


async def _admit(flight: Flight, claimant: str, *, is_counted: bool) -> None:
    """A call counts only once it is approved, so the guards are asked on both sides of that."""
    must_count = _guards.is_guarded(flight) and not is_counted
    if _approval.is_gated(flight.spec):
        if must_count:
            await _guards.check(flight)
        await _approval.approve(flight, claimant)
    if must_count:
        await _guards.count(flight)


async def _execute(flight: Flight) -> Any:
    if flight.spec.policy.cache_ttl is None:
        return await attempts(flight)
    return await cached(flight, attempts)
