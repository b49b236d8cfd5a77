"""Every call passes through here."""

import os
from asyncio import _get_running_loop
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self
from uuid import UUID
from weakref import WeakValueDictionary

from .._approval import ApprovalPort, ApprovalRequest, oldest_first
from .._context import CallContext, filled_in, scope_of
from .._errors import misconfigured
from .._hooks import Hook
from .._state import inbox, settling
from .._state.claims import Claim
from .._state.leases import Leases
from .._state.memory import MemoryStore
from .._state.settling import UnsettledCall
from .._state.store import LedgerEntry, Outcome, Store
from .._tool.model import wire_value
from .._tool.registry import Registry, executors_of, find, hand_to, loaded_specs
from .._tool.results import kept_copy, require_result
from .._tool.spec import ToolSpec, add_holders, holders_of
from .._waiting.drivers import AsyncDriver, Driver, SyncDriver, run_without_loop
from .._waiting.forking import per_process
from .._waiting.threads import Pool
from . import ledger, pipeline
from .deferred import DeferredApproval, store_for
from .invocation import Extras, Invocation, ProcessState, Services

_Name = str | int | UUID | None

_THREADS_FOR_A_STORE = 32
# Each store has its own, so that a locked one holds up no other. Its executors keep both alive.
_STORE_THREADS: WeakValueDictionary[tuple[int, int], Pool] = WeakValueDictionary()


