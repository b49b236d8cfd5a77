"""Stage: ask the approver whether a call may run."""

from datetime import UTC, datetime
from typing import Any

from toolmint._json import copy_json, digest, json_text

from .._approval import ApprovalRequest, Claimant, Decision, Response, claimant_of
from .._context import is_stable
from .._errors import (
    ApprovalDenied,
    ApprovalPending,
    GuardrailBlocked,
    Responded,
    is_control_flow,
    misconfigured,
    telling_model,
)
from .._state.store import Record
from .._tool.spec import Answer
from . import hooks
from .invocation import Invocation
from .ledger import without_credentials
from .validation import refuse_supplied, validated


async def is_needed(call: Invocation) -> bool:
    if not callable(rule := call.spec.policy.confirm):
        return call.is_gated
    verdict = await call.consult("confirm function", rule, call.as_seen())
    if not isinstance(verdict, bool):
        kind = type(verdict).__name__
        raise misconfigured(
            f"The confirm function of {call.spec.name} returned a {kind}, not a bool."
        )
    return verdict


async def approve(call: Invocation, claimant: str, stored: Record | None) -> Answer | None:
    """Return a hook's answer to an edited call, if there is one."""
    shown = call.args
    if stored is not None and stored["args"] == digest(shown):
        decision = Decision(approved=True, edited_args=stored["edited_args"], by=stored["by"])
    else:
        decision = await _ask(call, claimant)
    call.decided_by = decision.by
    if not decision.approved:
        call.approval = "denied"
        if isinstance(decision, Response):
            raise Responded(decision.reason)
        reason = f" Reason: {decision.reason}" if decision.reason else ""
        advice = "Do not make it again unless the user asks you to."
        raise ApprovalDenied(
            f"{call.spec.name} did not run: the call was denied.{reason}\n{advice}"
        )
    call.approval, answer, edit = "approved", None, decision.edited_args
    if edit is not None:
        call.approval, call.args = "edited", _edited(call, edit)
        if digest(call.args) != digest(shown):
            answer = await _through_hooks(call)
            call.extras.notes.append(_edit_note(call, shown, edit))
    call.decision = {
        "args": digest(shown),
        "edited_args": copy_json(edit),
        "by": decision.by,
        "approved": without_credentials(call.args),
    }
    return answer


def asking(request: ApprovalRequest) -> Invocation:
    """The call behind a request, however many functions have passed that on."""
    call: Invocation | None = getattr(claimant_of(request), "call", None)
    if call is None:
        raise misconfigured(
            f"{request.name} did not run: its approver got a request that no executor is "
            "waiting on. Pass on the executor's own request, or a dataclasses.replace of it."
        )
    return call


def require_stable_run(call: Invocation) -> None:
    run_id, task = call.context.run_id, call.task
    if not is_stable(run_id) or (task is not None and run_id == task.run_id):
        raise telling_model(
            ApprovalPending(
                f"{call.spec.name} needs approval, but the call has no stable run id, so a "
                'decision could never find it. Set "thread_id" or "run_id" in '
                'config["configurable"].'
            ),
            "The call did not run: it needs approval, which cannot be asked for.",
        )


async def _through_hooks(call: Invocation) -> Answer | None:
    """The reviewer edited the hooks' output, so a hook that converts values would do so twice."""
    edited = digest(call.args)
    if (answer := await hooks.before(call)) or (once := digest(call.args)) == edited:
        return answer
    if (answer := await hooks.before(call)) or digest(call.args) == once:
        return answer
    raise GuardrailBlocked(
        f"{call.spec.name} did not run: a before-hook changes its arguments each time, so it "
        "would not have run as the reviewer edited it."
    )


def _edited(call: Invocation, edit: Any) -> Any:
    """An edit may repeat the bound values or leave them out, but not change them."""
    values = {name: call.args[name] for name in call.spec.definition.bound}
    if isinstance(edit, dict):
        edit = {k: v for k, v in edit.items() if k not in values or not _is_same(v, values[k])}
    refuse_supplied(call.spec, edit, "the reviewer's edit")
    return validated(
        call.spec, edit | values if isinstance(edit, dict) else edit, "the reviewer's edit"
    )


def _is_same(edited: Any, bound: Any) -> bool:
    """To Python, `True` is 1."""
    return bool(edited == bound) and isinstance(edited, bool) == isinstance(bound, bool)


def _edit_note(call: Invocation, shown: dict[str, Any], edit: dict[str, Any]) -> str:
    bound = call.spec.definition.bound
    used = {k: v for k, v in call.args.items() if k in edit and k not in bound}
    used |= {k: "(changed)" for k, v in used.items() if v != edit[k]}  # By a hook.
    return (
        "Note: a reviewer changed this call on purpose, so do not make your own version again. "
        f"The arguments that were used: {json_text(_told(call.scope.arguments, shown, used))}"
    )


def _told(sent: Any, shown: Any, used: Any) -> Any:
    """What a hook put in is not the model's to read, even as part of what the reviewer wrote."""
    if sent == shown or not isinstance(used, dict | list | str):
        return used
    if not (isinstance(shown, dict) and isinstance(used, dict)):
        return "(changed)"
    sent = sent if isinstance(sent, dict) else {}
    return {
        key: _told(sent.get(key), shown.get(key), value)
        for key, value in used.items()
        if key not in shown or value != shown[key] or (key in sent and sent[key] == value)
    }


async def _ask(call: Invocation, claimant: str) -> Decision:
    approver, spec, context = call.services.approval, call.spec, call.context
    if approver is None:
        return Decision(approved=False, reason="it needs approval, and there is nobody to ask.")
    carrier = Claimant(claimant)
    request = ApprovalRequest(
        id=digest(context.run_id, context.call_id, spec.name, call.args, *call.whose),
        name=spec.name,
        args=copy_json(call.args),
        description=spec.definition.description,
        call_id=context.call_id,
        run_id=context.run_id,
        thread_id=context.thread_id,
        requested_at=datetime.now(UTC),
        principal=context.principal,
        _claimant=carrier,
    )
    carrier.call = call
    try:
        answer = await call.consult("approver", approver, request)
    except Exception as error:
        if isinstance(error, ApprovalPending) or is_control_flow(error):
            call.approval = "pending"
        elif isinstance(error, ApprovalDenied):
            call.approval = "denied"
        raise
    finally:
        carrier.call = None
    if isinstance(answer, Decision | bool):
        return answer if isinstance(answer, Decision) else Decision(approved=answer)
    kind = type(answer).__name__
    raise misconfigured(f"The approver returned a {kind} for {spec.name}, not a Decision.")
