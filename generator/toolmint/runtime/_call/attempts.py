"""Stage: run the handler, say what came of each attempt, and try again where that is safe."""

import random
import time
from collections.abc import Iterator
from typing import Any

from toolmint._json import copy_json

from .._errors import (
    IN_DOUBT,
    CallError,
    NotDelivered,
    OutcomeUnknown,
    Refusal,
    ToolFailed,
    ToolResultInvalid,
    ToolTimeout,
    as_call_error,
    instead_of,
    is_pause,
    misconfigured,
    model_text,
    says_no_effect,
    telling_model,
    wait_of,
)
from .._scopes import Effect
from .._tool.spec import Policy
from .._waiting.drivers import Expired, Semaphore, WouldDeadlock
from . import credentials
from .delivery import attached_to
from .invocation import Invocation

_jitter = random.SystemRandom()


async def attempts(call: Invocation) -> Any:
    policy, doubt = call.spec.policy, None
    waits, from_hooks = pauses(policy, policy.retries), call.scope.made.copy()
    call.scope.started_at = time.monotonic()
    while True:
        try:
            result = await _attempt(call)
            if call.scope.attached:
                call.extras.artifact = credentials.hidden(call, attached_to(result, call.context))
            return credentials.hidden(call, result) if call.secrets else result
        except CallError as error:
            pause = next(waits, None) if _may_retry(call, error) else None
            if pause is None:
                # That the last attempt never left says nothing of those before it.
                raise doubt if doubt and _never_left(error) else error  # noqa: B904
            if not says_no_effect(error) and not call.spec.read_only:
                doubt, call.scope.was_in_doubt = error, True
            await call.driver.sleep(max(pause, wait_of(error) or 0))
        call.start_again(from_hooks)


def _never_left(error: CallError) -> bool:
    is_turned_away = isinstance(error, Refusal) and wait_of(error) is not None
    return is_turned_away or isinstance(error, NotDelivered)


def _may_retry(call: Invocation, error: CallError) -> bool:
    if (wait_of(error) or 0) > call.spec.policy.max_backoff:
        return False
    if _never_left(error):
        return error.call_id is None  # An inner call has had its own retries.
    is_passing = isinstance(error, ToolTimeout | ToolFailed | OutcomeUnknown)
    return is_passing and call.may_repeat and not isinstance(error, ToolResultInvalid)


def pauses(policy: Policy, retries: int) -> Iterator[float]:
    longest = policy.backoff
    for _ in range(retries):
        longest = min(longest, policy.max_backoff)
        yield _jitter.uniform(longest / 2, longest)
        longest *= 2


async def _attempt(call: Invocation) -> Any:
    name, policy, driver = call.spec.name, call.spec.policy, call.driver
    if policy.max_concurrency is None:
        return await _run_handler(call)
    limit = policy.max_concurrency
    known, key = call.services.process().semaphores, (name, limit)
    semaphore = known.get(key) or known.setdefault(key, Semaphore(limit))
    try:
        await semaphore.enter(driver, policy.timeout)
    except Expired:
        raise ToolTimeout(f"{name} timed out behind earlier calls that never ended.") from None
    except WouldDeadlock:
        raise misconfigured(
            f"{name} did not run: tasks of the event loop that this sync call blocks "
            "hold its slots. Call it asynchronously."
        ) from None
    driver.thread = None  # Until now it may have been a hook's.
    try:
        return await _run_handler(call)
    finally:
        semaphore.leave(driver)


async def _run_handler(call: Invocation) -> Any:
    spec, driver, timeout = call.spec, call.driver, call.spec.policy.timeout
    arguments = await credentials.added(call) if spec.credentials else copy_json(call.args)
    driver.checkpoint()
    call.scope.effects.clear()  # Those were a hook's.
    call.scope.sent, call.scope.is_withdrawn = call.args, False
    call.attempts += 1
    call.tell_outer_calls(True)
    try:
        return await driver.call(spec.handler, arguments, call.context, timeout=timeout)
    except BaseException as raised:
        thread, error = driver.thread, raised
        is_unsent = call.scope.is_withdrawn and {*call.scope.effects.values()} <= {Effect.NONE}
        is_unsent = is_unsent or (thread is not None and thread.cancelled())
        if is_unsent and isinstance(raised, Expired) and not call.is_harmless:
            error = NotDelivered(f"{spec.name} did not run: it was not sent within {timeout:g} s.")
        elif isinstance(raised, Expired):
            error = ToolTimeout(
                f"{spec.name} timed out after {timeout:g} s. It may still have had its effect."
            )
            error.__cause__ = TimeoutError()
        if is_unsent:
            call.attempts -= 1
        elif thread is not None and (
            isinstance(raised, Expired) or not isinstance(raised, Exception)
        ):
            call.abandoned = thread  # It will speak for itself.
        else:
            error = judged(call, error)
        has_run = isinstance(error, ToolResultInvalid) or call.scope.has_inner_write
        call.tell_outer_calls(has_run or call.is_in_doubt or call.abandoned is not None)
        raise error  # noqa: B904


def judged(call: Invocation, raised: BaseException) -> BaseException:
    """Return what a handler's error means, and note whether it leaves the call in doubt."""
    name, failure = call.spec.name, f"{call.spec.name} failed with {type(raised).__name__}."
    error = as_call_error(raised, failure)
    if isinstance(error, CallError):
        credentials.hide_in(call, error)
    if call.is_harmless and isinstance(error, OutcomeUnknown):
        return instead_of(error, telling_model(ToolFailed(f"{failure} {error}"), failure))
    if call.is_harmless or isinstance(error, ToolResultInvalid) or _did_nothing(call, error):
        return error
    call.is_in_doubt = True
    if isinstance(error, Refusal | NotDelivered):
        return instead_of(error, OutcomeUnknown(f"{name} failed after part of it ran: {error}"))
    if type(error) is ToolFailed and not call.may_repeat and error.call_id is None:
        telling_model(error, f"{model_text(error)} {IN_DOUBT}")
    return error


def _did_nothing(call: Invocation, error: BaseException) -> bool:
    """Whether the error's word that the call can be made again agrees with what the handler did."""
    effects = [*call.scope.effects.values()]
    if is_pause(error):
        return {*effects} <= {Effect.NONE, Effect.INNER_WRITE}
    # A handler may read the reply to its last request as a refusal, as `EnvelopeSession` does.
    is_own_refusal = isinstance(error, Refusal) and error.call_id is None
    if is_own_refusal and effects[-1:] == [Effect.REPLY]:
        effects.pop()
    return says_no_effect(error) and {*effects} <= {Effect.NONE} and not call.scope.is_partial