class Executor:
    """Runs tool calls: it validates each one, applies the hooks and the tool's `Policy`, and
    records it in the ledger. Give one to a generated `Toolkit`, or call `run`.

    - `registry` holds the tools that `run` finds by name. It defaults to an empty one.
    - `hooks` run around every call, in the order given.
    - `approval` is the approver, which is asked about the calls that a policy's `confirm` selects.
      It is a `DeferredApproval`, an `InterruptApproval`, or a `def` or `async def` of your own.
      Without one, those calls are denied.
    - `store` keeps the claims, run limits, approvals, cache and ledger. A claim is the
      record that a call has started, which keeps a repeat of the call from running again. It
      defaults to a new `MemoryStore`, but you must choose one for `once_per`, and for writes in a
      graph whose checkpoints outlast the process.
    - `principal` returns the id of the user on whose behalf a call is made. Each principal has
      separate claims, run limits, approvals and cache entries.
    - `max_calls_per_run` limits the calls of one run, counting all tools together.
    - `claim_wait` is how many seconds a repeat waits for a call that is still running.
    - `claim_lease` is how many seconds a worker may be silent before it is taken for dead, which
      leaves its calls in doubt.

    Raises `TypeError` for a hook, approver or `principal` of the wrong kind, and `ValueError`
    unless `claim_lease` is above zero, or if a tool has `once_per` and there is no `store`.
    """

    def __init__(
        self,
        registry: Registry | None = None,
        *,
        hooks: Iterable[Hook] = (),
        approval: ApprovalPort | None = None,
        store: Store | None = None,
        principal: Callable[[CallContext], _Name | Awaitable[_Name]] | None = None,
        max_calls_per_run: int | None = None,
        claim_wait: float = 30.0,
        claim_lease: float = 10.0,
    ) -> None:
        hooks = tuple(hooks)
        if not all(isinstance(hook, Hook) for hook in hooks):
            raise TypeError("Each hook must be a Hook, such as Hook(before=function).")
        if approval is not None and (isinstance(approval, type) or not callable(approval)):
            raise TypeError("approval must be a function or an approver, like DeferredApproval().")
        if principal is not None and not callable(principal):
            raise TypeError("principal must be a function of the CallContext.")
        if claim_lease <= 0:
            raise ValueError("claim_lease must be above zero.")
        self.registry: Registry = Registry() if registry is None else registry
        """The tools that `run` finds by name. A toolkit that is given this executor adds its own.
        """
        is_store_chosen, store = store is not None, MemoryStore() if store is None else store
        self._services = Services(
            store=store,
            is_store_chosen=is_store_chosen,
            hooks=hooks,
            approval=approval,
            principal=principal,
            max_calls_per_run=max_calls_per_run,
            claim_wait=claim_wait,
            process=per_process(partial(_process_state, store, claim_lease)),
        )
        for spec in loaded_specs(self.registry):
            require_fit(self, spec)
        hand_to(self.registry, self)
        if isinstance(approval, DeferredApproval):
            store_for(approval, self._services)

    async def run(self, name: str, args: object, *, context: CallContext | None = None) -> Any:
        """Run the tool of this name in `registry` on JSON arguments, and return its result.

        Every failure is raised, as a `CallError`. Inside a graph, the call belongs to the graph's
        thread. Elsewhere, give a `context` with a `run_id` and a `call_id` where run limits,
        pending approvals or protection from repeats matter.
        """
        return await arun_spec(self, find(self.registry, name), args, context)

    def run_sync(self, name: str, args: object, *, context: CallContext | None = None) -> Any:
        """Do the same as `run`, from sync code."""
        return run_spec(self, find(self.registry, name), args, context)

    def ledger(
        self,
        *,
        tool: str | None = None,
        call_id: str | None = None,
        run_id: str | None = None,
        thread_id: str | None = None,
        principal: str | None = None,
        idempotency_key: str | None = None,
        outcome: Outcome | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[LedgerEntry]:
        """Return the recorded calls that match all of the given values, in the order they ended.

        `since` is the earliest start, in local time if it has no time zone. `limit` keeps only the
        latest entries.
        """
        fields = {"tool": tool, "call_id": call_id, "run_id": run_id, "thread_id": thread_id}
        fields |= {"principal": principal, "idempotency_key": idempotency_key, "outcome": outcome}
        matching = {name: str(value) for name, value in fields.items() if value is not None}
        return self._services.store.entries(matching, since and since.astimezone(), limit)

    def pending(
        self, *, principal: str | None = None, checkpointer: Any = None
    ) -> list[ApprovalRequest]:
        """Return the calls that wait for a reviewer, oldest first, for all principals or for one.

        Those that `InterruptApproval` has paused are marked `is_interrupt`. One leaves the list
        when it is answered, or its thread makes a call without it. Give the graph's `checkpointer`
        to also drop those whose threads have gone on with no call. It blocks, so in async code run
        it with `asyncio.to_thread`.
        """
        store, approver = self._services.store, self._services.approval
        deferred = approver if isinstance(approver, DeferredApproval) else DeferredApproval(store)
        if checkpointer is not None:
            inbox.drop_abandoned(store, partial(inbox.read_from, checkpointer))
        return oldest_first([*deferred.pending(), *inbox.waiting_questions(store)], principal)

    def unsettled(self, *, principal: str | None = None) -> list[UnsettledCall]:
        """Return the calls that are in doubt, oldest first, for all principals or for one.

        Find out whether each had its effect, and pass its `id` to `settle` or `release`.
        """
        calls = settling.unsettled(self._services.store)
        return [call for call in calls if principal is None or call.principal == str(principal)]

    def settle(self, claim_id: str, *, result: Any, by: str | None = None) -> None:
        """Record that a call which is in doubt, or failed, did have its effect.

        A repeat of the call then gets `result`. `claim_id` is the `id` of an `UnsettledCall`, and
        `by` names the operator for the ledger. Raises `LookupError` if there is no such claim, or
        it needs no settling. Raises `ValueError` if the tool is in `registry`, and `result` does
        not fit its output schema.
        """
        result = kept_copy(wire_value(result))

        def check(claim: Claim) -> None:
            if claim.tool in self.registry:
                require_result(self.registry[claim.tool].definition, result)

        entries = settling.settle(self._services.store, claim_id, "settle", result, by, check)
        ledger.append(self._services, *entries)

    def release(self, claim_id: str, *, by: str | None = None) -> None:
        """Record that a call which is in doubt, or failed, had no effect.

        A repeat of the call then runs it. `claim_id` is the `id` of an `UnsettledCall`, and `by`
        names the operator for the ledger. Raises `LookupError` if there is no such claim, or it
        needs no settling.
        """
        store = self._services.store
        entries = settling.settle(store, claim_id, "release", None, by, lambda _: None)
        ledger.append(self._services, *entries)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def run_spec(
    executor: Executor,
    spec: ToolSpec,
    args: object,
    context: CallContext | None,
    extras: Extras | None = None,
) -> Any:
    """`extras` gets what the reply to a model needs besides the outcome."""
    call = _invocation(executor, SyncDriver(), spec, filled_in(context, spec.name, args), extras)
    call.scope.blocked_loop = _get_running_loop()
    return run_without_loop(pipeline.run(call, args))


async def arun_spec(
    executor: Executor,
    spec: ToolSpec,
    args: object,
    context: CallContext | None,
    extras: Extras | None = None,
) -> Any:
    call = _invocation(executor, AsyncDriver(), spec, filled_in(context, spec.name, args), extras)
    return await pipeline.run(call, args)


def _invocation(
    executor: Executor, driver: Driver, spec: ToolSpec, context: CallContext, extras: Extras | None
) -> Invocation:
    try:
        require_fit(executor, spec)
    except ValueError as error:
        raise misconfigured(str(error)) from None
    scope = scope_of(context)
    assert scope is not None
    scope.spec = spec
    is_shared, now = executor is _DEFAULT, datetime.now(UTC)
    return Invocation(
        executor._services, driver, spec, context, scope, is_shared, extras or Extras(), now
    )


def store_of(executor: Executor) -> Store:
    return executor._services.store


def has_chosen_store(executor: Executor) -> bool:
    return executor._services.is_store_chosen


def require_fit(executor: Executor, spec: ToolSpec) -> None:
    if spec.policy.once_per is not None and not executor._services.is_store_chosen:
        raise ValueError(
            f"{spec.name} has once_per, but its executor was given no store, so a restart "
            "would forget its keys. Pass Executor(store=SqlStore(...)), or "
            "store=MemoryStore() if this one process is enough."
        )
    if executor is _DEFAULT and (holders := holders_of(spec)) and executor not in holders:
        raise ValueError(
            f"{spec.name} is in the registry of an executor, but would run without that "
            "executor's hooks and limits. Pass it as Toolkit(..., executor=executor)."
        )


def _process_state(store: Store, claim_lease: float) -> ProcessState:
    threads = _STORE_THREADS.setdefault((os.getpid(), id(store)), Pool(_THREADS_FOR_A_STORE))
    return ProcessState(leases=Leases(store, claim_lease), store_threads=threads)


_DEFAULT = Executor()


def default_executor() -> Executor:
    """Return the process's executor for tools that were given none.

    It has no hooks and no approver. Its run limits span all sessions, but it never gives one
    session's result to another.
    """
    return _DEFAULT


def executor_for(spec: ToolSpec, given: Executor | None, among: Registry | None = None) -> Executor:
    """The executor that was asked for; or else the registry's, the spec's own, or the default."""
    holders = {given} if given else (among and executors_of(among)) or holders_of(spec)
    if len(holders) > 1:
        raise ValueError(
            f"The tool {spec.name} was given to several executors, so it is not clear whose hooks "
            "and limits apply. Pass executor=."
        )
    found: Executor = next(iter(holders), _DEFAULT)
    require_fit(found, spec)
    if found is not _DEFAULT:
        add_holders(spec, [found])
    return found
