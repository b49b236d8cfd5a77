"""The stages of a call, in their order."""

from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeVar
from uuid import UUID

from toolmint._json import NotJson, copy_json

from .._context import CURRENT, fresh_id
from .._errors import (
    CallError,
    Refusal,
    ToolFailed,
    ToolNotFound,
    WrongCaller,
    hide_from_model,
    is_pause,
    misconfigured,
)
from .._hooks import wrappers_in
from .._tool.definition import signature_of
from .._tool.registry import MissingTool
from .._tool.spec import Answer, server_behind
from . import approval, hooks, ledger, once, reconciling, replay, run_limits
from .attempts import attempts
from .cache import cached
from .claiming import Claimer, needs_claim
from .invocation import Invocation
from .validation import refuse_supplied, validated, values_of

T = TypeVar("T")


async def run(call: Invocation, arguments: object) -> Any:
    if not call.services.hooks:
        return await _recorded(call, arguments)
    with ExitStack() as stack:
        for wrapper in wrappers_in(call.services.hooks):
            stack.enter_context(wrapper(call))
        return await _recorded(call, arguments)


async def _recorded(call: Invocation, arguments: object) -> Any:
    if call.task is not None:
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


async def _with_hooks(call: Invocation, sent: object) -> Any:
    try:
        if call.services.principal or call.context.principal:
            await _identify(call)
        if call.task is not None:
            await call.task.enter(call)
        result = await _outcome(call, sent)
        return await hooks.after(call, result) if call.services.hooks else result
    except CallError as error:
        if is_pause(error) or not (answer := await hooks.on_error(call, error)):
            raise
    return await hooks.after(call, answer.result)


async def _identify(call: Invocation) -> None:
    scope, function = call.scope, call.services.principal
    if function is not None and scope.outer_principal is None:
        given = await _from_context(call, _principal(call, function))
        call.context = replace(call.context, principal=given)
        CURRENT.set(call.context)
    # In a graph the call stays the same call, so that another principal cannot repeat it.
    is_in_graph = any(each.identity.origin for each in (scope, *scope.outer))
    if not is_in_graph and not (scope.parent and scope.outer_principal):
        scope.principal = call.context.principal


async def _principal(call: Invocation, function: Any) -> str:
    given = await call.consult("principal function", function, call.context)
    is_name = isinstance(given, str | int | UUID) and not isinstance(given, bool)
    if not (is_name and str(given).strip()):
        raise misconfigured(
            f"{call.spec.name} did not run: the principal function gave "
            f"{type(given).__name__ if given else repr(given)}, not a user's id."
        )
    return str(given)


async def _from_context(call: Invocation, finding: Awaitable[T]) -> T:
    """A resume that lacks its context must stay paused, and no model must hear of a failure."""
    try:
        return await finding
    except ToolFailed as error:
        if call.task is None or not call.task.is_resumed:
            raise
        raise WrongCaller(
            f"{call.spec.name} did not run: the context no longer says whose call it is. "
            "Resume the graph with the asker's context."
        ) from error


async def _outcome(call: Invocation, sent: object) -> Any:
    """Nothing may refuse a call that has run: its caller must hear what came of it."""
    spec, whole = call.spec, sent
    if spec.definition.bound:
        values = await _from_context(call, values_of(call, spec.definition.bound, spec.bound))
        whole = {**sent, **values} if isinstance(sent, dict) else sent
        if call.task is not None:
            await call.task.require_same_bound(call, values)
    has_keys = spec.policy.once_per is not None or spec.policy.cache_ttl is not None
    if has_keys and callable(function := server_behind(spec)):
        server = await _from_context(
            call, call.consult("base_url function", function, call.context)
        )
        call.scope.server = str(server)
    has_checks = run_limits.is_limited(call) or call.is_gated or spec.policy.once_per is not None
    claimer = Claimer(call) if needs_claim(call, has_checks) else None
    try:
        if isinstance(spec, MissingTool):
            raise ToolNotFound(spec.definition.description)
        if signature_of(spec.definition).refuses_keys:
            refuse_supplied(spec, sent)
        call.args = call.scope.arguments = validated(spec, whole)
        if claimer:
            await claimer.find(sent)
        answer = await hooks.before(call) if call.services.hooks else None
    except CallError as error:
        if claimer and not is_pause(error) and await _has_run(call, claimer, sent, whole):
            return claimer.replay()
        if claimer and call.args is not None and call.keeps_refusal and isinstance(error, Refusal):
            if not await replay.take(call, claimer, has_checks=True):
                return claimer.replay()
            await claimer.fail(error)
        raise
    if answer is None:
        return await _once(call, claimer, has_checks)
    if claimer and await claimer.has_outcome():
        return claimer.replay()
    call.answered = True
    return answer.result


