"""An approval port that keeps requests until someone decides them."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from toolmint._schema.values import copy_json

from .._approval import ApprovalRequest, Decision
from .._errors import ApprovalPending
from .._state.store import Record
from .approval import StoredPort, require_stable_run

_KIND = "approvals"
_TEXT_FIELDS = ("name", "description", "call_id", "run_id", "thread_id")


class DeferredApproval(StoredPort):
    """Raises `ApprovalPending` until the request is decided; then the same call can go on.

    Requests are kept in `store`, which defaults to the executor's.
    """

    def __call__(self, request: ApprovalRequest) -> Decision:
        require_stable_run(request)
        record = self._store.update(_KIND, request.id, lambda old: _asked(old, request))
        assert record is not None
        if record["decision"] is None:
            raise ApprovalPending(
                f"{request.name} is waiting for approval {request.id}. Once that is decided, make "
                f"the same call again, with the call id {request.call_id!r}.",
                _request(request.id, record),
            )
        return Decision(**record["decision"])

    def pending(self) -> list[ApprovalRequest]:
        """The requests that wait for a decision, oldest first."""
        records = self._store.open_records(_KIND).items()
        waiting = [_request(key, record) for key, record in records if record["decision"] is None]
        return sorted(waiting, key=lambda request: request.requested_at)

    def approve(self, request_id: str, *, edited_args: dict[str, Any] | None = None) -> None:
        """Raises `LookupError` unless the request is waiting."""
        self._decide(request_id, Decision(approved=True, edited_args=copy_json(edited_args)))

    def deny(self, request_id: str, *, reason: str = "") -> None:
        """Raises `LookupError` unless the request is waiting."""
        self._decide(request_id, Decision(approved=False, reason=reason))

    def _decide(self, request_id: str, decision: Decision) -> None:
        def decided(record: Record | None) -> Record:
            if record is None:
                raise LookupError(f"There is no approval request {request_id!r}.")
            if record["decision"] is not None:
                raise LookupError(f"The request {request_id!r} has already been decided.")
            return {**record, "decision": asdict(decision)}

        self._store.update(_KIND, request_id, decided)


def _asked(record: Record | None, request: ApprovalRequest) -> Record:
    """The first call to find a decision uses it up. It alone can read it again, if it resumes."""
    if record is None or record["used_by"] not in (None, request._claimant):
        return {
            **{name: getattr(request, name) for name in _TEXT_FIELDS},
            "args": request.args,
            "requested_at": request.requested_at.isoformat(),
            "decision": None,
            "used_by": None,
            "open": True,
        }
    if record["decision"] is None or record["used_by"] is not None:
        return record
    return {**record, "used_by": request._claimant, "args": None, "open": False}


def _request(request_id: str, record: Record) -> ApprovalRequest:
    return ApprovalRequest(
        id=request_id,
        args=copy_json(record["args"]),
        requested_at=datetime.fromisoformat(record["requested_at"]),
        **{name: record[name] for name in _TEXT_FIELDS},
    )
