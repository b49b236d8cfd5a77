"""An approver that pauses the graph.

It does not call `interrupt()`, which hands out a task's answers by their order, and keeps them for
later resumes. Each question is an interrupt with an id of its own.
"""

from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt
from toolmint._json import digest
from toolmint.integrations.langchain._resumes import DECISIONS, QUESTION
from toolmint.integrations.langchain._storable import storable
from toolmint.integrations.langchain._tasks import GraphTask
from toolmint.runtime import ApprovalRequest, Decision
from toolmint.runtime._internal import (
    Invocation,
    asking,
    misconfigured,
    require_stable_run,
    unchanged,
)

from ._answers import Question, Unusable, answer_to, decision_of

_ANSWERS = "answers"


class InterruptApproval:
    """An approver that pauses a LangGraph graph until a reviewer answers.

    Pass it as `Executor(approval=...)`. The graph needs a checkpointer and a `thread_id`, and
    outside a graph the call raises `ToolFailed`. Resume with an answer such as `{"type": "approve",
    "question_id": ...}`, whose id comes from the interrupt's value. The other types are `"edit"`,
    `"reject"` and `"respond"`, as in LangChain's human-in-the-loop middleware.
    """

    def __call__(self, request: ApprovalRequest) -> Decision:
        call = asking(request)
        task = call.task
        if not isinstance(task, GraphTask) or not task.steps:
            raise misconfigured(
                f"{request.name} did not run: InterruptApproval works only inside a LangGraph "
                "graph that toolmint can read. Elsewhere, use DeferredApproval."
            )
        require_stable_run(call)
        question, note = Question(_question_id(request, call), call, task), ""
        store = task.thread_store(call)
        # An approver may ask again, or ask another, and this answer does not come back then.
        if task.is_resumed and (stored := store.update(_ANSWERS, question.id, unchanged)):
            return decision_of(stored["answer"], request.name)
        try:
            if (answer := answer_to(question)) is not None:
                decision = decision_of(answer, request.name)
                store.update(_ANSWERS, question.id, lambda _: {"answer": answer, **call.run_ids})
                return decision
        except Unusable as error:
            note = f"The last answer was not used: {error}.\n\n"
        raise GraphInterrupt((Interrupt(_shown(request, question, note), id=question.id),))


def _question_id(request: ApprovalRequest, call: Invocation) -> str:
    """A wrapper may show other arguments than the call's, or ask more than once."""
    is_plain = not call.questions and request.args == call.args
    subject = (call.args,) if is_plain else (call.args, request.args, call.questions)
    call.questions += 1
    return digest(call.context.idempotency_key, *subject, *call.whose)


def _shown(request: ApprovalRequest, question: Question, note: str) -> dict[str, Any]:
    """It has both of the middleware's forms, so that a front end for either can show it."""
    action = {"name": request.name, "args": request.args, "description": note + request.description}
    value: dict[str, Any] = storable(
        {
            "type": QUESTION,
            "question_id": question.id,
            "tool_call_id": question.call.context.call_id,
            **action,
            "action_requests": [action],
            "review_configs": [{"action_name": request.name, "allowed_decisions": [*DECISIONS]}],
        }
    )
    return value
