"""Stage: claim a call, so that it has its effect once, however often and wherever it is made."""

import inspect
import time
from asyncio import CancelledError
from concurrent.futures import Future
from typing import Any, TypeAlias

from .. import _errors
from .._context import fresh_id, is_stable
from .._errors import (
    ApprovalDenied,
    ApprovalPending,
    OutcomeUnknown,
    Refusal,
    ToolArgsInvalid,
    ToolFailed,
    ToolTimeout,
    handler_failed,
    is_control_flow,
    is_unexpected,
)
from .._state.claims import CLAIMS, Claim, Event
from .._state.store import Change, MemoryStore, Record, unchanged
from .._tool.results import snapshot
from .._waiting.threads import in_thread
from .invocation import Invocation, logger

_Ending: TypeAlias = tuple[Event, dict[str, Any]]

_HOW_TO_SETTLE = "Check whether it had its effect, then settle or release the claim {}."


def needs_claim(call: Invocation, has_checks: bool) -> bool:
    """A resumed graph repeats finished calls, which must not be asked or counted twice."""
    is_rerun = has_checks and call.context._task is not None
    return is_stable(call.context.run_id) and (is_rerun or not call.spec.read_only)


async def has_succeeded(call: Invocation, has_checks: bool) -> bool:
    if not needs_claim(call, has_checks):
        return False
    record = await call.update(call.services.store, CLAIMS, call.context.idempotency_key, unchanged)
    return record is not None and Claim.from_record(record).state == "done"


