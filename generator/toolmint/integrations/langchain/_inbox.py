"""Keep a thread's list of questions to those that its graph shows."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from toolmint.runtime import Store
from toolmint.runtime._internal import Invocation, keep_questions

from ._steps import Graph, GraphStep

logger = logging.getLogger("toolmint")

QUESTION = "tool_approval"


def is_question(interrupt: Any) -> bool:
    value = getattr(interrupt, "value", None)
    return isinstance(value, Mapping) and value.get("type") == QUESTION


def question_of(interrupt: Any) -> str | None:
    question = interrupt.value.get("question_id") if is_question(interrupt) else None
    return question if isinstance(question, str) else None


class Inbox:
    """One invocation's part: it tidies the list at its first call, and when it ends."""

    def __init__(self) -> None:
        self.asked: dict[str, GraphStep] = {}
        """Each question, with the task of the outermost graph that it was asked in."""
        self._stores: set[int] = set()

    async def enter(self, call: Invocation, graph: Graph) -> None:
        store, thread = call.store, call.context.thread_id
        if call.services.approval is None or thread is None or id(store) in self._stores:
            return
        self._stores.add(id(store))
        shown = _shown(graph)
        tidy = partial(keep_questions, store, thread, lambda it: it in shown or it in self.asked)
        earlier = await call.in_store(tidy)
        leave = partial(self._leave, store, thread, graph, graph.checkpoint_id, earlier & shown)
        graph.at_exit(leave, blocks=True)

    def _leave(
        self, store: Store, thread: str, graph: Graph, start: str, earlier: set[str]
    ) -> None:
        """A task that fails no longer shows its question, but a resume could still answer it."""
        waiting = _shown(graph) | (earlier if graph.checkpoint_id == start else set())
        for question, step in [*self.asked.items()]:
            # The caller may have left a stream before the task's pause was written.
            has_paused = _shown(graph, step.task_id) & self.asked.keys()
            if step.checkpoint_id == graph.checkpoint_id and not has_paused:
                waiting.add(question)
        if gone := {*earlier, *self.asked} - waiting:
            try:
                keep_questions(store, thread, lambda question: question not in gone)
            except Exception:
                logger.exception("The store failed, so it lists a question that no longer waits")


def _shown(graph: Graph, task_id: str | None = None) -> set[str]:
    return {*filter(None, map(question_of, graph.interrupts(task_id)))}
