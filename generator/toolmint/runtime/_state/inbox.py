"""The questions that paused graphs wait on. Checkpoints hold them too, but cannot list them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from toolmint._json import copy_json, digest

from .._approval import ApprovalRequest
from .store import Record, Store

INBOX = "inbox"
_IDS = ("run_id", "thread_id", "call_id")
_TEXT_FIELDS = ("name", "description", "principal", *_IDS)


def note_question(store: Store, request: ApprovalRequest, question: str, checkpoint: str) -> None:
    """A thread has one record, so that any later call of it can find its questions."""
    asked = {name: getattr(request, name) for name in (*_TEXT_FIELDS, "args")}

    def noted(record: Record | None) -> Record:
        questions = record["questions"] if record else {}
        first = questions.get(question, {"requested_at": request.requested_at.isoformat()})
        mine = first | asked | {"checkpoint": checkpoint}
        ids = {name: asked[name] for name in _IDS}
        return {"questions": {**questions, question: mine}, "open": True, **ids}

    store.update(INBOX, digest(request.thread_id or request.run_id), noted)


def keep_questions(store: Store, thread: str, keeps: Callable[[str], bool]) -> set[str]:
    """Drop the thread's other questions, and return those that are left."""

    def kept(record: Record | None) -> Record | None:
        if record is None or all(map(keeps, record["questions"])):
            return record
        questions = {key: each for key, each in record["questions"].items() if keeps(key)}
        return {**record, "questions": questions} if questions else None

    record = store.update(INBOX, digest(thread), kept)
    return {*record["questions"]} if record else set()


def waiting_questions(store: Store) -> list[ApprovalRequest]:
    records = store.open_records(INBOX).values()
    return [_request(*each) for record in records for each in record["questions"].items()]


def drop_abandoned(store: Store, has_moved_on: Callable[[str, str], bool]) -> None:
    """The function says whether a thread has had a checkpoint, and has left it behind."""
    for record in store.open_records(INBOX).values():
        for key, each in record["questions"].items():
            if each["checkpoint"] and has_moved_on(record["thread_id"], each["checkpoint"]):
                keep_questions(store, record["thread_id"], key.__ne__)


def has_moved_on(checkpointer: Any, thread: str, checkpoint: str) -> bool:
    """Without the question's own checkpoint, the thread may be another graph's of that name."""
    latest, own = (
        checkpointer.get_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": "", **at}})
        for at in ({}, {"checkpoint_id": checkpoint})
    )
    return own is not None and bool(latest.checkpoint["id"] != checkpoint)


def _request(question: str, asked: Record) -> ApprovalRequest:
    return ApprovalRequest(
        id=question,
        is_interrupt=True,
        args=copy_json(asked["args"]),
        requested_at=datetime.fromisoformat(asked["requested_at"]),
        **{name: asked[name] for name in _TEXT_FIELDS},
    )
