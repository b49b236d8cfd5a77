"""The stages of a call, in their order."""

from datetime import UTC, datetime
from typing import Any

from .._context import CURRENT, fresh_id
from .._errors import ApprovalPending, CallError, Refusal
from .._hooks import Answer
from . import approval, guards, hooks, ledger
from .attempts import attempts
from .cache import cached
from .claiming import Claimer, has_succeeded, needs_claim
from .invocation import Invocation
from .lookup import require_found
from .validation import validated


async def run(call: Invocation, arguments: object) -> Any:
    started_at, token = datetime.now(UTC), CURRENT.set(call.context)
    try:
        result = await _with_hooks(call, arguments)
    except BaseException as error:
        if isinstance(error, CallError):
            error.call_id = call.context.call_id
        await ledger.record(call, started_at, None, error)
        raise
    else:
        await ledger.record(call, started_at, result, None)
        return result
    finally:
        CURRENT.reset(token)
        call.driver.checkpoint()


async def _with_hooks(call: Invocation, arguments: object) -> Any:
    assert call.context._scope is not None
    try:
        require_found(call.spec)
        call.args = call.context._scope.arguments = validated(call.spec, arguments)
        answer = await _before(call) if call.services.hooks else None
        return await hooks.after(call, answer.result if answer else await _once(call))
    except CallError as error:
        is_pause = isinstance(error, ApprovalPending)
        if is_pause or not (answer := await hooks.on_error(call, error)):
            raise
    return await hooks.after(call, answer.result)


async def _before(call: Invocation) -> Answer | None:
    """It is too late to stop a call that has run: the model must hear what came of it."""
    try:
        answer = await hooks.before(call)
    except Refusal:
        if not await has_succeeded(call, _has_checks(call)):
            raise
        return None
    if answer and await has_succeeded(call, _has_checks(call)):
        answer, call.answered = None, False
    return answer


def _has_checks(call: Invocation) -> bool:
    return guards.is_guarded(call) or call.spec._is_gated


async def _once(call: Invocation) -> Any:
    has_checks = _has_checks(call)
    if not needs_claim(call, has_checks):
        if has_checks:
            await _admit(call, claimant=fresh_id(), is_counted=False)
        return await _execute(call)
    claimer = Claimer(call)
    if not await claimer.take(has_checks=has_checks):
        await approval.keep_turn(call)
        return claimer.replay()
    try:
        await _admit(call, claimer.claim.claimant, is_counted=claimer.claim.counted)
        await claimer.start()
        result = await _execute(call)
    except BaseException as error:
        await claimer.fail(error)
        raise
    return await claimer.succeed(result)


async def _admit(call: Invocation, claimant: str, *, is_counted: bool) -> None:
    """A call counts only once it is approved, so the guards are asked on both sides of that."""
    must_count = guards.is_guarded(call) and not is_counted
    if call.spec._is_gated:
        if must_count:
            await guards.check(call)
        await approval.approve(call, claimant)
    if must_count:
        await guards.count(call)


async def _execute(call: Invocation) -> Any:
    return await (attempts if call.spec.policy.cache_ttl is None else cached)(call)