class Claimer:
    """One run's hold on its call's claim. `claim` is as this run last saw it."""

    claim: Claim

    def __init__(self, call: Invocation) -> None:
        self._call, self._key, self._owner = call, call.context.idempotency_key, fresh_id()
        self._store, self._leases = call.services.store, call.services.leases

    async def take(self, *, has_checks: bool) -> bool:
        """Return whether the call is ours to run. If not, there is an outcome to `replay`."""
        call, pause = self._call, 0.002
        deadline = time.monotonic() + call.services.claim_wait
        while True:
            await self._update(lambda record: self._taken(record, has_checks))
            if self.claim.owner == self._owner:
                self._leases.repeat(self._owner, self._renew)
                return True
            if self.claim.state == "done" or self.claim.error:
                return False
            if self.claim.by_now().state == "unknown":
                raise OutcomeUnknown(
                    f"{call.spec.name} was started for this call, but its outcome is unknown, so "
                    f"it was not run again. {_HOW_TO_SETTLE.format(self._key)}"
                )
            if time.monotonic() >= deadline:
                raise OutcomeUnknown(
                    f"{call.spec.name} is still being run for this call elsewhere, so its "
                    "outcome is not known yet. Make the same call again later."
                )
            await call.driver.sleep(pause)
            pause = min(pause * 2, 0.1)

    def replay(self) -> Any:
        self._call.replayed = True
        if self.claim.error is None:
            return snapshot(self.claim.result)
        kind, message = self.claim.error
        error = getattr(_errors, kind)
        if not issubclass(error, Refusal):
            message += f" It was not run again. {_HOW_TO_SETTLE.format(self._key)}"
        raise error(message)

    async def start(self) -> None:
        """Past this point the call may have had its effect."""
        if self.claim.state != "running":
            await self._update(self._if_ours("start", {"counted": True}))
            if self.claim.owner != self._owner:
                name = self._call.spec.name
                raise OutcomeUnknown(f"Another worker took this call of {name} over.")

    async def succeed(self, result: Any) -> Any:
        """Return the result in its stored form, so that hooks see what they would on a replay."""
        await self._call.using(self._store, self._end, _success(result))
        is_converted = not isinstance(self._store, MemoryStore)
        is_stored = self.claim.state == "done" and self.claim.owner == self._owner
        return snapshot(self.claim.result) if is_converted and is_stored else result

    async def fail(self, error: BaseException) -> None:
        thread = self._call.driver.thread if self._call.attempts else None
        # A `def` handler runs on after its caller has left, and its outcome still counts.
        if thread is None or not isinstance(error, CancelledError):
            await self._call.using(self._store, self._end, self._ending(error))
        if thread is not None and isinstance(error, CancelledError | ToolTimeout):
            thread.add_done_callback(self._end_late)

    def _ending(self, error: BaseException) -> _Ending:
        call = self._call
        if not call.attempts and isinstance(error, ApprovalDenied | ToolArgsInvalid):
            # A graph will come back to this call. Anyone else may ask afresh.
            is_in_graph = call.context._task is not None
            return (
                ("fail", _stored(error)) if is_in_graph else ("give up", {"claimant": fresh_id()})
            )
        if not call.attempts or isinstance(error, ApprovalPending) or is_control_flow(error):
            return "give up", {}
        if call.spec.idempotent and not isinstance(error, Refusal):
            return "give up", {}
        if isinstance(error, Refusal | ToolFailed):
            return "fail", _stored(error)
        return "doubt", _stored(error) if isinstance(error, ToolTimeout) else {}

    def _end_late(self, thread: Future[Any]) -> None:
        error = thread.exception()
        if error is None and not inspect.isawaitable(thread.result()):
            ending = _success(thread.result())
        elif isinstance(error, Exception) and is_unexpected(error):
            ending = self._ending(handler_failed(self._call.spec.name, error))
        else:
            ending = self._ending(error or CancelledError())
        in_thread(self._end, ending, daemon=True)  # This may be the loop's thread.

    def _end(self, ending: _Ending) -> None:
        def write() -> None:
            self._saw(self._store.update(CLAIMS, self._key, self._if_ours(*ending)))
            self._leases.stop(self._owner)

        try:
            write()
        except Exception:  # The caller still gets the outcome.
            logger.exception("The outcome of %s is not stored yet", self._call.spec.name)
            self._leases.repeat(self._owner, write)

    def _taken(self, record: Record | None, has_checks: bool) -> Record:
        spec, context = self._call.spec, self._call.context
        old = record and Claim.from_record(record).by_now(is_idempotent=spec.idempotent)
        if record and old and old.state != "free":
            return record
        claim = Claim(
            state="free",
            owner=self._owner,
            expires_at=self._leases.expiry(),
            claimant=old.claimant if old else self._owner,
            counted=old.counted if old else False,
            tool=spec.name,
            call_id=context.call_id,
            run_id=context.run_id,
            thread_id=context.thread_id,
            started_at=time.time(),
        ).after("take")
        return (claim if has_checks else claim.after("start")).to_record()

    def _if_ours(self, event: Event, changes: dict[str, Any]) -> Change:
        def change(record: Record | None) -> Record:
            claim = Claim.from_record(record) if record else self.claim  # Memory may be full.
            if record and claim.owner != self._owner:
                return record
            return claim.after(event, **changes).to_record()

        return change

    def _renew(self) -> None:
        def renewed(record: Record | None) -> Record | None:
            claim = record and Claim.from_record(record)
            if not claim or claim.owner != self._owner or not claim.is_live:
                return record
            return claim._replace(expires_at=self._leases.expiry()).to_record()

        self._store.update(CLAIMS, self._key, renewed)

    async def _update(self, change: Change) -> None:
        self._saw(await self._call.update(self._store, CLAIMS, self._key, change))

    def _saw(self, record: Record | None) -> None:
        assert record is not None
        self.claim = Claim.from_record(record)


def _success(result: Any) -> _Ending:
    return "succeed", {"result": snapshot(result)}


def _stored(error: BaseException) -> dict[str, Any]:
    """Users' subclasses are stored as the nearest error of ours."""
    kind = next(each for each in type(error).__mro__ if each.__module__ == _errors.__name__)
    return {"error": [kind.__name__, str(error)]}
