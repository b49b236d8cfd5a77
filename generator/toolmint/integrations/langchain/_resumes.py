"""One invocation of a graph. One at a time carries a thread on, for whoever began its turn."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from toolmint._json import digest
from toolmint.runtime import MemoryStore, Store, WrongCaller
from toolmint.runtime._internal import (
    Invocation,
    Record,
    forget,
    fresh_id,
    has_lapsed,
    new_owner,
    older,
    unchanged,
    wrong_principal,
)

from ._inbox import Inbox
from ._steps import Graph, GraphStep

logger = logging.getLogger("toolmint")

DECISIONS = ("approve", "edit", "reject", "respond")

_PRINCIPALS, _RESUMES, _THREADS = "principals", "resumes", "threads"
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")

_LOCKS: WeakValueDictionary[str, "_ResumeLock"] = WeakValueDictionary()
"""Those of this process, by owner."""


def by_interrupt(resume: Any) -> Mapping[str, Any] | None:
    """The answers by their interrupts' ids, if they were sent so."""
    is_keyed = isinstance(resume, dict) and all(_INTERRUPT_ID.fullmatch(str(k)) for k in resume)
    return resume if is_keyed else None


def is_answer(value: Any, *, with_id: bool = False) -> bool:
    """Whether it has the form of a decision on a tool call."""
    match value:
        case {"decisions": [{**first}, *_], **beside}:
            return is_answer({**beside, **first}, with_id=with_id)
        case {"type": str(kind)}:
            return kind in DECISIONS and ("question_id" in value or not with_id)
    return False


def brings_answer(graph: Graph) -> bool:
    answers = by_interrupt(graph.resume) or {"": graph.resume}
    return any(map(is_answer, answers.values()))


class GraphRun:
    def __init__(self, fault: str = "") -> None:
        self.id, self.fault = f"toolmint-invocation-{fresh_id()}", fault
        self.tasks: dict[int, Any] = {}
        self.doubts: dict[str, str] = {}
        self.loose_reads: dict[tuple[str, object], dict[str, Store]] = defaultdict(dict)
        """For each node of the outermost graph, by its checkpoint and its path."""
        self.subgraphs: dict[str, set[tuple[int, int]]] = defaultdict(set)
        """For each task, its attempts, each with how many subgraphs had been started by then."""
        self.inbox = Inbox()
        self.has_written = self._tidies_reads = False
        self._entered: set[tuple[int, str | None]] = set()
        self._known_in: set[int] = set()
        """The stores in which it has shown itself to be the asker's."""
        self._keeping: set[int] = set()
        self._locks: dict[int, _ResumeLock] = {}
        self._owner = new_owner()

    async def enter(self, call: Invocation, root: GraphStep, store: Store) -> None:
        graph = root.graph
        if call.spec.read_only and not (call.origin.is_alone or self._tidies_reads):
            self._tidies_reads = True
            graph.at_exit(partial(self._forget_reads, graph), blocks=True)
        if (entry := (id(call.store), call.context.principal)) in self._entered:
            return
        turn = digest(call.context.thread_id, root.input_version)
        if call.context.principal:
            await self._require_same_principal(call, store, turn, graph)
        # To name a checkpoint with no answer to give is to fork the thread on purpose.
        is_fork = graph.names_checkpoint and (graph.resume is None or graph.is_superseded)
        if graph.is_resumed and (brings_answer(graph) or not is_fork):
            lock = _ResumeLock(call, store, turn, root, self._owner)
            await self._locks.setdefault(id(store), lock).take(call)
        for each in (call.store, store):
            if isinstance(each, MemoryStore) and id(each) not in self._keeping:
                self._keeping.add(id(each))
                self._keep_while_unfinished(each, call, graph)
        await self.inbox.enter(call, graph)
        self._entered.add(entry)

    def _forget_reads(self, graph: Graph) -> None:
        paused = [(graph.checkpoint_id, path) for path in graph.paused_nodes()]
        for node, reads in [*self.loose_reads.items()]:
            if node not in paused:
                forget(reads)

    def _keep_while_unfinished(self, store: MemoryStore, call: Invocation, graph: Graph) -> None:
        """A thread that pauses, or fails after a write, may be resumed however much later."""
        key = digest(call.context.thread_id)
        was_kept = store.update(_THREADS, key, unchanged) is not None

        def let_go() -> None:
            if graph.has_finished or not (was_kept or self.has_written or graph.is_paused):
                store.update(_THREADS, key, lambda _: None)

        store.update(_THREADS, key, lambda _: {"waits": True, **call.run_ids})
        graph.at_exit(let_go)

    async def _require_same_principal(
        self, call: Invocation, store: Store, turn: str, graph: Graph
    ) -> None:
        """Once a resume has come as one of the turn's principals, its nodes may serve others."""
        principal = call.context.principal
        first = await older.first_principal(call) if graph.is_resumed else None
        is_known = id(store) in self._known_in

        def with_principal(record: Record | None) -> Record | None:
            seen = record["principals"] if record else [*filter(None, [first])]
            is_ours = is_known or not seen or (record or {}).get("invocation") == self.id
            if principal not in seen and not is_ours and graph.is_resumed:
                raise wrong_principal(call.spec.name)
            if principal in seen and record:
                return record
            return {"principals": [*seen, principal], "invocation": self.id, **call.run_ids}

        await call.update(_PRINCIPALS, turn, with_principal, store)
        self._known_in.add(id(store))


