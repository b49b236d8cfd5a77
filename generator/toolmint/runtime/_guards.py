"""Stage: limits on the calls of one run."""

from toolmint._schemas.values import digest

from ._context import is_stable
from ._errors import RunLimitExceeded
from ._flight import Flight, logger
from ._store import Record

_KIND = "counts"


def is_guarded(flight: Flight) -> bool:
    return _tool_limit(flight) is not None or flight.services.max_calls_per_run is not None


async def check(flight: Flight) -> None:
    """Refuse early, so that nobody is asked to approve a call that cannot run."""

    def checked(record: Record | None) -> Record | None:
        _counted(flight, record)
        return record

    await flight.update(flight.run_store, _KIND, digest(flight.context.run_id), checked)


async def count(flight: Flight) -> None:
    if not is_stable(flight.context.run_id):
        message = "The limits on %s hold only within this call: it has no run_id or thread_id"
        logger.warning(message, flight.spec.name)
    key = digest(flight.context.run_id)
    await flight.update(flight.run_store, _KIND, key, lambda record: _counted(flight, record))


def _counted(flight: Flight, record: Record | None) -> Record:
    name, calls = flight.spec.name, record["calls"] if record else {}
    for limit, used, what in (
        (_tool_limit(flight), calls.get(name, 0), "it"),
        (flight.services.max_calls_per_run, sum(calls.values()), "tools"),
    ):
        if limit is not None and used >= limit:
            times = "once" if limit == 1 else f"{limit} times"
            raise RunLimitExceeded(f"{name} did not run: {what} may be called only {times} a run.")
    return {"calls": {**calls, name: calls.get(name, 0) + 1}}


def _tool_limit(flight: Flight) -> int | None:
    policy = flight.spec.policy
    if policy.once_per_run and policy.max_calls_per_run != 0:
        return 1
    return policy.max_calls_per_run
