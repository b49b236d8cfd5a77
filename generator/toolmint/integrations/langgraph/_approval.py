"""An approval port that pauses the graph.

LangGraph hands a task's answers to whichever of its calls asks next. So the calls pool the answers
that they draw, and each goes on drawing until the pool holds its own.
"""

from contextlib import suppress

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from toolmint._schema.values import digest
from toolmint.integrations.langchain._compat import graph_messages
from toolmint.integrations.langchain._context import Task, current_task
from toolmint.runtime import ApprovalRequest, Decision, Registry, ToolFailed
from toolmint.runtime._internal import Record, StoredPort, require_stable_run, unchanged

from ._answers import Question, Unusable, decision_for, fingerprint
from ._compat import is_sent_task

_QUESTIONS, _SHOWN = "questions", "shown"


class InterruptApproval(StoredPort):
    """Asks through `interrupt()`. An answer applies only to the call that it names."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, request: ApprovalRequest) -> Decision:
        task = current_task()
        if task is None:
            raise ToolFailed(
                f"{request.name} did not run: InterruptApproval works only inside a LangGraph "
                "graph. Elsewhere, use DeferredApproval."
            )
        require_stable_run(request)
        with task.lock:
            return self._decide(request, task, self._asked(task))

    def _asked(self, task: Task) -> list[Question]:
        return _questions(self._store.update(_QUESTIONS, digest(task.id), unchanged))

    def _decide(self, request: ApprovalRequest, task: Task, asked: list[Question]) -> Decision:
        has_rivals, note = _has_rivals(request, self._registry), ""
        if all(each.call_id != request.call_id for each in asked):
            # The question may have been put by an earlier task, as before an `update_state`.
            shown = self._store.update(_SHOWN, _call_key(request), unchanged)
            asked = [*asked, *([Question(-1, request.call_id, shown["call"])] if shown else [])]
        turn = 0
        while True:
            if turn == len(task.answers):
                task.answers.append(self._draw(request, digest(task.id), turn, note))
            try:
                decision = decision_for(request, task.answers[turn], turn, asked, has_rivals)
            except Unusable as error:
                decision, note = None, f"The last answer was not used: {error}.\n\n"
            if decision is not None:
                return decision
            turn += 1

    def _keep_turn(self, call_id: str) -> None:
        """A finished call draws its old answers, or the task's next interrupt would get them."""
        if task := current_task():
            with task.lock, suppress(GraphInterrupt):
                turns = [each.turn for each in self._asked(task) if each.call_id == call_id]
                while len(task.answers) <= max(turns, default=-1):
                    task.answers.append(interrupt(None))

    def _draw(self, request: ApprovalRequest, key: str, turn: int, note: str) -> object:
        """Return the task's next answer. If there is none yet, record the question and pause."""
        question = Question(turn, request.call_id, fingerprint(request))

        def with_question(record: Record | None) -> Record:
            return {"asked": list(dict.fromkeys([*_questions(record), question]))}

        try:
            return interrupt(
                {
                    "type": "tool_approval",
                    "tool_call_id": request.call_id,
                    "name": request.name,
                    "args": request.args,
                    "description": note + request.description,
                }
            )
        except GraphInterrupt:
            self._store.update(_QUESTIONS, key, with_question)
            self._store.update(_SHOWN, _call_key(request), lambda _: {"call": question.call})
            raise


def _has_rivals(request: ApprovalRequest, registry: Registry) -> bool:
    """Whether another call of this task might ask too, even if no question of its is on record."""
    if is_sent_task():
        return False  # The task was sent for one call.
    calls = [call for last in graph_messages()[-1:] for call in getattr(last, "tool_calls", ())]
    names = [call["name"] for call in calls if call["id"] != request.call_id]
    return len(calls) > 1 and any(n not in registry or registry[n]._is_gated for n in names)


def _call_key(request: ApprovalRequest) -> str:
    return digest(request.thread_id or request.run_id, request.call_id)


def _questions(record: Record | None) -> list[Question]:
    return [Question(*each) for each in record["asked"]] if record else []
