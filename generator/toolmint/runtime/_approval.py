"""Stage: ask the approval port whether a call may run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeAlias

from toolmint._schemas.values import copy_json, digest

from ._context import is_stable
from ._errors import ApprovalDenied, ApprovalPending, ToolFailed, is_control_flow
from ._flight import Flight
from ._registry import Registry, ToolSpec
from ._store import MemoryStore, Store
from ._validation import validated


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that needs a decision. `id` stands for its run, call id, tool and arguments."""

    id: str
    name: str
    args: dict[str, Any]
    description: str
    call_id: str
    run_id: str
    thread_id: str | None
    requested_at: datetime
    _claimant: str = field(default="", repr=False, compare=False)
    """The same for a call and its resumptions, and for no other. Empty for a finished call."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """`reason` is shown to the model on a denial. `edited_args` replace all of the arguments."""

    approved: bool
    reason: str = ""
    edited_args: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):  # "no" must not count as true.
            raise TypeError(f"approved must be True or False, not {self.approved!r}.")


ApprovalPort: TypeAlias = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]


class StoredPort:
    """A port with state, which it keeps in its first executor's store unless it is given one."""

    _is_positional: ClassVar[bool] = False
    """Answers are matched by the order of asking, so even a replayed call must take its turn."""

    def __init__(self, store: Store | None = None) -> None:
        self._store: Store = MemoryStore() if store is None else store
        self._is_attached = store is not None
        self._registry = Registry()

    def _attach(self, store: Store, registry: Registry) -> None:
        if not self._is_attached:
            self._store, self._is_attached = store, True
        self._registry = registry


def require_stable_run(request: ApprovalRequest) -> None:
    if not is_stable(request.run_id):
        raise ApprovalPending(
            f"{request.name} needs approval, but the call has no stable run id, so a decision "
            'could never find it. Set "thread_id" or "run_id" in config["configurable"].'
        )


def is_gated(spec: ToolSpec) -> bool:
    confirm = spec.policy.confirm
    return confirm is True or (confirm == "unless_read_only" and not spec.read_only)


async def approve(flight: Flight, claimant: str) -> None:
    decision = await _ask(flight, claimant)
    if not decision.approved:
        flight.approval = "denied"
        reason = f" Reason: {decision.reason}" if decision.reason else ""
        raise ApprovalDenied(f"{flight.spec.name} did not run: the call was denied.{reason}")
    flight.approval = "approved"
    if decision.edited_args is not None:
        flight.approval = "edited"
        flight.args = validated(flight.spec, decision.edited_args, "the approver's edit")


async def keep_turn(flight: Flight) -> None:
    port = flight.services.approval
    if is_gated(flight.spec) and isinstance(port, StoredPort) and port._is_positional:
        await _ask(flight, claimant="")


async def _ask(flight: Flight, claimant: str) -> Decision:
    port, spec, context = flight.services.approval, flight.spec, flight.context
    if port is None:
        return Decision(approved=False, reason="it needs approval, and there is nobody to ask.")
    request = ApprovalRequest(
        id=digest(context.run_id, context.call_id, spec.name, flight.args),
        name=spec.name,
        args=copy_json(flight.args),
        description=spec.definition.description,
        call_id=context.call_id,
        run_id=context.run_id,
        thread_id=context.thread_id,
        requested_at=datetime.now(UTC),
        _claimant=claimant,
    )
    try:
        answer = await flight.consult("approval port", port, request)
    except Exception as error:
        if isinstance(error, ApprovalPending) or is_control_flow(error):
            flight.approval = "pending"
        elif isinstance(error, ApprovalDenied):
            flight.approval = "denied"
        raise
    if isinstance(answer, Decision | bool):
        return answer if isinstance(answer, Decision) else Decision(approved=answer)
    kind = type(answer).__name__
    raise ToolFailed(f"The approval port returned a {kind} for {spec.name}, not a Decision.")
