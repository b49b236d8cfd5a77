"""A claim says how far one call has come. It is what lets a call have its effect only once."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal, Self, TypeAlias

from .store import ONCE, Record, Store

CLAIMS = "claims"
OPERATOR = "operator"
_NOT_KEPT = "The call has already succeeded, but its result is no longer kept."
_SHORT_ERROR = 500

State: TypeAlias = Literal["free", "held", "running", "done", "failed", "unknown"]
Event: TypeAlias = Literal[
    "take", "start", "succeed", "fail", "give up", "doubt", "lapse", "rerun", "settle", "release"
]

# Each event leads from any of the listed states to one other, and changes nothing elsewhere.
# A handler can outlive its caller, so an ending may still come for a claim in doubt or a free one.
TRANSITIONS: dict[Event, dict[State, State]] = {
    "take": {"free": "held"},  # Run limits and approval are checked while it is held.
    "start": {"held": "running"},
    "succeed": dict.fromkeys(("free", "held", "running", "failed", "unknown"), "done"),
    "fail": {"held": "failed", "running": "failed", "unknown": "failed", "free": "failed"},
    "give up": {"held": "free", "running": "free", "unknown": "free"},
    "doubt": {"running": "unknown"},
    # The owner has gone silent. An idempotent tool may then run again.
    "lapse": {"held": "free", "running": "unknown"},
    "rerun": {"held": "free", "running": "free"},
    # An operator or a `reconcile` function says how it ended.
    "settle": {"unknown": "done", "failed": "done"},
    "release": {"unknown": "free", "failed": "free"},
}


@dataclass
class Claim:
    """Never changed in place. A field that has its default is not stored."""

    state: State
    owner: str
    """The one run of the call that may change the claim. A success counts from any run."""
    expires_at: float | None
    claimant: str
    """Passes from owner to owner, so that a resumed call keeps its approval."""
    counted: bool
    tool: str
    call_id: str
    run_id: str
    thread_id: str | None
    started_at: float
    result: Any = None
    error: Sequence[str] | None = None
    """The name of its class, and its message."""
    notes: Sequence[str] | None = None
    """What the model is told besides the outcome."""
    caller: str | None = None
    """Under the default executor, the session that made the call."""
    principal: str | None = None
    asked: bool = False
    """Approval has been asked for."""
    once: str | None = None
    """Its `once_per` key."""
    within: Sequence[str] | None = None
    """The claims of the calls that it was made in, which may be released and make it again."""
    artifact: dict[str, Any] | None = None
    """What goes with the result or the error, for the application."""
    decision: Mapping[str, Any] | None = None
    """A digest of the arguments that were shown, the edit, the reviewer, and what they approved."""
    source: str | None = None
    """Only a call with the same one may be told the result."""
    read_only: bool = False
    paused: bool = False
    waits: bool = False
    """It is paused, and no graph's thread says so to the store."""
    is_partial: bool = False
    """It paused after an inner write, so it keeps its `once_per` key."""
    was_in_doubt: bool = False
    doubted_at: float | None = None
    """When its handler ended. `None` if its worker died."""
    sent_key: str | None = None
    """Its idempotency key, where that is not the claim's own id."""
    has_other_key: bool = False
    """A wrapper or a header gave a request another key than the call's own."""
    sent: Mapping[str, Any] | None = None
    """For a `reconcile` function, and only while it may need them: the `args` as they left."""
    request: str | None = None
    """With a `once_per` key, what tells a later call that it asks for the very same."""
    is_at_work: bool = False
    """It timed out, but its handler's thread runs on for as long as the lease does."""

    @classmethod
    def from_record(cls, record: Record) -> Self:
        claim = object.__new__(cls)  # Every call makes several, and `__init__` is slow.
        vars(claim).update(record)
        return claim

    def to_record(self) -> Record:
        record = {k: v for k, v in vars(self).items() if k != "result" and (v or k in _REQUIRED)}
        if not self.is_live:
            record["error"] = self.error
        if self.state == "done":
            record["result"] = self.result
        if self.sent and self.state not in ("running", "unknown"):
            del record["sent"]
        record["open"] = self.state in ("running", "unknown") and not self.read_only
        return record

    def changed(self, **changes: Any) -> Self:
        return self.from_record(vars(self) | changes)

    @property
    def is_live(self) -> bool:
        return self.state in ("held", "running")

    @property
    def has_run(self) -> bool:
        """A result that breaks its schema is a failure, but the tool has run."""
        is_invalid = self.state == "failed" and self.error and self.error[0] == "ToolResultInvalid"
        return self.state == "done" or bool(is_invalid)

    @property
    def may_have_run(self) -> bool:
        return self.has_run or self.is_partial or self.state in ("running", "unknown")

    @property
    def may_yet_run(self) -> bool:
        return self.is_at_work and not has_lapsed(self.owner, self.expires_at)

    @property
    def in_doubt_since(self) -> float:
        """The last moment at which its handler could have sent anything."""
        has_ended = self.doubted_at is not None and not self.is_at_work
        now = time.time()
        return min((self.doubted_at if has_ended else self.expires_at) or now, now)

    def continuing(self, old: Self) -> Self:
        """This claim, with what an earlier run of its call must not forget."""
        names = ["claimant", "counted", "asked", "decision", "paused", "waits", "was_in_doubt"]
        names += ["is_partial", "once", "started_at"] if old.is_partial else []
        return self.changed(**{name: getattr(old, name) for name in names})

    def after(self, event: Event, **changes: Any) -> Self:
        state = TRANSITIONS[event].get(self.state)
        if state is None:
            return self
        ending = {"state": state, "error": None, "artifact": None}
        return self.from_record(vars(self) | ending | changes)

    def by_now(self, *, is_idempotent: bool = False) -> Self:
        """The claim once the clock has had its say."""
        if not self.is_live or not has_lapsed(self.owner, self.expires_at):
            return self
        claim = self.changed(was_in_doubt=True) if self.state == "running" else self
        return claim.after("rerun" if is_idempotent else "lapse")


_REQUIRED = {field.name for field in fields(Claim) if field.default is MISSING}


def has_lapsed(owner: str, expires_at: float | None) -> bool:
    """With no lease, an owner is alive in its own process."""
    if expires_at is None:
        return owner.partition("@")[2] not in ("", str(os.getpid()))
    return expires_at < time.time()


def new_owner() -> str:
    return f"{os.urandom(16).hex()}@{os.getpid()}"


def without_outcome(record: Record) -> Record:
    """The claim, once there is no room for its result or the whole of its error."""
    claim = Claim.from_record(record).changed(result=None, artifact=None)
    name, message = claim.error or ("ToolResultInvalid", _NOT_KEPT)
    return claim.changed(error=[name, message[:_SHORT_ERROR]]).to_record()


def holder(claim_id: str, claim: Claim, *, used: bool) -> Record:
    """The record of a `once_per` key."""
    return {"claim": claim_id, "started_at": claim.started_at, "used": used}


def update_once_key(store: Store, claim_id: str, claim: Claim) -> None:
    """A key belongs to one claim at a time, and must stay right once the claim is forgotten."""

    def updated(record: Record | None) -> Record | None:
        if claim.has_run:
            return record if record and record["used"] else holder(claim_id, claim, used=True)
        is_own = record and (record["claim"], record["started_at"]) == (claim_id, claim.started_at)
        return None if is_own and not (claim.is_live or claim.may_have_run) else record

    if claim.once is not None:
        store.update(ONCE, claim.once, updated)
