"""An approver that pauses the graph.

It does not call `interrupt()`, which hands out a task's answers by their order, and keeps them for
later resumes. Each question is an interrupt with an id of its own.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt
from toolmint._json import NotJson, copy_json, digest
from toolmint.integrations.langchain._inbox import QUESTION, question_of
from toolmint.integrations.langchain._resumes import DECISIONS, brings_answer, by_interrupt
from toolmint.integrations.langchain._storable import storable
from toolmint.integrations.langchain._tasks import GraphTask
from toolmint.runtime import ApprovalRequest, Decision
from toolmint.runtime._internal import (
    Invocation,
    Record,
    Response,
    asking,
    drop_question,
    misconfigured,
    note_question,
    require_stable_run,
    unchanged,
)

_ANSWERS, _FIRST_QUESTIONS = "answers", "first questions"
_NOT_USED = "The last answer was not used: {}.\n\n"
_KEPT = ("type", "by", "message", "edited_action", "args")


class Question(NamedTuple):
    id: str
    call: Invocation
    task: GraphTask


class Unusable(Exception):
    """The answer may have been meant for this question, but cannot decide it."""


def answer_to(question: Question) -> dict[str, Any] | None:
    """`None` if the resume has brought none for it."""
    resume = next((r for step in question.task.steps if (r := step.graph.resume) is not None), None)
    keyed = by_interrupt(resume)
    answers = {key: _single(each) for key, each in (keyed or {"": resume}).items()}
    own = [each for each in answers.values() if _field(each, "question_id") == question.id]
    if own:
        return _checked(question, own[0])
    root = question.task.steps[-1].graph
    shown = {each.id: question_of(each) for each in root.interrupts()}
    is_first = _is_first(question, {*shown.values()})
    if keyed is not None:
        ids = [question.id, *(key for key, asked in shown.items() if asked == question.id)]
        answer = next((answers[key] for key in ids if key in answers), None)
    else:
        answer = answers[""] if not shown or question.id in shown.values() else None
    if answer is None:
        return None
    if _field(answer, "question_id") is not None:
        raise Unusable("its question_id is that of another question")
    if keyed is None and not is_first:
        _checked(question, answer)
        raise Unusable("it has no question_id, and could be meant for an earlier question")
    return _checked(question, answer)


def decision_of(answer: Mapping[str, Any], tool: str) -> Decision:
    if not isinstance(by := answer.get("by"), str | None):
        raise Unusable('its "by" is not text')
    match answer:
        case {"type": "approve", **rest} if not rest.keys() & {"edited_action", "args"}:
            return Decision(approved=True, by=by)
        case {"type": "edit", "edited_action": {"args": dict(args), **action}} if (
            action.get("name", tool) == tool
        ):
            return Decision(approved=True, edited_args=args, by=by)
        case {"type": "reject", **rest}:
            return Decision(approved=False, reason=str(rest.get("message") or ""), by=by)
        case {"type": "respond", "message": str(message)}:
            return Response(approved=False, reason=message, by=by)
    raise Unusable('it is not a well-formed "approve", "edit", "reject" or "respond"')


def _is_first(question: Question, shown: set[Any]) -> bool:
    """Note the question under its thread and its checkpoint, and judge it by the resume's own.

    Parallel calls ask together, but a node shows only one of their questions. Which one that was is
    known at the next resume.
    """
    call, root, run = question.call, question.task.steps[-1].graph, question.task.run.id

    def noted(is_spent: bool, record: Record | None) -> Record:
        if record is None:
            was_only_one = question.task.older_questions == 1 and question.id in shown
            asked = [question.id] if was_only_one else []
            first = None if is_spent or was_only_one else run
            record = {"invocation": first, "questions": asked, **call.run_ids}
        asked = record["questions"]
        if record["invocation"] == run:
            asked = [*dict.fromkeys([*asked, question.id])]
        elif shown:
            asked = [each for each in asked if each in shown]
        return record if asked == record["questions"] else {**record, "questions": asked}

    # A decision that has come this way was for someone's question, and may come again.
    is_answered = brings_answer(root)
    addresses = {None: is_answered, root.checkpoint_id: is_answered and bool(shown)}
    records = {
        checkpoint: question.task.thread_store(call).update(
            _FIRST_QUESTIONS, digest(call.context.thread_id, checkpoint), partial(noted, is_spent)
        )
        for checkpoint, is_spent in addresses.items()
    }
    record = records[root.checkpoint_id if root.names_checkpoint else None]
    assert record is not None
    is_alone = record["questions"] == [question.id] and shown <= {question.id}
    return is_alone and record["invocation"] != run


def _single(answer: Any) -> Any:
    match answer:
        case {"decisions": [{**only}], **beside}:  # The middleware's batched form.
            return {**beside, **only}
    return answer


def _field(answer: Any, name: str) -> Any:
    return answer.get(name) if isinstance(answer, Mapping) else None


def _checked(question: Question, answer: Any) -> dict[str, Any]:
    if _field(answer, "tool_call_id") not in (None, question.call.context.call_id):
        raise Unusable("its tool_call_id is that of another call")
    try:
        kept = {name: copy_json(answer[name]) for name in _KEPT if _field(answer, name) is not None}
    except NotJson:
        raise Unusable("it is not JSON") from None
    return kept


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
        if not isinstance(task, GraphTask):
            raise misconfigured(
                f"{request.name} did not run: InterruptApproval works only inside a LangGraph "
                "graph. Elsewhere, use DeferredApproval."
            )
        if not task.steps:
            task.require_named(call)
        require_stable_run(call)
        question = Question(_question_id(request, call), call, task)
        store = task.thread_store(call) if task.steps else call.store
        # An approver may ask again, or ask another, and this answer does not come back then.
        may_be_answered = task.is_resumed or not task.steps
        if may_be_answered and (record := store.update(_ANSWERS, question.id, unchanged)):
            answer = record["answer"]
        else:
            answer = (_ask if task.steps else _ask_by_order)(request, question)
            store.update(_ANSWERS, question.id, lambda _: {"answer": answer, **call.run_ids})
        drop_question(call.store, request, question.id)
        return decision_of(answer, request.name)


def _ask(request: ApprovalRequest, question: Question) -> dict[str, Any]:
    call, task, note = question.call, question.task, ""
    try:
        if (answer := answer_to(question)) is not None:
            decision_of(answer, request.name)
            return answer
    except Unusable as error:
        note = _NOT_USED.format(error)
    if task.is_saved:
        task.run.inbox.asked[question.id] = task.steps[-1]
        note_question(call.store, request, question.id, task.steps[-1].checkpoint_id)
    raise GraphInterrupt((Interrupt(_shown(request, question, note), id=question.id),))


def _ask_by_order(request: ApprovalRequest, question: Question) -> dict[str, Any]:
    """Where the graph is out of sight, as in a Temporal activity, only `interrupt` has answers."""
    note = ""
    note_question(question.call.store, request, question.id, "")
    while True:
        answer = _single(interrupt(_shown(request, question, note)))
        try:
            if _field(answer, "question_id") != question.id:
                raise Unusable("it does not have this question's question_id")
            decision_of(answer := _checked(question, answer), request.name)
            return answer
        except Unusable as error:
            note = _NOT_USED.format(error)


def _question_id(request: ApprovalRequest, call: Invocation) -> str:
    """A wrapper may show other arguments than the call's, or ask more than once."""
    is_plain = not call.questions and request.args == call.args
    subject = (call.args,) if is_plain else (call.args, request.args, call.questions)
    call.questions += 1
    return digest(call.scope.id, *subject, *call.whose)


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
