"""One call on its way through the pipeline, and the parts of the executor that it may use."""

import logging
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from toolmint._json import copy_json

from .._approval import ApprovalPort
from .._context import CURRENT, CallContext, is_stable
from .._errors import CallError, ToolFailed, ToolTimeout, as_call_error
from .._hooks import Hook
from .._scopes import CallScope, Effect, Origin, Sharing, Task
from .._state.leases import Backlog, Leases
from .._state.memory import MemoryStore
from .._state.store import Approval, Change, LedgerEntry, Record, Store, unchanged
from .._tool.spec import Call, ToolSpec
from .._waiting.drivers import Driver, LeftBehind, Semaphore
from .._waiting.threads import Job, Pool

logger = logging.getLogger("toolmint")


class SharedRun(NamedTuple):
    outcome: Future[Record | CallError | None]
    """`None` if the run says nothing about the other calls, as when it was cancelled."""
    thread: int
    call: "Invocation"


@dataclass(kw_only=True)
class ProcessState:
    """A forked child has its own, since it must not wait for its parent's calls."""

    leases: Leases
    store_threads: Pool
    backlog: Backlog = field(default_factory=Backlog)
    semaphores: dict[tuple[str, int], Semaphore] = field(default_factory=dict)
    shared_runs: dict[tuple[str, str], SharedRun] = field(default_factory=dict)
    has_older_keys: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Services:
    store: Store
    is_store_chosen: bool
    hooks: Sequence[Hook]
    approval: ApprovalPort | None
    principal: Callable[[CallContext], Any] | None
    max_calls_per_run: int | None
    claim_wait: float
    process: Callable[[], ProcessState]


@dataclass(slots=True)
class Extras:
    """What comes of a call besides its result, and goes only into the message that answers it."""

    notes: list[str] = field(default_factory=list)
    """What a model must be told."""
    artifact: dict[str, Any] | None = None
    """JSON for the application, which no model reads. An error carries its own."""


@dataclass(slots=True)
class Invocation:
    services: Services
    driver: Driver
    spec: ToolSpec
    context: CallContext
    scope: CallScope
    is_shared: bool
    """The executor is the default one, where the calls of unrelated sessions meet."""
    extras: Extras
    started_at: datetime
    args: Any = None
    """Set once they are valid. Users' code only ever gets copies."""
    secrets: Sequence[str] = ()
    """The credentials that it was sent with."""
    approvers: dict[int, object] = field(default_factory=dict)
    """The `DeferredApproval`s that have been asked, by their stores."""
    questions: int = 0
    attempts: int = 0
    is_in_doubt: bool = False
    """An attempt that has ended may have had its effect."""
    abandoned: Job | None = None
    """The thread of an attempt that was given up on, and may yet end."""
    cache_hit: bool = False
    replayed: bool = False
    answered: bool = False
    approval: Approval | None = None
    decided_by: str | None = None
    decision: Record | None = None
    """An approval, as a claim keeps it."""
    result: Any = None
    entry: LedgerEntry | None = None
    """Set as the call ends, like `result`."""

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def task(self) -> Task | None:
        return self.scope.task

    @property
    def origin(self) -> Origin:
        return self.scope.origin

    @property
    def may_repeat(self) -> bool:
        """Whether it may simply run again if it is in doubt."""
        return self.spec.idempotent and self.spec.policy.once_per is None

    @property
    def is_harmless(self) -> bool:
        """Whether it can never be in doubt."""
        return self.spec.read_only and self.spec.policy.once_per is None

    @property
    def may_have_run(self) -> bool:
        """For a call that has ended in an error."""
        return self.is_in_doubt or (self.abandoned is not None and not self.is_harmless)

    @property
    def keeps_refusal(self) -> bool:
        return self.scope.within is not None and self.scope.within.keeps_refusals

    @property
    def is_gated(self) -> bool:
        """Whether it may need approval."""
        confirm = self.spec.policy.confirm
        return not self.spec.read_only if confirm == "unless_read_only" else bool(confirm)

    @property
    def whose(self) -> tuple[str, ...]:
        """The principal's part of a key."""
        return (self.context.principal,) if self.context.principal else ()

    @property
    def run_ids(self) -> dict[str, str | None]:
        """For a record, so that a store keeps it while its run waits."""
        return {"run_id": self.context.run_id, "thread_id": self.context.thread_id}

    @property
    def run_store(self) -> Store:
        """A run with no stable id ends with this call, and should not crowd the shared store."""
        return self.store if is_stable(self.context.run_id) else self.scope.scratch

    @property
    def is_shareable(self) -> bool:
        """Whether another call with the same principal may be given this one's result."""
        widest = Sharing.SAME_PRINCIPAL if self.context.principal else Sharing.ANYONE
        return self.scope.sharing <= widest

    def as_seen(self) -> Call:
        return Call(spec=self.spec, args=copy_json(self.args or {}), context=self.context)

    async def read(self, kind: str, key: str) -> Record | None:
        return await self.update(kind, key, unchanged)

    async def update(
        self, kind: str, key: str, change: Change, store: Store | None = None
    ) -> Record | None:
        store = self.store if store is None else store
        record: Record | None = await self.in_store(partial(store.update, kind, key, change), store)
        return record

    async def in_store(self, work: Callable[[], Any], store: Store | None = None) -> Any:
        """Do a store's work, and fail closed."""
        try:
            if isinstance(self.store if store is None else store, MemoryStore):
                return work()
            return await self.driver.block(self.services.process().store_threads, work)
        except CallError:
            raise
        except Exception as error:
            self.driver.checkpoint()
            raise ToolFailed(f"{self.spec.name} did not run: its store failed.") from error

    async def finish(self, write: Callable[..., None], *args: Any) -> None:
        """Store how the call ended. A caller that has given up does not wait long for that."""
        if isinstance(self.store, MemoryStore):
            write(*args)
            return
        with suppress(LeftBehind):
            await self.driver.block(self.services.process().store_threads, write, *args)

    def pauses(self) -> Iterator[float]:
        """The pauses between looks at what another worker is doing, until `claim_wait` is up."""
        deadline, pause = time.monotonic() + self.services.claim_wait, 0.002
        while time.monotonic() < deadline:
            yield pause
            pause = min(pause * 2, 0.1)

    def start_again(self, made: Mapping[str, int]) -> None:
        """`made` has the calls that came before the handler's, which are not made again."""
        self.scope = self.scope.for_retry(made)
        self.context = replace(self.context, _scope=self.scope)
        CURRENT.set(self.context)

    def tell_outer_calls(self, may_have_run: bool) -> None:
        if self.scope.parent is not None and not self.spec.read_only:
            for scope in self.scope.outer:
                scope.effects[self.driver] = Effect.INNER_WRITE if may_have_run else Effect.NONE

    def note_ending(self, error: BaseException) -> None:
        if isinstance(error, CancelledError | ToolTimeout):
            self.driver.hurry()

    async def consult(
        self, role: str, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> Any:
        """Call a hook, the approver or a policy's function."""
        try:
            return await self.driver.call(function, *args, timeout=timeout)
        except Exception as error:
            raise as_call_error(error, f"The {role} failed for {self.spec.name}.")  # noqa: B904
