"""What a claim keeps of the way that its call ended, and what a repeat gets from that."""

import time
from typing import Any, NamedTuple

from toolmint._json import digest

from .. import _errors
from .._context import fresh_id
from .._errors import (
    IN_DOUBT,
    ApprovalDenied,
    CallError,
    OutcomeUnknown,
    Refusal,
    ToolFailed,
    ToolResultInvalid,
    ToolTimeout,
    artifact_of,
    is_pause,
    model_text,
    operator_text,
    telling_model,
    wait_of,
    with_artifact,
)
from .._state.claims import OPERATOR, Claim, Event
from .._tool.results import kept_copy
from .._tool.spec import source_of
from .invocation import Invocation

HOW_TO_SETTLE = "Check whether it had its effect, then settle or release the claim {}."


class Ending(NamedTuple):
    event: Event
    fields: dict[str, Any]


def source_mark(call: Invocation, claim_id: str) -> str | None:
    source = source_of(call.spec)
    return source and digest(claim_id, source)


def of_success(call: Invocation, claim_id: str, result: Any, artifact: Any) -> Ending:
    source = source_mark(call, claim_id) if call.is_shareable else fresh_id()
    return Ending("succeed", {"result": kept_copy(result), "artifact": artifact, "source": source})


def of_failure(
    call: Invocation, claim: Claim, error: BaseException | None, *, is_in_doubt: bool
) -> Ending:
    """`error` is `None` if a hook has answered in the tool's place."""
    spec, task = call.spec, call.task
    if is_in_doubt and not call.may_repeat:
        told = _stored(error) if isinstance(error, ToolTimeout | ToolFailed) else {}
        is_at_work = call.abandoned is not None and not call.abandoned.done()
        since = {"was_in_doubt": True, "doubted_at": time.time()}
        return Ending("doubt", {"is_at_work": is_at_work, **since, **told})
    paused = error is not None and is_pause(error)
    has_written = call.attempts > 0 and call.scope.has_inner_write
    kept = {
        "asked": claim.asked or call.approval is not None,
        "decision": call.decision or claim.decision,
        "paused": paused,
        "waits": paused and not (task and task.is_saved),
        "is_partial": claim.is_partial or (paused and has_written),
        "was_in_doubt": claim.was_in_doubt or call.scope.was_in_doubt or is_in_doubt,
    }
    if isinstance(error, ToolResultInvalid) and call.attempts and not call.may_repeat:
        return Ending("fail", _stored(error))
    if not isinstance(error, Refusal):
        return Ending("give up", kept)
    if call.keeps_refusal:
        return Ending("fail", _stored(error))
    if call.attempts:
        may_pass = spec.read_only and wait_of(error) is not None
        return Ending("give up", kept) if may_pass else Ending("fail", _stored(error))
    is_bad_edit = call.approval == "edited" and call.decision is None
    if not (isinstance(error, ApprovalDenied) or is_bad_edit):
        return Ending("give up", kept)
    if task is None:  # Made again, it asks afresh. A graph only comes back to it by a replay.
        return Ending("give up", kept | {"claimant": fresh_id(), "asked": False, "decision": None})
    return Ending("fail", _stored(error))


def replayed(call: Invocation, claim_id: str, claim: Claim) -> Any:
    """Return the stored result, or raise the stored error."""
    call.replayed, call.extras.notes[:] = True, claim.notes or ()
    call.scope.sent_key = claim.sent_key
    if claim.owner == OPERATOR or claim.state == "unknown":  # Its first run may have left no entry.
        call.decision = claim.decision
    if claim.state == "done" and claim.error is None:
        call.extras.artifact = claim.artifact
        return kept_copy(claim.result)
    name, message = claim.error or ("OutcomeUnknown", f"This call of {claim.tool} is in doubt.")
    kind: type[CallError] = getattr(_errors, name)
    if claim.state == "unknown":
        kind = kind if kind in (ToolTimeout, ToolFailed) else OutcomeUnknown
        message += f" It was not run again. {HOW_TO_SETTLE.format(claim_id)}"
    if issubclass(kind, Refusal):
        raise with_artifact(kind(message), claim.artifact)
    raise telling_model(kind(message), IN_DOUBT)


def _stored(error: CallError) -> dict[str, Any]:
    """Users' subclasses are stored as the nearest error of ours."""
    kind = next(each for each in type(error).__mro__ if each.__module__ == _errors.__name__)
    text = model_text(error) if isinstance(error, Refusal) else operator_text(error)
    return {"error": [kind.__name__, text], "artifact": artifact_of(error)}