class _ResumeLock:
    """Two resumes would each ask the model what comes next, and its calls would be new ones."""

    def __init__(
        self, call: Invocation, store: Store, key: str, root: GraphStep, owner: str
    ) -> None:
        self._store, self._process = store, call.services.process()
        self._key, self._root, self._owner = key, root, owner
        self._shown = root.graph.interrupts()
        self._is_taken = False

    async def take(self, call: Invocation) -> None:
        graph, pauses = self._root.graph, call.pauses()
        if not self._is_taken:  # First, since the store may give it to a call that is cancelled.
            self._is_taken, _LOCKS[self._owner] = True, self
            self._process.leases.keep(self._owner, _RESUMES, self._key)
            graph.at_exit(partial(self._release_when_saved, graph))
        taken = partial(self._taken, call, graph)
        while record := await call.update(_RESUMES, self._key, taken, self._store):
            if record["owner"] == self._owner:
                return
            if (other := _LOCKS.get(record["owner"])) and other._has_paused():
                other._release_when_saved(other._root.graph)  # Its stream may never be closed.
            if (pause := next(pauses, None)) is None:
                raise WrongCaller(
                    f"{call.spec.name} did not run: another resume of this thread is under way."
                )
            await call.driver.sleep(pause)

    def _taken(self, call: Invocation, graph: Graph, record: Record | None) -> Record | None:
        loaded = graph.loaded_id or ""
        if record is not None:
            is_live = record["state"] == "held"
            is_live = is_live and not has_lapsed(record["owner"], record["expires_at"])
            if record["owner"] == self._owner or is_live:
                return record
            # Checkpoints' ids grow with time.
            if record["reached"] > loaded or (graph.is_superseded and record["loaded"] >= loaded):
                raise WrongCaller(
                    f"{call.spec.name} did not run: another resume has already carried this "
                    "thread on from here. To fork it, invoke that checkpoint with no answer."
                )
        lease = {"owner": self._owner, "expires_at": self._process.leases.expiry()}
        return {"state": "held", **lease, "loaded": loaded, "reached": loaded, **call.run_ids}

    def _has_paused(self) -> bool:
        graph = self._root.graph
        now = [] if graph.loop is None else graph.interrupts()
        return any(all(each is not old for old in self._shown) for each in now)

    def _release_when_saved(self, graph: Graph) -> None:
        reached, saving = graph.checkpoint_id, graph.saving

        def release(_: object = None) -> None:
            has_failed = saving is not None and (saving.cancelled() or saving.exception())
            write = partial(self._release, None if has_failed else reached)
            if asyncio._get_running_loop() is None or isinstance(self._store, MemoryStore):
                write()
            else:
                self._process.store_threads.submit(write)

        if saving is None or saving.done():
            release()
        else:
            saving.add_done_callback(release)

    def _release(self, reached: str | None) -> None:
        def released(record: Record | None) -> Record | None:
            if record is None or record["owner"] != self._owner:
                return record
            return {**record, "state": "free", "reached": reached or record["reached"]}

        self._process.leases.stop(self._owner, _RESUMES, self._key)
        write = partial(self._store.update, _RESUMES, self._key, released)
        try:
            write()
        except Exception:
            logger.exception("The end of a resume is not stored yet")
            self._process.backlog.add(write)
