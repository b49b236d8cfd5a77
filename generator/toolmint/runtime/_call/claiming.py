"""Stage: claim a call, so that it has its effect once, however often and wherever it is made."""

import inspect
import time
from asyncio import CancelledError, _get_running_loop
from concurrent.futures import Future
from functools import partial
from typing import Any

from toolmint._json import digest

from .._context import is_stable
from .._errors import OutcomeUnknown, ToolFailed, wrong_principal
from .._state.claims import CLAIMS, Claim, Event, new_owner, update_once_key
from .._state.memory import MemoryStore
from .._state.store import Change, LedgerEntry, Record, Store, together_in, unchanged
from .._tool.results import kept_copy
from .._tool.spec import backend_token
from . import credentials, endings, ledger, older, reconciling
from .attempts import judged
from .endings import Ending
from .invocation import Invocation, logger


def needs_claim(call: Invocation, has_checks: bool) -> bool:
    if call.spec.policy.once_per is not None:
        return True
    if not is_stable(call.context.run_id):
        return False
    # The claim of a read also remembers that a rule asked, in case the rule changes its mind.
    if not call.spec.read_only or callable(call.spec.policy.confirm):
        return True
    within = call.scope.within
    is_replayed = within is not None and within.replays and not call.origin.is_alone
    return is_replayed or (has_checks and call.task is not None)


def request_of(call: Invocation) -> str:
    """The same for every call that asks for the same thing."""
    return digest(call.spec.name, call.scope.arguments, *call.whose)


def _sent_by(call: Invocation) -> Record | None:
    """Hooks may give a repeat other arguments, and `reconcile` must look for these."""
    return {"args": call.args} if call.spec.policy.reconcile and not call.is_harmless else None


def _store_key(store: Store, claim_id: str, owner: str, key: str | None) -> None:
    def noted(record: Record | None) -> Record | None:
        if record is None or record["owner"] != owner:
            return record
        return {**record, "sent_key": key, "has_other_key": True}

    store.update(CLAIMS, claim_id, noted)


