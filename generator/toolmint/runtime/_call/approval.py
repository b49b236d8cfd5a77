"""Stage: ask the approval port whether a call may run."""

from datetime import UTC, datetime

from toolmint._schema.values import copy_json, digest

from .._approval import ApprovalRequest, Decision
from .._context import is_stable
from .._errors import ApprovalDenied, ApprovalPending, ToolFailed, is_control_flow
from .._state.store import MemoryStore, Store
from .._tool.registry import Registry
from .invocation import Invocation
from .validation import validated


class StoredPort:
    """A port with state, which it keeps in its first executor's store unless it is given one."""

    def __init__(self, store: Store | None = None) -> None:
        self._store: Store = MemoryStore() if store is None else store
        self._is_attached = store is not None
        self._registry = Registry()

    def _attach(self, store: Store, registry: Registry) -> None:
        if not self._is_attached:
            self._store, self._is_attached = store, True
        self._registry = registry

    def _keep_turn(self, call_id: str) -> None:
        """A call that was once asked about is being replayed."""


def require_stable_run(request: ApprovalRequest) -> None:
    if not is_stable(request.run_id):
        raise ApprovalPending(
            f"{request.name} needs approval, but the call has no stable run id, so a decision "
            'could never find it. Set "thread_id" or "run_id" in config["configurable"].'
        )


async def approve(call: Invocation, claimant: str) -> None:
    decision = await _ask(call, claimant)
    if not decision.approved:
        call.approval = "denied"
        reason = f" Reason: {decision.reason}" if decision.reason else ""
        raise ApprovalDenied(f"{call.spec.name} did not run: the call was denied.{reason}")
    call.approval = "approved"
    if decision.edited_args is not None:
        call.approval = "edited"
        call.args = validated(call.spec, decision.edited_args, "the approver's edit")


async def keep_turn(call: Invocation) -> None:
    port = call.services.approval
    if call.spec._is_gated and isinstance(port, StoredPort):
        await call.consult("approval port", port._keep_turn, call.context.call_id)


async def _ask(call: Invocation, claimant: str) -> Decision:
    port, spec, context = call.services.approval, call.spec, call.context
    if port is None:
        return Decision(approved=False, reason="it needs approval, and there is nobody to ask.")
    request = ApprovalRequest(
        id=digest(context.run_id, context.call_id, spec.name, call.args),
        name=spec.name,
        args=copy_json(call.args),
        description=spec.definition.description,
        call_id=context.call_id,
        run_id=context.run_id,
        thread_id=context.thread_id,
        requested_at=datetime.now(UTC),
        _claimant=claimant,
    )
    try:
        answer = await call.consult("approval port", port, request)
    except Exception as error:
        if isinstance(error, ApprovalPending) or is_control_flow(error):
            call.approval = "pending"
        elif isinstance(error, ApprovalDenied):
            call.approval = "denied"
        raise
    if isinstance(answer, Decision | bool):
        return answer if isinstance(answer, Decision) else Decision(approved=answer)
    kind = type(answer).__name__
    raise ToolFailed(f"The approval port returned a {kind} for {spec.name}, not a Decision.")
