"""What an approval port is asked, and what it answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeAlias


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that needs a decision. `id` stands for its run, call, arguments and principal."""

    id: str
    name: str
    args: dict[str, Any]
    description: str
    call_id: str
    run_id: str
    thread_id: str | None
    requested_at: datetime
    principal: str | None = None
    _claimant: str = field(default="", repr=False, compare=False)
    """The same for a call and its resumptions, and for no other."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """`reason` is shown to the model on a denial. `edited_args` replace all of the arguments.

    `by` names who decided, for the ledger.
    """

    approved: bool
    reason: str = ""
    edited_args: dict[str, Any] | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):  # "no" must not count as true.
            raise TypeError(f"approved must be True or False, not {self.approved!r}.")
        if not isinstance(self.by, str | None):
            raise TypeError(f"by must be text, not {self.by!r}.")


class Response(Decision):
    """A denial whose `reason` the model reads as the tool's own reply."""


ApprovalPort: TypeAlias = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