class Claimer:
    """One run's hold on its call's claim. `claim` is as this run last saw it."""

    key: str
    claim: Claim
    once_key: str | None = None

    def __init__(self, call: Invocation) -> None:
        self._call, self._owner, self._process = call, new_owner(), call.services.process()
        self._together = together_in(call.store)
        self._caller: str | None = None

    async def find(self, sent: object) -> None:
        """Work out the claim's key, which comes from the arguments as they were sent."""
        call, scope = self._call, self._call.scope
        scope.adopted_id = self.key = await older.claim_key(call, sent) or scope.id
        if call.is_shared:
            backend = backend_token(call.spec)
            self._caller = scope.owner = (
                backend if scope.within is None else scope.within.caller(self.key, backend)
            )
            if (claim := await self.read(self.key)) and claim.caller != self._caller:
                self.key = digest(self.key, self._caller)
        if not call.spec.read_only:
            for each in scope.enclosing:
                each.writes.made.add(self.key)

    async def read(self, key: str) -> Claim | None:
        record = await self._call.read(CLAIMS, key)
        return Claim.from_record(record).by_now() if record else None

    async def has_outcome(self) -> bool:
        """Whether there is one to `replay`."""
        return await self._outcome_after(unchanged)

    async def take(self, *, has_checks: bool) -> bool:
        """Return whether the call is ours to run. If not, there is an outcome to `replay`."""
        try:
            if await self._outcome_after(partial(self._taken, has_checks)):
                return False
        except CancelledError:  # The store may yet give us the claim, which nobody would use.
            await self._call.finish(self._give_back)
            raise
        except ToolFailed:  # So may one that has stopped answering.
            self._give_back_later()
            raise
        self._process.leases.keep(self._owner, CLAIMS, self.key)
        scope = self._call.scope
        scope.was_in_doubt, scope.is_partial = self.claim.was_in_doubt, self.claim.is_partial
        scope.store_key = partial(_store_key, self._call.store, self.key, self._owner)
        return True

    async def _outcome_after(self, change: Change) -> bool:
        """Wait while another run has the claim."""
        call, pauses = self._call, self._call.pauses()
        while record := await call.update(CLAIMS, self.key, change):
            self.claim = claim = Claim.from_record(record)
            if claim.owner == self._owner:
                return False
            if claim.caller != self._caller:  # Another session has just made a call that is alike.
                self.key = digest(self.key, self._caller)
                continue
            if call.context.principal and claim.principal not in (None, call.context.principal):
                raise wrong_principal(call.spec.name)
            state = claim.by_now(is_idempotent=call.may_repeat).state
            self._call.tell_outer_calls(claim.may_have_run)
            if state == "unknown" and await reconciling.on_repeat(call, self.key, claim):
                continue
            if state in ("done", "failed", "unknown"):
                return True
            if state == "free":
                if change is unchanged:
                    return False
            elif pause := next(pauses, None):
                await call.driver.sleep(pause)
            else:
                raise OutcomeUnknown(
                    f"{call.spec.name} is still being run for this call elsewhere, so its "
                    "outcome is not known yet. Make the same call again later."
                )
        return False

    def replay(self) -> Any:
        if (claim := self.claim.by_now()).state == "unknown":
            self._note_doubt()
        return endings.replayed(self._call, self.key, claim)

    async def start(self) -> bool:
        """Past this point the call may have had its effect. `False` if it has had it meanwhile."""
        if self.claim.state == "running":
            return True
        call = self._call
        fields: dict[str, Any] = {
            "counted": True,
            "once": self.once_key,
            "notes": [*call.extras.notes],
            "sent": _sent_by(call),
        }
        fields |= {"decision": call.decision, "asked": call.decision is not None}

        def started(record: Record | None) -> Record | None:
            lease = {"expires_at": self._process.leases.expiry()}  # The store may have been slow.
            return self._changed("start", fields | lease)(record)

        self._saw(await call.update(CLAIMS, self.key, started))
        if self.claim.state == "done":
            self._process.leases.stop(self._owner, CLAIMS, self.key)
            return False
        self.require_own(self.claim)
        return True

    async def renew(self) -> None:
        """Before the call is sent again. Its lease may have run out meanwhile."""
        renewed = partial(self._process.leases.renewed, self._owner)
        self._saw(await self._call.update(CLAIMS, self.key, renewed))
        self.require_own(self.claim)

    def require_own(self, claim: Claim | None) -> None:
        if claim is not None and claim.owner != self._owner:
            raise OutcomeUnknown(f"Another worker took this call of {self._call.spec.name} over.")

    async def succeed(self, result: Any) -> Any:
        """Return the result in its stored form, so that hooks see what they would on a replay."""
        call = self._call
        # With no hook to change its ending, the call's entry can share the outcome's commit.
        if self._together and not any(hook.after for hook in call.services.hooks):
            call.entry = ledger.entry_of(call, result, None)
        ending = endings.of_success(call, self.key, result, call.extras.artifact)
        await call.finish(self._end, ending, call.entry)
        is_converted = not isinstance(call.store, MemoryStore)
        is_stored = self.claim.state == "done" and self.claim.owner == self._owner
        return kept_copy(self.claim.result) if is_converted and is_stored else result

    async def fail(self, error: BaseException | None) -> None:
        """A `def` handler runs on after its caller has left, and its outcome still counts."""
        call, thread = self._call, self._call.abandoned
        ending = endings.of_failure(call, self.claim, error, is_in_doubt=call.may_have_run)
        if ending.event == "doubt":
            self._note_doubt()
        try:
            if thread is None or not isinstance(error, CancelledError):
                await call.finish(self._end, ending)
        finally:
            if thread is not None:
                thread.add_done_callback(self._end_late)

    def _end_late(self, thread: Future[Any]) -> None:
        call, error = self._call, thread.exception()
        if error is None and not inspect.isawaitable(thread.result()):
            ending = endings.of_success(
                call, self.key, credentials.hidden(call, thread.result()), None
            )
        else:
            error = judged(call, error or CancelledError())
            ending = endings.of_failure(call, self.claim, error, is_in_doubt=call.is_in_doubt)
        if _get_running_loop() is None:
            self._end(ending)
        else:
            self._process.store_threads.submit(partial(self._end, ending))

    def _end(self, ending: Ending, entry: LedgerEntry | None = None) -> None:
        change = self._changed(ending.event, {"paused": False, "waits": False} | ending.fields)

        def write(entry: LedgerEntry | None = None) -> None:
            self._saw(self._stored_with(entry, change))
            update_once_key(self._call.store, self.key, self.claim)

        try:
            write(entry)
        except Exception:  # The caller still gets the outcome.
            logger.exception("The outcome of %s is not stored yet", self._call.spec.name)
            self._process.backlog.add(write)
        if not ending.fields.get("is_at_work"):
            self._process.leases.stop(self._owner, CLAIMS, self.key)

    def _stored_with(self, entry: LedgerEntry | None, change: Change) -> Record | None:
        if entry is None or self._together is None:
            return self._call.store.update(CLAIMS, self.key, change)
        record, appended = self._together([(CLAIMS, self.key, change)], [entry])
        if isinstance(appended, Exception):
            ledger.append_later(self._call.services, entry, appended)
        if isinstance(record, Exception):
            raise record
        stored: Record | None = record
        return stored

    def _give_back(self) -> None:
        try:
            self._call.store.update(CLAIMS, self.key, self._given_back)
        except Exception:
            self._give_back_later()

    def _give_back_later(self) -> None:
        self._process.backlog.add(
            partial(self._call.store.update, CLAIMS, self.key, self._given_back)
        )

    def _given_back(self, record: Record | None) -> Record | None:
        is_ours = record and record["owner"] == self._owner
        return self._changed("give up", {})(record) if is_ours else record

    def _taken(self, has_checks: bool, record: Record | None) -> Record:
        call, context = self._call, self._call.context
        claim = Claim(
            state="free",
            owner=self._owner,
            expires_at=self._process.leases.expiry(),
            claimant=self._owner,
            counted=False,
            tool=call.spec.name,
            call_id=context.call_id,
            run_id=context.run_id,
            thread_id=context.thread_id,
            started_at=time.time(),
            caller=self._caller,
            principal=context.principal,
            within=[scope.id for scope in call.scope.outer],
            read_only=call.is_harmless,
            sent_key=None if (key := context.idempotency_key) == self.key else key,
            sent=_sent_by(call),
            request=request_of(call) if call.spec.policy.once_per else None,
        )
        if record is not None:
            old = older.claim_of(record).by_now(is_idempotent=call.may_repeat)
            is_anothers = context.principal and old.principal not in (None, context.principal)
            if old.state != "free" or old.caller != self._caller or is_anothers:
                return record
            claim = claim.continuing(old)
        claim = claim.after("take")
        return (claim if has_checks else claim.after("start")).to_record()

    def _changed(self, event: Event, changes: dict[str, Any]) -> Change:
        def change(record: Record | None) -> Record:
            claim = Claim.from_record(record) if record else self.claim  # It may have been pruned.
            if record and claim.owner != self._owner and event != "succeed":
                return record
            if claim.is_at_work:
                claim = claim.changed(is_at_work=False, doubted_at=time.time())
            return claim.after(event, **changes, owner=self._owner).to_record()

        return change

    def _note_doubt(self) -> None:
        if (task := self._call.task) is not None:
            task.doubts[request_of(self._call)] = self.key

    def _saw(self, record: Record | None) -> None:
        assert record is not None
        self.claim = Claim.from_record(record)
