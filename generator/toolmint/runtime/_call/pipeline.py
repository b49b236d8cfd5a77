"""The stages of a call, in their order."""

from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from .._context import CURRENT, fresh_id
from .._errors import CallError, Refusal, hide_from_model, is_pause
from .._hooks import Answer
from .invocation import Invocation
from .stages import approval, hooks, ledger, once, principals, run_limits
from .stages.attempts import attempts
from .stages.cache import cached
from .stages.claiming import Claimer, needs_claim
from .stages.lookup import require_found
from .stages.validation import refuse_supplied, validated, values_of


async def run(call: Invocation, arguments: object) -> Any:
    if not call.services.hooks:
        return await _recorded(call, arguments)
    with ExitStack() as stack:
        for hook in call.services.hooks:
            if hook._around is not None:
                stack.enter_context(hook._around(call))
        return await _recorded(call, arguments)


async def _recorded(call: Invocation, arguments: object) -> Any:
    if call.context._task is not None:
        call.scope.variables = copy_context()
    token = CURRENT.set(call.context)
    try:
        result = await _with_hooks(call, arguments)
    except BaseException as error:
        if isinstance(error, CallError):
            error.call_id = call.context.call_id
        call.note_ending(error)
        await ledger.record(call, None, error)
        if isinstance(error, CallError) and call.context.runtime is not None:
            hide_from_model(error)
        raise
    else:
        await ledger.record(call, result, None)
        return result
    finally:
        CURRENT.reset(token)
        call.driver.checkpoint()


async def _with_hooks(call: Invocation, arguments: object) -> Any:
    try:
        if call.services.principal or call.context.principal:
            await principals.identify(call)
        require_found(call.spec)
        call.args = call.scope.arguments = await _arguments(call, arguments)
        has_checks = run_limits.is_limited(call) or call.spec._is_gated
        has_checks |= call.spec.policy.once_per is not None
        claimer = Claimer(call) if needs_claim(call, has_checks) else None
        if claimer:
            await claimer.find()
        answer = await _before(call, claimer) if call.services.hooks else None
        result = answer.result if answer else await _once(call, claimer, has_checks)
        return await hooks.after(call, result)
    except CallError as error:
        if is_pause(error) or not (answer := await hooks.on_error(call, error)):
            raise
    return await hooks.after(call, answer.result)


async def _arguments(call: Invocation, sent: object) -> Any:
    spec = call.spec
    if not (spec.definition.bound or spec.definition.reserved):
        return validated(spec, sent)
    refuse_supplied(spec, sent)

    async def whole() -> Any:
        values = await values_of(call, spec.definition.bound, spec.bound)
        return validated(spec, {**sent, **values} if isinstance(sent, dict) else sent)

    return await principals.same_bound(call, whole())


async def _before(call: Invocation, claimer: Claimer | None) -> Answer | None:
    """It is too late to stop a call that has run: the model must hear what came of it."""
    try:
        answer = await hooks.before(call)
    except Refusal:
        if not (claimer and await claimer.is_done()):
            raise
        return None
    if answer and claimer and await claimer.is_done():
        answer, call.answered = None, False
    return answer


async def _once(call: Invocation, claimer: Claimer | None, has_checks: bool) -> Any:
    if claimer is None:
        if has_checks:
            await _admit(call, None)
        return await _execute(call)
    if not await claimer.take(has_checks=has_checks):
        await approval.keep_turn(call)
        return claimer.replay()
    try:
        key = await _admit(call, claimer)
        if not await claimer.start(key):
            return claimer.replay()
        if key is not None:
            await once.reserve(call, key, claimer.key, claimer.claim)
        result = await _execute(call)
    except BaseException as error:
        call.note_ending(error)
        await claimer.fail(error)
        raise
    return await claimer.succeed(result)


async def _admit(call: Invocation, claimer: Claimer | None) -> str | None:
    """Return the call's `once_per` key.

    A call counts only once it is approved, so the limits are asked on both sides of that.
    """
    claim, claim_id = (claimer.claim, claimer.key) if claimer else (None, None)
    must_count = run_limits.is_limited(call) and not (claim and claim.counted)
    # A rule may change its mind, but a question that was put must have its answer.
    was_asked = bool(claim and claim.asked and call.spec._is_gated)
    if was_asked or await approval.is_needed(call):
        try:
            if must_count:
                await run_limits.check(call, claim_id)
        except Refusal:
            await approval.keep_turn(call)  # Or the node's next `interrupt` would get the answer.
            raise
        if not was_asked:
            await once.checked_key(call)
        await approval.approve(call, claim.claimant if claim else fresh_id())
    key = await once.checked_key(call)
    if must_count:
        await run_limits.count(call, claim_id)
    return key


async def _execute(call: Invocation) -> Any:
    return await (attempts if call.spec.policy.cache_ttl is None else cached)(call)
