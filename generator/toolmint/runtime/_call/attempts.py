"""Stage: run the handler, with a timeout for each attempt and pauses between them."""

import random
from collections.abc import Iterator
from typing import Any

from toolmint._schema.values import copy_json

from .._errors import ToolFailed, ToolResultInvalid, ToolTimeout, handler_failed, is_unexpected
from .._tool.policy import Policy
from .._waiting.drivers import Expired
from .._waiting.semaphore import Semaphore, WouldDeadlock
from .invocation import Invocation

_jitter = random.SystemRandom()


async def attempts(call: Invocation) -> Any:
    for pause in pauses(call.spec.policy):
        try:
            return await _attempt(call)
        except ToolResultInvalid:
            raise  # The tool has had its effect.
        except (ToolTimeout, ToolFailed):
            pass
        await call.driver.sleep(pause)
    return await _attempt(call)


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
    known = call.services.semaphores
    semaphore = known.get((name, limit)) or known.setdefault((name, limit), Semaphore(limit))
    try:
        await semaphore.enter(driver, policy.timeout)
    except Expired:
        raise ToolTimeout(f"{name} timed out behind earlier calls that never ended.") from None
    except WouldDeadlock:
        raise ToolFailed(
            f"{name} did not run: tasks of the event loop that this sync call blocks "
            "hold its slots. Call it asynchronously."
        ) from None
    driver.thread = None  # Until now it may have been a hook's.
    try:
        return await _run_handler(call)
    finally:
        semaphore.leave(driver)


async def _run_handler(call: Invocation) -> Any:
    spec, timeout = call.spec, call.spec.policy.timeout
    call.driver.checkpoint()
    call.attempts += 1
    assert call.context._scope is not None
    call.context._scope.start_again()  # The calls that it makes again are repeats.
    try:
        arguments = copy_json(call.args)
        return await call.driver.call(spec.handler, arguments, call.context, timeout=timeout)
    except Expired:
        message = f"{spec.name} timed out after {timeout:g} s. It may still have had its effect."
        raise ToolTimeout(message) from TimeoutError()
    except Exception as error:
        if is_unexpected(error):
            raise handler_failed(spec.name, error) from error
        raise
