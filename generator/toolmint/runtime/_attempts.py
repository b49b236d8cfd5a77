"""Stage: run the handler, with a timeout for each attempt and pauses between them."""

import random
from collections.abc import Iterator
from typing import Any

from toolmint._schemas.values import copy_json

from ._drivers import Expired
from ._errors import ToolFailed, ToolResultInvalid, ToolTimeout, handler_failed, is_unexpected
from ._flight import Flight
from ._policy import Policy
from ._slots import Gate, WouldDeadlock

_jitter = random.SystemRandom()


async def attempts(flight: Flight) -> Any:
    for pause in pauses(flight.spec.policy):
        try:
            return await _attempt(flight)
        except ToolResultInvalid:
            raise  # The tool has had its effect.
        except (ToolTimeout, ToolFailed):
            pass
        await flight.driver.sleep(pause)
    return await _attempt(flight)


def pauses(policy: Policy) -> Iterator[float]:
    longest = policy.backoff
    for _ in range(policy.retries):
        longest = min(longest, policy.max_backoff)
        yield _jitter.uniform(longest / 2, longest)
        longest *= 2


async def _attempt(flight: Flight) -> Any:
    name, policy, driver = flight.spec.name, flight.spec.policy, flight.driver
    if policy.max_concurrency is None:
        return await _run_handler(flight)
    limit = policy.max_concurrency
    gate = flight.services.slots.setdefault((name, limit), Gate(limit))
    try:
        await gate.enter(driver, policy.timeout)
    except Expired:
        raise ToolTimeout(f"{name} timed out behind earlier calls that never ended.") from None
    except WouldDeadlock:
        raise ToolFailed(
            f"{name} did not run: tasks of the event loop that this sync call blocks "
            "hold its slots. Call it asynchronously."
        ) from None
    driver.thread = None  # Until now it may have been a hook's.
    try:
        return await _run_handler(flight)
    finally:
        gate.leave(driver)


async def _run_handler(flight: Flight) -> Any:
    spec, timeout = flight.spec, flight.spec.policy.timeout
    flight.driver.checkpoint()
    flight.attempts += 1
    assert flight.context._call is not None
    flight.context._call.start_again()  # The calls that it makes again are repeats.
    try:
        arguments = copy_json(flight.args)
        return await flight.driver.call(spec.handler, arguments, flight.context, timeout=timeout)
    except Expired:
        message = f"{spec.name} timed out after {timeout:g} s. It may still have had its effect."
        raise ToolTimeout(message) from TimeoutError()
    except Exception as error:
        if is_unexpected(error):
            raise handler_failed(spec.name, error) from error
        raise
