"""Stage: run the handler, with a timeout for each attempt and pauses between them."""

import inspect
import os
import random
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from toolmint._schema.values import copy_json

from ..._context import CURRENT, CallContext, current_context
from ..._errors import (
    CallError,
    NotDelivered,
    OutcomeUnknown,
    Refusal,
    ToolFailed,
    ToolResultInvalid,
    ToolTimeout,
    as_call_error,
    leaves_doubt,
    misconfigured,
    with_doubt,
)
from ..._tool.spec import Policy, ToolSpec
from ..._waiting.drivers import Expired
from ..._waiting.semaphore import Semaphore, WouldDeadlock
from ..extras import attached_to
from ..invocation import Invocation
from .validation import values_of, whole_call

_jitter = random.SystemRandom()


async def attempts(call: Invocation) -> Any:
    waits, doubt, from_hooks = _pauses_of(call.spec), None, call.scope.made.copy()
    call.scope.deliveries.clear()  # Those were a hook's.
    call.scope.doubts.clear()
    while True:
        effects = call.scope.effects
        try:
            result = await _attempt(call)
            call.extras.artifact = attached_to(result, call.scope)
            return result
        except CallError as error:
            pause = _pause_after(call, error, waits, is_untouched=call.scope.effects == effects)
            if pause is None and not any(map(has_succeeded, call.abandoned)):
                raise _after_doubt(call, doubt, error) if doubt else error  # noqa: B904
            doubt = error if leaves_doubt(error) else doubt
        if pause is not None:
            await call.driver.sleep(pause)
        if late := next(filter(has_succeeded, call.abandoned), None):
            return late.result()
        call.scope = call.scope.again(from_hooks)
        call.context = replace(call.context, _scope=call.scope)
        CURRENT.set(call.context)


def _after_doubt(call: Invocation, doubt: CallError, last: CallError) -> CallError:
    """What the last attempt says may be untrue of the call as a whole."""
    if isinstance(last, NotDelivered):
        return doubt
    if isinstance(last, Refusal) and not call.spec._may_repeat:
        return with_doubt(last)
    return last


def _has_request_in_doubt(call: Invocation) -> bool:
    return bool(call.scope.doubts) and not call.spec._may_repeat


def has_succeeded(thread: Future[Any]) -> bool:
    return thread.done() and not thread.exception() and not inspect.isawaitable(thread.result())


def handler_error(call: Invocation, error: BaseException) -> BaseException:
    failure = f"{call.spec.name} failed with {type(error).__name__}."
    is_untrue = isinstance(error, NotDelivered) and call.scope.deliveries
    if is_untrue or (isinstance(error, OutcomeUnknown) and call.spec.read_only):
        failed = ToolFailed(f"{failure} {error}")._telling_model(failure)
        failed.__cause__ = error
        failed._busy = error._busy if isinstance(error, OutcomeUnknown) else None
        return failed
    error = as_call_error(error, failure)
    if isinstance(error, Refusal) and _has_request_in_doubt(call):
        return with_doubt(error)
    return error


def _pause_after(
    call: Invocation, error: CallError, waits: Iterator[float], *, is_untouched: bool
) -> float | None:
    """`None` if there is to be no other attempt."""
    # An error with an id is that of an inner call, which has had its own retries.
    if error._busy is None or error.call_id is not None:
        return next(waits, None) if _may_retry(call, error) else None
    is_safe = call.spec._may_repeat or (error._busy.turned_away and is_untouched)
    if not is_safe or error._busy.seconds > call.spec.policy.max_backoff:
        return None
    pause = next(waits, None)
    return None if pause is None else max(pause, error._busy.seconds)


def _may_retry(call: Invocation, error: CallError) -> bool:
    if not call.spec.policy.retries:
        return False
    if isinstance(error, OutcomeUnknown):
        return call.spec._may_repeat
    return isinstance(error, ToolTimeout | ToolFailed) and not isinstance(error, ToolResultInvalid)


def _pauses_of(spec: ToolSpec) -> Iterator[float]:
    retries = spec.policy.retries or spec._spare_retries
    yield from pauses(spec.policy.model_copy(update={"retries": retries}))


def pauses(policy: Policy) -> Iterator[float]:
    longest = policy.backoff
    for _ in range(policy.retries):
        longest = min(longest, policy.max_backoff)
        yield _jitter.uniform(longest / 2, longest)
        longest *= 2


async def _attempt(call: Invocation) -> Any:
    name, policy, driver = call.spec.name, call.spec.policy, call.driver
    if policy.max_concurrency is None:
        return await _run_handler(call)
    limit = policy.max_concurrency
    known, key = call.services.semaphores, (os.getpid(), name, limit)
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
    arguments = copy_json(call.args)
    if names := spec.definition.credentials:
        arguments = whole_call(spec, arguments | await values_of(call, names, spec.credentials))
    await driver.make_room(spec.handler)
    call.attempts += 1
    if not spec.read_only:
        call.scope.note_write()
    was_in_doubt, call.is_in_doubt = call.is_in_doubt, True
    try:
        return await driver.call(spec.handler, arguments, call.context, timeout=timeout)
    except BaseException as raised:
        thread, error = driver.thread, handler_error(call, raised)
        was_left = isinstance(raised, Expired) or not isinstance(raised, Exception)
        if thread is not None and was_left:
            call.abandoned.append(thread)  # It will speak for itself.
        adds_doubt = leaves_doubt(error) or _has_request_in_doubt(call)
        call.is_in_doubt = was_in_doubt or (thread not in call.abandoned and adds_doubt)
        if isinstance(raised, Expired):
            message = (
                f"{spec.name} timed out after {timeout:g} s. It may still have had its effect."
            )
            raise ToolTimeout(message) from TimeoutError()
        raise error  # noqa: B904


@contextmanager
def delivering(context: CallContext | None) -> Iterator[None]:
    """Wraps a session's request. Once one may have got through, the call as a whole has run.

    If the request ends in doubt, so does the call, whatever error a handler around it raises.
    """
    scope = (context and context._scope) or (current_context() or CallContext())._scope
    if scope is None:
        yield
        return
    scope.deliveries.append(None)
    try:
        yield
    except BaseException as error:
        busy = error._busy if isinstance(error, CallError) else None
        if isinstance(error, NotDelivered) or (busy and busy.turned_away):
            del scope.deliveries[-1:]
        elif leaves_doubt(error):
            scope.doubts.append(None)
        raise
