"""What an approver is asked, and what it answers."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self, TypeAlias

from toolmint._json import copy_json

_TEXT_FIELDS = ("name", "description", "call_id", "run_id", "thread_id", "principal")


class Claimant(str):
    """The same for a call and its resumptions, and for no other.

    It carries the waiting call through any approver that passes a request on. Stored or pickled, it
    is plain text, so a request stays plain data.
    """

    call: Any = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that needs approval, as it is put to the approver in `Executor(approval=...)`."""

    id: str
    """Identifies the request by its run, call, arguments and principal. `DeferredApproval.approve`
    and `deny` take the id of a request from `pending()` or from an `ApprovalPending`."""

    name: str
    """The tool's name."""

    args: dict[str, Any]
    """The arguments that the tool would get, after any hooks and with the bound arguments."""

    description: str
    """The tool's description."""

    call_id: str
    """The id of the call that waits."""

    run_id: str
    """The run that the call belongs to."""

    thread_id: str | None
    """The call's LangGraph thread, if it has one."""

    requested_at: datetime
    """When approval was asked for, in UTC."""

    principal: str | None = None
    """The user on whose behalf the call is made, if there is one."""

    is_interrupt: bool = False
    """Whether a paused graph waits on it, in the list of `Executor.pending`. Its `id` is then the
    `question_id` with which to resume the thread."""

    _claimant: str = field(default="", repr=False, compare=False)


def stored_request(request: ApprovalRequest) -> dict[str, Any]:
    texts = {name: getattr(request, name) for name in _TEXT_FIELDS}
    return texts | {"args": request.args, "requested_at": request.requested_at.isoformat()}


def request_from(
    request_id: str, stored: Mapping[str, Any], *, is_interrupt: bool = False
) -> ApprovalRequest:
    return ApprovalRequest(
        id=request_id,
        args=copy_json(stored["args"]),
        requested_at=datetime.fromisoformat(stored["requested_at"]),
        is_interrupt=is_interrupt,
        **{name: stored[name] for name in _TEXT_FIELDS if name in stored},
    )


def oldest_first(
    requests: Iterable[ApprovalRequest], principal: str | None
) -> list[ApprovalRequest]:
    """Those of one principal, or of all."""
    chosen = (each for each in requests if principal is None or each.principal == str(principal))
    return sorted(chosen, key=lambda request: request.requested_at)


def claimant_of(request: ApprovalRequest) -> str:
    return request._claimant


@dataclass(frozen=True, kw_only=True)
class Decision:
    """An approver's answer to an `ApprovalRequest`, where a plain `True` or `False` is too little.

    Raises `TypeError` if `approved` is not a bool, or `by` is neither text nor `None`.
    """

    approved: bool
    """Whether the call may run."""

    reason: str = ""
    """What the model is told if the call is denied."""

    edited_args: dict[str, Any] | None = None
    """Arguments that replace all of the call's own. They are validated, pass the before-hooks,
    and cannot change a bound argument."""

    by: str | None = None
    """Who the reviewer was. The ledger keeps it as `decided_by`."""

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):  # "no" must not count as true.
            raise TypeError(f"approved must be True or False, not {self.approved!r}.")
        if not isinstance(self.by, str | None):
            raise TypeError(f"by must be text, not {self.by!r}.")


class Response(Decision):
    """A denial whose `reason` the model reads as the tool's own reply."""


ApprovalPort: TypeAlias = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
