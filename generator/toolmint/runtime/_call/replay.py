"""Stage: code that runs again gets its reads back, and must make the writes that it made before.

Each scope lists its writes in the store. Parallel calls come in any order, so a new write first
gives the listed ones as long to be repeated as they took before, and a little more.
"""

import time

from toolmint._json import digest

from .._errors import CallError, NotDelivered, OutcomeUnknown, misconfigured, telling_model
from .._scopes import Scope, Task, Writes
from .._state.claims import CLAIMS
from .._state.store import Record, Store
from .claiming import Claimer, request_of
from .endings import HOW_TO_SETTLE
from .invocation import Invocation, logger

_KIND, _PAGE = "writes", 100
_SECONDS_OF_JITTER = 3.0


async def take(call: Invocation, claimer: Claimer, *, has_checks: bool) -> bool:
    """A read is replayed only if a write or a pause has followed it, so that a retry can poll."""
    spec, scope = call.spec, call.scope
    is_plain_read = spec.read_only and not call.is_gated and spec.policy.once_per is None
    if is_plain_read and claimer.key in scope.loose_reads:
        await call.update(CLAIMS, claimer.key, lambda _: None)
    if not await claimer.take(has_checks=has_checks):
        return False
    if is_plain_read:
        scope.loose_reads[claimer.key] = call.store
    else:
        for each in (scope, *scope.outer):
            each.loose_reads.clear()
    return True


def forget(reads: dict[str, Store]) -> None:
    """For code that has ended, and not paused."""
    try:
        while reads:
            key, store = reads.popitem()
            store.update(CLAIMS, key, lambda _: None)
    except Exception:
        logger.exception("The store failed, so a read may be replayed without need")


def is_checked(call: Invocation) -> bool:
    scopes = call.scope.enclosing[1:] if call.origin.is_saved else call.scope.enclosing
    return bool(scopes) and not call.spec.read_only


async def require_same_writes(call: Invocation, claimer: Claimer) -> None:
    await _refuse_retry_of_doubt(call, claimer)
    if call.spec.read_only:
        return
    inner: Scope | None = None
    for scope in call.scope.enclosing:
        is_fixed = inner is None and call.origin.is_saved
        if not is_fixed:
            is_checkpointed = isinstance(inner, Task) and inner.has_checkpoints
            is_listed = await _add_to_list(call, scope, claimer.key, is_checkpointed)
            has_passed = claimer.claim.paused or claimer.claim.asked
            if not has_passed and (other := await _missed(call, claimer, scope)):
                raise _in_place_of(other, call.spec.name, is_listed)
        inner = scope


async def _missed(call: Invocation, claimer: Claimer, scope: Scope) -> str | None:
    writes, pauses = scope.writes, call.pauses()
    while (finished := await _finished_write(claimer, writes)) is not None:
        due = scope.started_at + writes.missing.get(finished, 0) + _SECONDS_OF_JITTER
        if time.monotonic() >= due or not (pause := next(pauses, None)):
            break
        await call.driver.sleep(pause)
    return finished


def _in_place_of(claim_id: str, tool: str, is_listed: bool) -> CallError:
    if is_listed:  # It ends as it did the first time.
        return telling_model(
            NotDelivered(
                f"{tool} did not run: it did not get through when this code first ran, and the "
                f"write with the claim {claim_id} may have been made in its place. To retry a "
                "write by itself, give it a node or a task of its own."
            ),
            "The call did not run: another write may have been made in its place.",
        )
    return misconfigured(
        f"{tool} did not run: this code has run before, and then made another write in its place, "
        f"whose claim is {claim_id}. Make the code do the same each time: take the time, random "
        "values and a model's replies in an earlier node."
    )


async def _refuse_retry_of_doubt(call: Invocation, claimer: Claimer) -> None:
    """Middleware can turn `OutcomeUnknown` into a message that tells the model to try again."""
    task = call.task
    if task is not None and task.doubts and (key := task.doubts.get(request_of(call))):
        claim = await claimer.read(key)
        if claim is not None and claim.state == "unknown":
            raise OutcomeUnknown(
                f"{call.spec.name} did not run: the same write is in doubt. "
                + HOW_TO_SETTLE.format(key)
            )


async def _add_to_list(call: Invocation, scope: Scope, key: str, is_checkpointed: bool) -> bool:
    """Learn the earlier writes on the way. Return whether this is one of them."""
    writes, seconds = scope.writes, round(time.monotonic() - scope.started_at, 1)
    entry = [seconds, scope.run_key if is_checkpointed else None]
    owner, is_listed = scope.owner if call.is_shared else None, key in writes.listed
    empty: Record = {"claims": {}, "run": scope.run_key, "within": [scope.run_key], **call.run_ids}

    def added(record: Record | None) -> Record:
        nonlocal is_listed
        if record is None or record["run"] != scope.run_key:
            record = {**empty, "claims": record["claims"] if record and scope.takes_over else {}}
        is_listed = is_listed or key in record["claims"]
        if is_listed or len(record["claims"]) >= _PAGE:
            return record
        return {**record, "claims": {**record["claims"], key: entry}}

    page = writes.page
    while True:
        record = await call.update(_KIND, digest(scope.place, owner, page), added)
        assert record is not None
        _learn(scope, record["claims"])
        if len(record["claims"]) < _PAGE:
            return is_listed
        if key in record["claims"] and not is_listed:
            return False
        writes.page = page = page + 1


def _learn(scope: Scope, listed: Record) -> None:
    """A graph that goes on from its checkpoint skips the writes of its finished nodes."""
    writes = scope.writes
    for key in listed.keys() - writes.listed:
        seconds, saved_under = listed[key]
        has_lost_checkpoint = scope.is_retry or (scope.starts_anew and saved_under != scope.run_key)
        if key not in writes.made and (saved_under is None or has_lost_checkpoint):
            writes.missing[key] = seconds
        writes.listed.add(key)


async def _finished_write(claimer: Claimer, writes: Writes) -> str | None:
    """One that an earlier run made, and this one has not."""
    for key in [*writes.missing]:
        claim = None if key in writes.made else await claimer.read(key)
        if claim is not None and claim.may_have_run and key not in writes.made:
            return key
        writes.missing.pop(key, None)
    return None
