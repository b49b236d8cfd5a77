"""An approver that keeps requests until a reviewer decides them."""

import re
from contextlib import suppress
from dataclasses import asdict
from typing import Any
from weakref import WeakValueDictionary

from toolmint._json import copy_json

from .._approval import (
    ApprovalRequest,
    Decision,
    claimant_of,
    oldest_first,
    request_from,
    stored_request,
)
from .._errors import ApprovalPending, misconfigured
from .._state.inbox import waiting_questions
from .._state.memory import MemoryStore
from .._state.store import Record, Store, unchanged
from .approval import asking, require_stable_run
from .invocation import Services, logger

_KIND = "approvals"
_NO_STORE = "This DeferredApproval knows no store until it is asked. Pass it the executor's store."


class DeferredApproval:
    """An approver that keeps each request until a reviewer decides it, perhaps in another process.

    Pass it as `Executor(approval=...)`. A call that needs approval raises `ApprovalPending`. After
    `approve` or `deny`, make the same call again, with the same run id and call id. In a graph,
    prefer `InterruptApproval`.

    Requests are kept in `store`, which defaults to that of the executor that asks. A process that
    only decides, and has no executor, must give it.
    """

    def __init__(self, store: Store | None = None) -> None:
        self._is_given, self._first = store is not None, store
        self._others: WeakValueDictionary[int, Store] = WeakValueDictionary()

    def __call__(self, request: ApprovalRequest) -> Decision:
        if self._is_given and getattr(claimant_of(request), "call", None) is None:
            (store,) = self._stores()
        else:
            call = asking(request)
            require_stable_run(call)
            store = store_for(self, call.services)
            if call.approvers.setdefault(id(store), self) is not self:
                raise misconfigured(
                    f"{request.name} did not run: two DeferredApprovals that share a store were "
                    "asked about it, and one answer would count for both. Give each a store of "
                    "its own."
                )
        record = store.update(_KIND, request.id, lambda old: _asked(old, request))
        assert record is not None
        if record["decision"] is None:
            waiting = _request(request.id, record)
            raise ApprovalPending(
                f"{request.name} is waiting for approval {waiting.id}. Once that is decided, make "
                f"the same call again, with the call id {request.call_id!r}.",
                waiting,
            )
        return Decision(**record["decision"])

    def _stores(self) -> list[Store]:
        return [] if self._first is None else [self._first, *self._others.values()]

    def pending(self, *, principal: str | None = None) -> list[ApprovalRequest]:
        """Return the requests that wait for a decision, oldest first, for all principals or one."""
        if not (stores := self._stores()):
            logger.warning(_NO_STORE)
        records = {key: each for store in stores for key, each in store.open_records(_KIND).items()}
        waiting = [_request(key, each) for key, each in records.items() if each["decision"] is None]
        return oldest_first(waiting, principal)

    def approve(
        self, request_id: str, *, edited_args: dict[str, Any] | None = None, by: str | None = None
    ) -> None:
        """Approve a waiting request. The call runs when it is made again.

        `edited_args` replace all of its arguments, and `by` names the reviewer for the ledger.
        Raises `LookupError` unless the request is waiting.
        """
        self._decide(request_id, Decision(approved=True, edited_args=copy_json(edited_args), by=by))

    def deny(self, request_id: str, *, reason: str = "", by: str | None = None) -> None:
        """Deny a waiting request. The call ends in `ApprovalDenied` when it is made again.

        The model is told the `reason`, and `by` names the reviewer for the ledger. Raises
        `LookupError` unless the request is waiting.
        """
        self._decide(request_id, Decision(approved=False, reason=reason, by=by))

    def _decide(self, request_id: str, decision: Decision) -> None:
        stores = self._stores()

        def records(key: str) -> list[tuple[Store, Record]]:
            return [(each, got) for each in stores if (got := each.update(_KIND, key, unchanged))]

        def decided(record: Record | None) -> Record:
            if record is None or record["decision"] is not None:
                raise LookupError(f"The request {request_id!r} has already been decided.")
            if _id(key, record) != request_id:
                raise LookupError(
                    f"The request {request_id!r} has already been decided. "
                    f"The call has asked again, as {_id(key, record)!r}."
                )
            return {**record, "decision": asdict(decision)}

        if not (found := records(key := request_id)):
            found = records(key := re.sub(r"\.\d+$", "", request_id))
        if not found:
            questions = (each for store in stores for each in waiting_questions(store))
            if paused := next((each for each in questions if each.id == request_id), None):
                raise LookupError(
                    f"A graph waits on the question {request_id!r}. To answer it, resume the "
                    f"thread {paused.thread_id!r} with that question_id."
                )
            cause = "" if stores else f" {_NO_STORE}"
            raise LookupError(f"There is no approval request {request_id!r}.{cause}")
        waiting = {each["requested_at"]: store for store, each in found if not each["decision"]}
        if len(waiting) > 1:
            raise LookupError(
                f"The request {request_id!r} waits in several stores. "
                "Decide it through DeferredApproval(store)."
            )
        next(iter(waiting.values()), found[0][0]).update(_KIND, key, decided)


def store_for(approver: DeferredApproval, services: Services) -> Store:
    """Executors that were given no store share one, through the approver."""
    if approver._first is None:
        approver._first = services.store if services.is_store_chosen else MemoryStore()
    if approver._is_given or not services.is_store_chosen or services.store is approver._first:
        return approver._first
    with suppress(TypeError):  # It takes no weak references.
        approver._others[id(services.store)] = services.store
    return services.store


def _asked(record: Record | None, request: ApprovalRequest) -> Record:
    """The first call to find a decision uses it up. It alone can read it again, if it resumes."""
    if record is None or record["used_by"] not in (None, claimant_of(request)):
        return {
            **stored_request(request),
            **({"round": record.get("round", 1) + 1} if record else {}),
            "decision": None,
            "used_by": None,
            "open": True,
        }
    if record["decision"] is None or record["used_by"] is not None:
        return record
    return {**record, "used_by": str(claimant_of(request)), "args": None, "open": False}


def _id(key: str, record: Record) -> str:
    """When the same is asked again, an answer to the earlier question must not fit."""
    return f"{key}.{record['round']}" if "round" in record else key


def _request(key: str, record: Record) -> ApprovalRequest:
    return request_from(_id(key, record), record)
