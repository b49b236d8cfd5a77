"""Stage: let a call have its effect once, however often and from wherever it is made.

A claim is `held` while guards and approval are asked, then `running`, then `done` or `failed`.
It is `free` when the call may start again, and `unknown` when nobody can say how it ended.
"""

import inspect
import time
from asyncio import CancelledError
from concurrent.futures import Future
from typing import Any

from . import _errors
from ._context import fresh_id, is_stable
from ._errors import (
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
from ._flight import Flight, logger
from ._results import snapshot
from ._store import Change, MemoryStore, Record, unchanged
from ._threads import in_thread

KIND = "claims"

_LIVE = ("held", "running")
_UNKNOWN = {"state": "unknown", "open": True}
_HOW_TO_SETTLE = "Check whether it had its effect, then settle or release the claim {}."


def needs_claim(flight: Flight, has_checks: bool) -> bool:
    """A resumed graph repeats finished calls, which must not be asked or counted twice."""
    is_rerun = has_checks and flight.context._task is not None
    return is_stable(flight.context.run_id) and (is_rerun or not flight.spec.read_only)


async def has_succeeded(flight: Flight, has_checks: bool) -> bool:
    if not needs_claim(flight, has_checks):
        return False
    store, key = flight.services.store, flight.context.idempotency_key
    record = await flight.update(store, KIND, key, unchanged)
    return record is not None and record["state"] == "done"


def has_lapsed(record: Record) -> bool:
    expires_at = record["expires_at"]
    return record["state"] in _LIVE and expires_at is not None and expires_at < time.time()


def is_unknown(record: Record) -> bool:
    return record["state"] == "unknown" or (record["state"] == "running" and has_lapsed(record))


class Claim:
    def __init__(self, flight: Flight) -> None:
        self._flight = flight
        self._key = flight.context.idempotency_key
        self._owner = fresh_id()
        self._leases = flight.services.leases
        self.record: Record = {}

    async def take(self, *, has_checks: bool) -> bool:
        """Return whether the call is ours to run. If not, there is an outcome to `replay`."""
        flight, pause = self._flight, 0.002
        deadline = time.monotonic() + flight.services.claim_wait
        while True:
            record = await self._update(lambda old: self._taken(old, has_checks))
            assert record is not None
            self.record = record
            if record["owner"] == self._owner:
                self._leases.repeat(self._owner, lambda: self._update_directly(self._renewed))
                return True
            if record["state"] == "done" or record.get("error"):
                return False
            if is_unknown(record):
                raise OutcomeUnknown(
                    f"{flight.spec.name} was started for this call, but its outcome is unknown, so "
                    f"it was not run again. {_HOW_TO_SETTLE.format(self._key)}"
                )
            if time.monotonic() >= deadline:
                raise OutcomeUnknown(
                    f"{flight.spec.name} is still being run for this call elsewhere, so its "
                    "outcome is not known yet. Make the same call again later."
                )
            await flight.driver.sleep(pause)
            pause = min(pause * 2, 0.1)

    def replay(self) -> Any:
        self._flight.replayed = True
        if self.record["state"] == "done":
            return snapshot(self.record["result"])
        kind, message = self.record["error"]
        error = getattr(_errors, kind)
        if not issubclass(error, Refusal):
            message += f" It was not run again. {_HOW_TO_SETTLE.format(self._key)}"
        raise error(message)

    async def start(self) -> None:
        """Past this point the call may have had its effect."""
        if self.record["state"] != "running":
            started = {"state": "running", "counted": True, "open": True}
            record = await self._update(self._if_ours(started))
            if record is None or record["owner"] != self._owner:
                name = self._flight.spec.name
                raise OutcomeUnknown(f"Another worker took this call of {name} over.")
            self.record = record

    async def succeed(self, result: Any) -> Any:
        """Return the result in its stored form, so that hooks see what they would on a replay."""
        await self._finish(_success(result))
        is_converted = not isinstance(self._flight.services.store, MemoryStore)
        is_stored = self.record["state"] == "done" and self.record["owner"] == self._owner
        return snapshot(self.record["result"]) if is_converted and is_stored else result

    async def fail(self, error: BaseException) -> None:
        thread = self._flight.driver.thread if self._flight.attempts else None
        # A `def` handler runs on after its caller has left, and its outcome still counts.
        if thread is None or not isinstance(error, CancelledError):
            await self._finish(self._after(error))
        if thread is not None and isinstance(error, CancelledError | ToolTimeout):
            thread.add_done_callback(self._finish_late)

    def _after(self, error: BaseException) -> Record:
        """What becomes of the claim. With no state given, it is free."""
        flight = self._flight
        if not flight.attempts and isinstance(error, ApprovalDenied | ToolArgsInvalid):
            # A graph will come back to this call. Anyone else may ask afresh.
            return _failure(error) if flight.context._task else {"claimant": fresh_id()}
        if not flight.attempts or isinstance(error, ApprovalPending) or is_control_flow(error):
            return {}
        if isinstance(error, Refusal):
            return _failure(error)
        if flight.spec.idempotent:
            return {}
        if isinstance(error, ToolFailed):
            return _failure(error)
        return {**(_failure(error) if isinstance(error, ToolTimeout) else {}), **_UNKNOWN}

    def _finish_late(self, thread: Future[Any]) -> None:
        error = thread.exception()
        if error is None:
            fields = _UNKNOWN if inspect.isawaitable(thread.result()) else _success(thread.result())
        elif isinstance(error, Exception) and is_unexpected(error):
            fields = self._after(handler_failed(self._flight.spec.name, error))
        else:
            fields = self._after(error)
        in_thread(self._finish_directly, fields, daemon=True)  # This may be the loop's thread.

    async def _finish(self, fields: Record) -> None:
        await self._flight.using(self._flight.services.store, self._finish_directly, fields)

    def _finish_directly(self, fields: Record) -> None:
        change = self._if_ours({"state": "free", "open": False, "error": None, **fields})

        def write() -> None:
            self.record = self._update_directly(change) or self.record
            self._leases.stop(self._owner)

        try:
            write()
        except Exception:  # The caller still gets the outcome.
            logger.exception("The outcome of %s is not stored yet", self._flight.spec.name)
            self._leases.repeat(self._owner, write)

    def _taken(self, record: Record | None, has_checks: bool) -> Record:
        flight, context = self._flight, self._flight.context
        if record is not None and record["state"] != "free":
            is_harmless = record["state"] == "held" or flight.spec.idempotent
            if not (is_harmless and has_lapsed(record)):
                return record
        return {
            "state": "held" if has_checks else "running",
            "open": not has_checks,
            "owner": self._owner,
            "expires_at": self._leases.expiry(),
            "claimant": record["claimant"] if record else self._owner,
            "counted": record["counted"] if record else False,
            "tool": flight.spec.name,
            "call_id": context.call_id,
            "run_id": context.run_id,
            "thread_id": context.thread_id,
            "started_at": time.time(),
        }

    def _if_ours(self, fields: Record) -> Change:
        def change(record: Record | None) -> Record:
            current = record or self.record  # A full memory store may have dropped it.
            return {**current, **fields} if current["owner"] == self._owner else current

        return change

    def _renewed(self, record: Record | None) -> Record | None:
        if record is None or record["owner"] != self._owner or record["state"] not in _LIVE:
            return record
        return {**record, "expires_at": self._leases.expiry()}

    async def _update(self, change: Change) -> Record | None:
        return await self._flight.update(self._flight.services.store, KIND, self._key, change)

    def _update_directly(self, change: Change) -> Record | None:
        return self._flight.services.store.update(KIND, self._key, change)


def _success(result: Any) -> Record:
    return {"state": "done", "result": snapshot(result)}


def _failure(error: BaseException) -> Record:
    """Users' subclasses are stored as the nearest error of ours."""
    kind = next(each for each in type(error).__mro__ if each.__module__ == _errors.__name__)
    return {"state": "failed", "error": [kind.__name__, str(error)]}
