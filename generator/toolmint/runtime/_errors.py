"""The ways a call can end without a result."""

import sys
from collections.abc import Sequence
from typing import Any, ClassVar

from toolmint._schema.explain import MAX_VIOLATIONS
from toolmint._schema.values import Violation

from ._approval import ApprovalRequest
from ._state.store import Outcome


class CallError(Exception):
    """The base of every error that a call raises."""

    call_id: str | None = None
    """Set as the error leaves the executor."""

    _outcome: ClassVar[Outcome] = "failed"


class Refusal(CallError):
    """An error whose message is written for the model, which can then try something else."""


class ToolNotFound(Refusal, LookupError):
    """There is no tool of that name."""

    _outcome = "not_found"


class ToolArgsInvalid(Refusal):
    """The arguments break the tool's schema. The tool did not run."""

    _outcome = "invalid"

    def __init__(self, message: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(message)
        self.violations = tuple(violations)


class ToolError(Refusal):
    """Raise this in a handler to tell the model why the call failed."""

    _outcome = "error"


class GuardrailBlocked(Refusal):
    """Raise this in a hook to stop a call, or to withhold its result."""

    _outcome = "blocked"


class RunLimitExceeded(Refusal):
    """The run has used up its calls. The tool did not run."""

    _outcome = "limited"


class ApprovalDenied(Refusal):
    """The call was not approved. The tool did not run."""

    _outcome = "denied"


class ApprovalPending(CallError):
    """The call waits for a decision on `request`. Make the same call again once there is one."""

    _outcome = "pending"

    def __init__(self, message: str, request: ApprovalRequest | None = None) -> None:
        super().__init__(message)
        self.request = request


class ToolTimeout(CallError):
    """The last attempt took too long. It may still have had its effect."""

    _outcome = "timeout"


class ToolFailed(CallError):
    """Something unexpected was raised, which is chained as `__cause__`."""


class ToolResultInvalid(ToolFailed):
    """The tool ran, but its `result` breaks the output schema."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class OutcomeUnknown(CallError):
    """The call was started, but it is not known how it ended, so it is not run again."""

    _outcome = "unknown"


def invalid_arguments(
    tool: str, violations: Sequence[Violation], changed_by: str = ""
) -> ToolArgsInvalid:
    lines = [f"- {each if each.path else f'arguments: {each}'}" for each in violations]
    lines += ["There may be more."] if len(violations) >= MAX_VIOLATIONS else []
    heading = f"Invalid arguments for {tool}. The tool did not run. Fix these and call it again:"
    if changed_by:
        heading = f"The tool {tool} did not run, because {changed_by} made its arguments invalid:"
    return ToolArgsInvalid("\n".join([heading, *lines]), violations)


def handler_failed(tool: str, error: Exception) -> ToolFailed:
    """The cause's own text is left out: it may hold secrets, and a model may be shown this."""
    return ToolFailed(f"{tool} failed with {type(error).__name__}.")


def is_control_flow(error: BaseException) -> bool:
    """Whether LangGraph raised this to pause or steer a graph."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_control_flow, error.exceptions))
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and (
        isinstance(error, errors.GraphBubbleUp) or errors.is_invalid_resume(error)
    )


def is_unexpected(error: Exception) -> bool:
    """Whether an error from users' code is to be wrapped in `ToolFailed`."""
    if isinstance(error, ToolArgsInvalid | ToolNotFound):
        return error.call_id is not None  # From an inner call, so not the model's mistake.
    return not isinstance(error, CallError) and not is_control_flow(error)
