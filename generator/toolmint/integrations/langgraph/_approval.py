"""An approval port that pauses the graph.

LangGraph hands a task's answers to whichever of its calls asks next. So the calls pool the answers
that they draw, and each goes on drawing until the pool holds its own.
"""

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from toolmint._schemas.values import digest
from toolmint.integrations.langchain._context import current_task
from toolmint.runtime import ApprovalRequest, Decision, ToolFailed
from toolmint.runtime._approval import StoredPort, require_stable_run
from toolmint.runtime._store import Record, unchanged

from ._answers import Question, Unusable, decision_for

_KIND = "questions"


class InterruptApproval(StoredPort):
    """Asks through `interrupt()`. An answer applies only to the call that it names."""

    _is_positional = True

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
        key, has_siblings = digest(request.run_id, task.id), _has_siblings()
        with task.lock:
            asked, turn, note = _questions(self._store.update(_KIND, key, unchanged)), 0, ""
            while True:
                if turn == len(task.answers):
                    task.answers.append(self._draw(request, key, turn, note))
                try:
                    decision = decision_for(request, task.answers[turn], turn, asked, has_siblings)
                except Unusable as error:
                    decision, note = None, f"The last answer was not used: {error}.\n\n"
                if decision is not None:
                    return decision
                turn += 1

    def _draw(self, request: ApprovalRequest, key: str, turn: int, note: str) -> object:
        """Return the task's next answer. If there is none yet, record the question and pause."""
        question = Question(turn, request.call_id, request.id)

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
            self._store.update(_KIND, key, with_question)
            raise


def _has_siblings() -> bool:
    """Whether the task is a node for several tool calls, which may ask questions that we never see.

    LangGraph has no public way to tell. If this one goes, the recorded questions still decide.
    """
    config = get_config()
    if "__pregel_push" in config.get("metadata", {}).get("langgraph_path", ()):
        return False  # It was sent for one call.
    try:
        messages = config["configurable"]["__pregel_read"]("messages", False)
        return len(messages[-1].tool_calls) > 1
    except (LookupError, AttributeError, TypeError):
        return False


def _questions(record: Record | None) -> list[Question]:
    return [Question(*each) for each in record["asked"]] if record else []
