"""Stage: limits on the calls of one run."""

from functools import partial

from toolmint._json import digest

from .._context import is_stable
from .._errors import RunLimitExceeded
from .._state.store import Record
from .invocation import Invocation, logger

_KIND = "counts"
_MARK, _RECENT = 16, 64
"""A record names its latest claims, each by the start of its key."""


def is_limited(call: Invocation) -> bool:
    has_limit = _tool_limit(call) is not None or call.services.max_calls_per_run is not None
    # A run that is at its limit must still be able to find out what came of its last call.
    return has_limit and not (call.spec.read_only and call.scope.is_lookup)


async def check(call: Invocation, claim: str | None) -> None:
    """Refuse early, so that nobody is asked to approve a call that cannot run."""

    def checked(record: Record | None) -> Record | None:
        _counted(call, claim, record)
        return record

    await call.update(_KIND, _key(call), checked, call.run_store)


async def count(call: Invocation, claim: str | None) -> None:
    if not is_stable(call.context.run_id):
        message = "The limits on %s hold only within this call: it has no run_id or thread_id"
        logger.warning(message, call.spec.name)
    await call.update(_KIND, _key(call), partial(_counted, call, claim), call.run_store)


def _key(call: Invocation) -> str:
    return digest(call.context.run_id, *call.whose)


def _counted(call: Invocation, claim: str | None, record: Record | None) -> Record:
    name, calls = call.spec.name, record["calls"] if record else {}
    # The store may have failed between counting a call and starting it.
    counted = record.get("claims", []) if record else []
    if record and claim is not None and claim[:_MARK] in counted:
        return record
    counted = counted if claim is None else [*counted, claim[:_MARK]][-_RECENT:]
    for limit, used, what in (
        (_tool_limit(call), calls.get(name, 0), "it"),
        (call.services.max_calls_per_run, sum(calls.values()), "tools"),
    ):
        if limit is not None and used >= limit:
            times = "once" if limit == 1 else f"{limit} times"
            raise RunLimitExceeded(f"{name} did not run: {what} may be called only {times} a run.")
    return {"calls": {**calls, name: calls.get(name, 0) + 1}, "claims": counted, **call.run_ids}


def _tool_limit(call: Invocation) -> int | None:
    policy = call.spec.policy
    if policy.once_per_run and policy.max_calls_per_run != 0:
        return 1
    return policy.max_calls_per_run
