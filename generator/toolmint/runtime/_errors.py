"""The ways a call can end without a result."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from toolmint._json import MAX_VIOLATIONS, Violation
from toolmint._text import well_formed

from ._approval import ApprovalRequest
from ._http_replies import HTTP, Headers
from ._state.store import Outcome

IN_DOUBT = "The call may have had its effect. Do not make it again: tell the user instead."


ErrorT = TypeVar("ErrorT", bound="CallError")


class CallError(Exception):
    """The base class of the errors that a tool call raises.

    A typed `call` and `Executor.run` raise every one. Under LangChain's `invoke`, those that a
    model can act on, such as `ToolArgsInvalid` and `ToolError`, become an error `ToolMessage`.
    """

    call_id: str | None = None
    """The id of the call that failed. It is set as the error leaves the executor."""

    _outcome: ClassVar[Outcome] = "failed"
    _model_text: str | None = None
    _operator_text: str | None = None
    _retry_after: float | None = None
    _artifact: dict[str, Any] | None = None


class Refusal(CallError):
    """An error whose message is written for the model, which can then try something else."""


class ToolNotFound(Refusal, LookupError):
    """A call named a tool that does not exist. The model is told."""

    _outcome = "not_found"


class ToolArgsInvalid(Refusal):
    """The arguments break the tool's schema, so the tool did not run. The model is told why."""

    _outcome = "invalid"

    def __init__(self, message: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(message)
        self.violations: tuple[Violation, ...] = tuple(violations)
        """The faults. Each has a `path` of keys and indexes into the arguments, and a `message`."""


class ToolError(Refusal):
    """Raise this in a handler or a session to tell the model why the call failed.

    It says that the call had no effect. If the handler has already made a write, it becomes
    `OutcomeUnknown`. LangChain's `ToolException` is treated the same way.
    """

    _outcome = "error"


class HttpError(ToolError):
    """The server refused a call of an `HttpSession`. The model is told, as for any `ToolError`.

    To fake one, give the `status`, and the `body` and `headers` if they matter.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int = 0,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        # There it is stored, recorded and masked along with the error.
        self._artifact = {HTTP: {"status": status, "body": body, "headers": dict(headers or {})}}

    @property
    def status(self) -> int:
        """The status code, such as 404."""
        return int(self._reply.get("status", 0))

    @property
    def body(self) -> Any:
        """The reply without credentials: parsed if it is JSON, or else text. A long one is cut."""
        return self._reply.get("body")

    @property
    def headers(self) -> Mapping[str, str]:
        """The reply's headers, without cookies and credentials. Their names ignore case."""
        return Headers(self._reply.get("headers", {}))

    @property
    def _reply(self) -> dict[str, Any]:
        return dict((self._artifact or {}).get(HTTP, {}))


class GuardrailBlocked(Refusal):
    """Raise this in a hook to stop a call, or withhold its result. The model reads the message."""

    _outcome = "blocked"


class RunLimitExceeded(Refusal):
    """The call would break a run limit, or its `once_per` key is taken, so the tool did not run.

    The run limits are `once_per_run` and `max_calls_per_run`. The model is told.
    """

    _outcome = "limited"


class ApprovalDenied(Refusal):
    """The call was denied, or there is no approver to ask, so the tool did not run.

    The model is told, with the `reason` of the `Decision`.
    """

    _outcome = "denied"


class Responded(ApprovalDenied):
    """A reviewer answered in the tool's place. The message is their answer."""


class ApprovalPending(CallError):
    """The call has not run, because it waits for a reviewer's decision under `DeferredApproval`.

    Once the request is decided, make the same call again, with the same run id and call id.
    """

    _outcome = "pending"
    _model_text = "The call has not run: it waits for approval. Do not make it again."

    def __init__(self, message: str, request: ApprovalRequest | None = None) -> None:
        super().__init__(message)
        self.request: ApprovalRequest | None = request
        """The request that waits. It is `None` if the call has no run id or thread id, in which
        case no decision could ever reach it."""


class ToolTimeout(CallError):
    """The call's last attempt took too long. It may still have had its effect."""

    _outcome = "timeout"


class ToolFailed(CallError):
    """A handler, session, hook, approver or store failed in an unexpected way.

    What it raised is chained as `__cause__`, and that error's text is never shown to a model.
    """


class NotDelivered(ToolFailed):
    """Raise this in a session or a handler when the call certainly never reached the tool.

    The call is then not in doubt, so it may be made again whatever the tool's effect.
    """

    _model_text: str | None = "The call did not run: the tool cannot be reached at present."


class ToolResultInvalid(ToolFailed):
    """The tool ran, but its result cannot be used, usually because it breaks the output schema."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result: Any = result
        """The value that the tool returned, or `None` if it is not available."""


class WrongCaller(CallError, RuntimeError):  # LangGraph's server hides the text of other kinds.
    """A graph was resumed as another principal, with other bound arguments, or a second time.

    The call did not run. Resume the graph once, with the context that it was started in.
    """

    _outcome = "blocked"


class OutcomeUnknown(CallError):
    """The call is in doubt: it may or may not have had its effect.

    Unless the tool is idempotent, it is not run again until `Executor.settle` or `Executor.release`
    says what happened. A repeat also gets this error if the first call is still running after
    `claim_wait` seconds.
    """

    _outcome = "unknown"
    _model_text = IN_DOUBT


def invalid_arguments(
    tool: str, violations: Sequence[Violation], changed_by: str = ""
) -> ToolArgsInvalid:
    lines = [f"- {each if each.path else f'arguments: {each}'}" for each in violations]
    lines += ["There may be more."] if len(violations) >= MAX_VIOLATIONS else []
    heading = f"Invalid arguments for {tool}. The tool did not run. Fix these and call it again:"
    if changed_by:
        heading = f"The tool {tool} did not run, because {changed_by} made its arguments invalid:"
    return ToolArgsInvalid("\n".join([heading, *lines]), violations)


def is_control_flow(error: BaseException) -> bool:
    """Whether LangGraph raised this to pause or steer a graph."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_control_flow, error.exceptions))
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and (
        isinstance(error, errors.GraphBubbleUp) or errors.is_invalid_resume(error)
    )


def misconfigured(message: str) -> ToolFailed:
    return telling_model(ToolFailed(message), "The call failed, through no fault of yours.")


def wrong_principal(tool: str) -> WrongCaller:
    return WrongCaller(
        f"{tool} did not run: this call was made for another principal. Resume the graph with "
        "the asker's context, and name the reviewer in the answer's \"by\"."
    )


def busy(message: str, seconds: float | None, kind: type[CallError] = ToolError) -> CallError:
    """An error that the policy's retries apply to. Anywhere else it is like any of its kind."""
    error = kind(message)
    error._retry_after = seconds
    return error


def as_call_error(error: BaseException, failure: str) -> BaseException:
    """What an error from users' code leaves the executor as.

    An unexpected one's own text is left out: it may hold secrets, and a model may be shown this.
    """
    tools = sys.modules.get("langchain_core.tools.base")
    if tools is not None and isinstance(error, tools.ToolException):
        return _caused_by(error, ToolError(str(error)))
    if isinstance(error, CallError):
        # What an inner call says of itself is not true of the call that made it.
        if error.call_id is not None and isinstance(error, Responded):
            return _caused_by(error, ApprovalDenied(f"A call inside it was declined: {error}"))
        if error.call_id is None or not isinstance(error, _ABOUT_ONE_CALL):
            return error
    elif not isinstance(error, Exception) or is_control_flow(error):
        return error
    return _caused_by(error, ToolFailed(failure))


def says_no_effect(error: BaseException) -> bool:
    return isinstance(error, Refusal | NotDelivered)


def is_pause(error: BaseException) -> bool:
    """Whether the call has not ended, and is to be made again."""
    return isinstance(error, ApprovalPending | WrongCaller) or is_control_flow(error)


def telling_model(error: ErrorT, text: str | None) -> ErrorT:
    """A model reads this in place of the message, which is for an operator."""
    error._model_text = text
    return error


def with_artifact(error: ErrorT, artifact: dict[str, Any] | None) -> ErrorT:
    """JSON for the application, which goes into the message that tells a model of the error."""
    error._artifact = artifact
    return error


def artifact_of(error: CallError) -> dict[str, Any] | None:
    return error._artifact


def wait_of(error: CallError) -> float | None:
    """The seconds after which the same call may succeed, if a server has said so."""
    return error._retry_after


def outcome_of(error: CallError) -> Outcome:
    return error._outcome


def instead_of(cause: CallError, error: CallError) -> CallError:
    error._retry_after = cause._retry_after
    return _caused_by(cause, error)


def mask(error: CallError, hide: Callable[[Any], Any]) -> None:
    error._model_text, error._artifact = hide(error._model_text), hide(error._artifact)
    if isinstance(error, ToolResultInvalid):
        error.result = hide(error.result)
    chain: list[BaseException] = [error]
    for each in chain:  # A traceback shows them all.
        each.args = tuple(map(hide, each.args))
        chain += [it for it in (each.__cause__, each.__context__) if it and it not in chain]


def own_model_text(error: CallError) -> str | None:
    return error._model_text


def model_text(error: CallError) -> str:
    return error._model_text or str(error)


def operator_text(error: CallError) -> str:
    return error._operator_text or str(error)


def copy_of(error: CallError) -> CallError:
    """Each call marks its error with its own id."""
    # A subclass's own constructor may take anything.
    builtin: Any = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
    copy: CallError = builtin.__new__(type(error), *error.args)
    state = object.__getstate__(error)
    for slot, value in (state[1] if isinstance(state, tuple) else {}).items():
        object.__setattr__(copy, slot, value)
    copy.__dict__.update(error.__dict__, call_id=None)
    copy.args, copy.__cause__ = error.args, error.__cause__
    return copy


def hide_from_model(error: CallError) -> None:
    """Middleware may show a model any error's message. A note shows only in a traceback."""
    if (text := well_formed(model_text(error))) != str(error):
        error._operator_text = str(error)
        error.add_note(error._operator_text)
        error.args = (text,)


_ABOUT_ONE_CALL = (ToolArgsInvalid, ToolNotFound, NotDelivered)


def _caused_by(cause: BaseException, error: CallError) -> CallError:
    error.__cause__ = cause
    return error