async def _has_run(call: Invocation, claimer: Claimer, sent: object, whole: object) -> bool:
    if call.scope.arguments is None:
        with suppress(NotJson):
            call.scope.arguments = copy_json(whole)
        if not isinstance(call.scope.arguments, dict):
            return False
        await claimer.find(sent)
    if has_run := await claimer.has_outcome():
        call.args = call.args or call.scope.arguments
    return has_run


async def _once(call: Invocation, claimer: Claimer | None, has_checks: bool) -> Any:
    if call.task is not None and not call.spec.read_only:
        await call.task.before_write(call)
    if claimer is None:
        answer = await _admit(call, None) if has_checks else None
        return answer.result if answer else await _execute(call, None)
    if not await replay.take(call, claimer, has_checks=has_checks):
        return claimer.replay()
    try:
        if (has_checks or call.scope.within) and (answer := await _admit(call, claimer)):
            await claimer.fail(None)
            return answer.result
        if not await claimer.start():
            return claimer.replay()
        if claimer.once_key is not None:
            await once.reserve(call, claimer)
        if call.task is not None and not call.spec.read_only:
            call.task.note_write(call)
        result = await _execute(call, claimer)
    except BaseException as error:
        call.note_ending(error)
        await claimer.fail(error)
        if call.scope.within is None and call.scope.loose_reads and not is_pause(error):
            await call.finish(replay.forget, call.scope.loose_reads)
        raise
    return await claimer.succeed(result)


async def _admit(call: Invocation, claimer: Claimer | None) -> Answer | None:
    """Return a hook's answer to an edited call, if there is one.

    A call counts only once it is approved, so the limits are asked on both sides of that.
    """
    claim, claim_id = (claimer.claim, claimer.key) if claimer else (None, None)
    must_count = run_limits.is_limited(call) and not (claim and claim.counted)
    # A rule may change its mind, but a question that was put must have its answer.
    was_asked = bool(claim and claim.asked and call.is_gated)
    must_ask = was_asked or await approval.is_needed(call)
    if must_ask or replay.is_checked(call):
        if must_count:
            await run_limits.check(call, claim_id)
        if claimer and not was_asked:
            await once.check(call, claimer)
    if claimer:
        await replay.require_same_writes(call, claimer)
    if must_ask:
        claimant, stored = (claim.claimant, claim.decision) if claim else (fresh_id(), None)
        if answer := await approval.approve(call, claimant, stored):
            call.answered = True
            return answer
    if claimer:
        await once.check(call, claimer)
    if must_count:
        await run_limits.count(call, claim_id)
    return None


async def _execute(call: Invocation, claimer: Claimer | None) -> Any:
    policy = call.spec.policy
    is_cached = policy.cache_ttl is not None and not call.scope.is_lookup
    stage = cached if is_cached else attempts
    call.scope.replays = claimer is not None or call.task is not None
    try:
        if policy.reconcile is None:
            return await stage(call)
        return await reconciling.reconciled(call, stage, claimer.renew if claimer else None)
    finally:
        call.scope.replays = False  # A hook's own reads must be fresh.
