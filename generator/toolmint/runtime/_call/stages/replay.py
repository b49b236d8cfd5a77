"""Stage: stop code that runs again from making a new write in the place of a finished one.

Each scope lists its writes in the store. Parallel calls come in any order, so a new write first
gives the listed ones as long to be repeated as they took before, and a little more.
"""

import time

from toolmint._json import digest

from ..._errors import NotDelivered, OutcomeUnknown, misconfigured
from ..._scopes import Scope, Writes
from ..._state.store import Record
from ..invocation import Invocation
from .claiming import Claimer, request_of
from .endings import HOW_TO_SETTLE

_KIND, _PAGE = "writes", 100
_SECONDS_OF_JITTER = 3.0


def is_checked(call: Invocation) -> bool:
    within = call.scope.within
    is_fixed = call.spec.read_only or call.context._origin.is_saved
    return within is not None and within.replays and not is_fixed


async def require_same_writes(call: Invocation, claimer: Claimer) -> None:
    await _refuse_retry_of_doubt(call, claimer)
    if (scope := call.scope.within) is None or not is_checked(call):
        return
    is_listed = await _add_to_list(call, scope, claimer.key)
    if claimer.claim.paused or claimer.claim.asked:  # It has passed this check before.
        return
    writes, pauses = scope.writes, call.pauses()
    while (finished := await _finished_write(call, claimer, writes)) is not None:
        due = scope.started_at + writes.missing.get(finished, 0) + _SECONDS_OF_JITTER
        if time.monotonic() < due and (pause := next(pauses, None)):
            await call.driver.sleep(pause)
            continue
        message = (
            f"{call.spec.name} did not run: this code has run before, and then made another write "
            f"in its place, whose claim is {finished}. Make the code do the same each time: take "
            "the time, random values and a model's replies in an earlier node."
        )
        # A call that did not get through the first time ends as it did then.
        raise NotDelivered(message) if is_listed else misconfigured(message)


async def _refuse_retry_of_doubt(call: Invocation, claimer: Claimer) -> None:
    """Middleware can turn `OutcomeUnknown` into a message that tells the model to try again."""
    task = call.context._task
    if task is not None and task.doubts and (key := task.doubts.get(request_of(call))):
        claim = await claimer.read(key)
        if claim is not None and claim.state == "unknown":
            raise OutcomeUnknown(
                f"{call.spec.name} did not run: the same write is in doubt. "
                + HOW_TO_SETTLE.format(key)
            )


async def _add_to_list(call: Invocation, scope: Scope, key: str) -> bool:
    """Learn the earlier writes on the way. Return whether this is one of them."""
    writes, seconds = scope.writes, round(time.monotonic() - scope.started_at, 1)
    owner, is_listed = scope.owner if call.is_shared else None, key in writes.listed
    empty: Record = {"claims": {}, "within": [scope.run_key], **call.run_ids}

    def added(record: Record | None) -> Record:
        nonlocal is_listed
        record = record or empty
        is_listed = is_listed or key in record["claims"]
        if is_listed or len(record["claims"]) >= _PAGE:
            return record
        return {**record, "claims": {**record["claims"], key: seconds}}

    page = writes.page
    while True:
        record = await call.update(_KIND, digest(scope.run_key, owner, page), added)
        assert record is not None
        writes.learn(record["claims"])
        if len(record["claims"]) < _PAGE:
            return is_listed
        if key in record["claims"] and not is_listed:
            return False
        writes.page = page = page + 1


async def _finished_write(call: Invocation, claimer: Claimer, writes: Writes) -> str | None:
    """One that an earlier run made, and this one has not."""
    for key in [*writes.missing]:
        claim = None if key in writes.made else await claimer.read(key)
        if claim is not None and claim.may_have_run and key not in writes.made:
            return key
        writes.missing.pop(key, None)
    return None
