"""Stage: reuse a recent success, and let identical calls that overlap share one run."""

import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

from toolmint._schemas.values import digest

from ._drivers import SyncDriver
from ._errors import ApprovalPending, CallError, ToolFailed
from ._flight import Flight, logger
from ._results import is_reusable, snapshot
from ._store import Change, Record, Store, unchanged

_KIND = "cache"


class _Run(NamedTuple):
    outcome: Future[Record | CallError | None]
    """`None` if the run says nothing about the other calls, as when it was cancelled."""
    thread: int


SharedRuns: TypeAlias = dict[str, _Run]
_Attempts: TypeAlias = Callable[[Flight], Awaitable[Any]]


async def cached(flight: Flight, attempts: _Attempts) -> Any:
    store, key = _place(flight)
    runs, mine = flight.services.shared_runs, _Run(Future(), threading.get_ident())
    while (leader := runs.setdefault(key, mine)) is not mine:
        if leader.thread == mine.thread and isinstance(flight.driver, SyncDriver):
            return await attempts(flight)  # Waiting would block the loop that the leader needs.
        await flight.driver.wait(leader.outcome)
        shared = leader.outcome.result()
        if isinstance(shared, CallError):
            raise _copy_of(shared)
        if shared is not None:
            flight.cache_hit = True
            return snapshot(shared["result"])
    outcome: Record | CallError | None = None
    try:
        record = await _stored_or_fresh(flight, store, key, attempts)
        outcome = record if is_reusable(flight.spec.definition, record["result"]) else None
        return snapshot(record["result"])
    except CallError as error:
        outcome = None if isinstance(error, ApprovalPending) else error
        raise
    finally:
        del runs[key]
        mine.outcome.set_result(outcome)


async def _stored_or_fresh(flight: Flight, store: Store, key: str, attempts: _Attempts) -> Record:
    ttl = flight.spec.policy.cache_ttl or 0
    stored = await _update(flight, store, key, unchanged)
    if stored is not None and time.time() - stored["stored_at"] < ttl:
        flight.cache_hit = True
        return stored
    fresh = {"result": snapshot(await attempts(flight)), "stored_at": time.time()}
    if not is_reusable(flight.spec.definition, fresh["result"]):
        return fresh
    return await _update(flight, store, key, lambda _: fresh) or fresh


async def _update(flight: Flight, store: Store, key: str, change: Change) -> Record | None:
    try:
        return await flight.update(store, _KIND, key, change)
    except ToolFailed:
        logger.exception("The cache failed for %s", flight.spec.name)
        return None


def _place(flight: Flight) -> tuple[Store, str]:
    spec, context = flight.spec, flight.context
    store, scope = flight.run_store, ["run", context.run_id]
    if spec.policy.cache_scope == "global":
        store, scope = flight.services.store, []
    elif spec.policy.cache_scope == "thread" and context.thread_id is not None:
        store, scope = flight.services.store, ["thread", context.thread_id]
    return store, digest(scope, spec.name, spec.definition._fingerprint, flight.args)


def _copy_of(error: CallError) -> CallError:
    """Each call marks its error with its own id."""
    copy = type(error).__new__(type(error), *error.args)
    copy.__dict__.update(error.__dict__, call_id=None)
    copy.__cause__ = error.__cause__
    return copy
