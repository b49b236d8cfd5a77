"""The questions that paused graphs wait on. Checkpoints hold them too, but cannot list them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from toolmint._json import digest

from .._approval import ApprovalRequest, request_from, stored_request
from .store import Record, Store

INBOX = "inbox"
_IDS = ("run_id", "thread_id", "call_id")


class Checkpoint(NamedTuple):
    id: str
    parent: str | None
    source: str | None


ReadCheckpoint: TypeAlias = Callable[[str, str | None], Checkpoint | None]
"""It takes a thread, and a checkpoint's id or `None` for the latest."""


def note_question(store: Store, request: ApprovalRequest, question: str, checkpoint: str) -> None:
    """A thread has one record, so that any later call of it can find its questions."""
    asked = stored_request(request)

    def noted(record: Record | None) -> Record:
        questions = record["questions"] if record else {}
        first_asked = questions.get(question, asked)["requested_at"]
        mine = asked | {"requested_at": first_asked, "checkpoint": checkpoint}
        ids = {name: asked[name] for name in _IDS}
        return {"questions": {**questions, question: mine}, "open": True, **ids}

    store.update(INBOX, digest(_thread_of(request)), noted)


def drop_question(store: Store, request: ApprovalRequest, question: str) -> None:
    keep_questions(store, _thread_of(request), question.__ne__)


def _thread_of(request: ApprovalRequest) -> str:
    return request.thread_id or request.run_id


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
    questions = (each for record in records for each in record["questions"].items())
    return [request_from(key, asked, is_interrupt=True) for key, asked in questions]


def drop_abandoned(store: Store, read: ReadCheckpoint) -> None:
    for record in store.open_records(INBOX).values():
        for key, each in record["questions"].items():
            if each["checkpoint"] and _has_moved_on(read, record["thread_id"], each["checkpoint"]):
                keep_questions(store, record["thread_id"], key.__ne__)


def _has_moved_on(read: ReadCheckpoint, thread: str, asked_at: str) -> bool:
    """Without the question's own checkpoint, the thread may be another graph's of that name."""
    latest = read(thread, None)
    while latest and latest.id != asked_at and latest.source == "update" and latest.parent:
        latest = read(thread, latest.parent)  # `update_state` leaves the question open.
    return latest is not None and latest.id != asked_at and read(thread, asked_at) is not None


def read_from(checkpointer: Any, thread: str, at: str | None) -> Checkpoint | None:
    place = {"thread_id": thread, "checkpoint_ns": "", **({"checkpoint_id": at} if at else {})}
    if (saved := checkpointer.get_tuple({"configurable": place})) is None:
        return None
    parent = saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]
    return Checkpoint(saved.checkpoint["id"], parent, saved.metadata.get("source"))
