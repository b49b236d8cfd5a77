"""Stage: reuse a recent success, and let identical calls that overlap share one run."""

import threading
import time
from concurrent.futures import Future
from functools import cache
from typing import Any

from toolmint._json import digest

from .._errors import CallError, ToolFailed, copy_of, is_pause
from .._scopes import Sharing
from .._state.store import Change, Record, Store, unchanged
from .._tool.definition import signature_of
from .._tool.results import is_reusable, kept_copy
from .._tool.spec import backend_token, source_of
from .._waiting.drivers import SyncDriver
from .attempts import attempts
from .invocation import Invocation, SharedRun, logger

_KIND = "cache"


async def cached(call: Invocation) -> Any:
    store, key = _place(call)
    runs, mine = call.services.process().shared_runs, SharedRun(
        Future(), threading.get_ident(), call
    )
    here = (key, backend_token(call.spec))
    while (leader := runs.setdefault(here, mine)) is not mine:
        if leader.thread == mine.thread and isinstance(call.driver, SyncDriver):
            return await attempts(call)  # Waiting would block the loop that the leader needs.
        await call.driver.wait(leader.outcome)
        shared = leader.outcome.result()
        if isinstance(shared, CallError):
            raise copy_of(shared)
        if shared is not None:
            return _result_in(_hit(call, shared), call)
        if not leader.call.is_shareable:  # Each must run for itself, and need not take turns.
            return await attempts(call)
    outcome: Record | CallError | None = None
    try:
        record, can_share = await _stored_or_fresh(call, store, key)
        outcome = record if can_share else None
        return _result_in(record, call)
    except CallError as error:
        outcome = None if is_pause(error) or not call.is_shareable else error
        raise
    finally:
        del runs[here]
        mine.outcome.set_result(outcome)


def _result_in(record: Record, call: Invocation) -> Any:
    call.extras.artifact = record.get("artifact")
    return kept_copy(record["result"])


async def _stored_or_fresh(call: Invocation, store: Store, key: str) -> tuple[Record, bool]:
    """Return the record, and whether it could answer another call."""
    ttl, backend = call.spec.policy.cache_ttl or 0, backend_token(call.spec)
    stored = await _update(call, store, key, unchanged)
    is_ours = stored is not None and stored.get("backend", backend) == backend
    if stored is not None and is_ours and time.time() - stored["stored_at"] < ttl:
        return _hit(call, stored), True
    fresh = {"result": kept_copy(await attempts(call)), "stored_at": time.time()}
    if call.extras.artifact:
        fresh["artifact"] = call.extras.artifact
    if call.scope.is_wrapped:
        fresh["backend"] = backend
    if not call.is_shareable:
        _explain(call.spec.name, call.scope.sharing)
    if not (call.is_shareable and is_reusable(call.spec.definition, fresh["result"])):
        return fresh, False
    return await _update(call, store, key, lambda _: fresh) or fresh, True


def _hit(call: Invocation, record: Record) -> Record:
    """A call around this one learns nothing of how the result was got, and must assume the most."""
    call.cache_hit = True
    for scope in call.scope.outer:
        scope.is_wrapped, scope.sharing = True, max(scope.sharing, Sharing.SAME_PRINCIPAL)
    return record


@cache
def _explain(tool: str, sharing: Sharing) -> None:
    reason = "its credentials may differ between callers. Pass Executor(principal=...)"
    if sharing is Sharing.NOBODY:
        reason = "its injected values or its server may differ between calls"
    logger.warning("The results of %s are not cached: %s.", tool, reason)


async def _update(call: Invocation, store: Store, key: str, change: Change) -> Record | None:
    try:
        return await call.update(_KIND, key, change, store)
    except ToolFailed:
        logger.exception("The cache failed for %s", call.spec.name)
        return None


def _place(call: Invocation) -> tuple[Store, str]:
    spec, context = call.spec, call.context
    store, scope = call.run_store, ["run", context.run_id]
    if spec.policy.cache_scope == "global":
        store, scope = call.store, []
    elif spec.policy.cache_scope == "thread" and context.thread_id is not None:
        store, scope = call.store, ["thread", context.thread_id]
    scope += filter(
        None, (source_of(spec), call.scope.server, backend_token(spec) if call.is_shared else None)
    )
    return store, digest(
        scope, spec.name, signature_of(spec.definition).fingerprint, call.args, *call.whose
    )
