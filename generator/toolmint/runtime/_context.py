"""The ids and surroundings of a call."""

import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from os import urandom
from typing import Any

from toolmint._json import digest

from ._scopes import NO_ORIGIN, CallScope, Identity, Origin, Scope, Task

_FRESH_RUN = "toolmint-run-"
# The runtime does not depend on LangGraph. This module reads a graph, once there is one.
_GRAPH_READER = "toolmint.integrations.langchain._context"


def fresh_id() -> str:
    return urandom(16).hex()


def fresh_run_id() -> str:
    return _FRESH_RUN + fresh_id()


def is_stable(run_id: str) -> bool:
    """Whether a later call can belong to this run."""
    return not run_id.startswith(_FRESH_RUN)


@dataclass(frozen=True, kw_only=True, slots=True)
class CallContext:
    """The ids and surroundings of one call, which its handler or session gets with the arguments.

    Under LangChain it is made from the `ToolCall` and the config. Elsewhere, pass your own as
    `context=`, and the executor fills in the ids that are left empty.
    """

    call_id: str = ""
    """The id of the model's `ToolCall`, or else one that the executor makes."""

    run_id: str = ""
    """Names the run: the calls that share run limits, approvals and protection from repeats. Under
    LangChain it is `config["configurable"]["run_id"]`. It defaults to the enclosing call's, then to
    `thread_id`, then to this invocation of the graph. Otherwise the call is a run of its own."""

    thread_id: str | None = None
    """LangGraph's thread, from `config["configurable"]["thread_id"]`."""

    principal: str | None = None
    """The user on whose behalf the call is made. The executor's `principal` function decides it,
    and nested calls inherit it."""

    config: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """LangChain's `RunnableConfig` for the call."""

    runtime: Any = field(default=None, repr=False, compare=False)
    """LangGraph's `Runtime`, with its `context` and `store`. It is `None` outside a graph."""

    _task: Task | None = field(default=None, repr=False, compare=False)
    _origin: Origin = field(default=NO_ORIGIN, repr=False, compare=False)
    _scope: CallScope | None = field(default=None, repr=False, compare=False)

    @property
    def idempotency_key(self) -> str:
        """A key that is the same for every attempt and repeat of this call, and for no other call.

        Pass it to an API that takes idempotency keys. It is a UUID if the operation asks for one.
        """
        if self._scope is None:
            return digest(self.run_id, self.call_id)
        return self._scope.as_key(self._scope.id)

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Tell LangGraph's `custom` stream how far the call has come, as a `tool_progress` event.

        `progress` is the work done, out of `total`. It may be called from any thread, and does
        nothing outside a graph.
        """
        if self._scope is not None and self._scope.variables is not None and self.runtime:
            event = {
                "type": "tool_progress",
                "tool_call_id": self.call_id,
                "name": self._scope.identity.tool,
            }
            amounts = {"progress": progress, "total": total, "message": message}
            self._scope.variables.copy().run(self.runtime.stream_writer, event | amounts)


CURRENT: ContextVar[CallContext | None] = ContextVar("toolmint_context", default=None)


def current_context() -> CallContext | None:
    """Return the context of the call that this code runs inside, or `None` outside any call."""
    return CURRENT.get()


def scope_of(context: CallContext) -> CallScope | None:
    """`None` unless an executor made this context."""
    return context._scope


def task_of(context: CallContext) -> Task | None:
    return context._task


def filled_in(given: CallContext | None, tool: str, arguments: object) -> CallContext:
    """Make the context of a new call."""
    given, outer = given or CallContext(), current_context()
    if given._scope is not None:  # A handler has passed its own context on.
        given, outer = CallContext(), given
    # A caller who names both the call and its run takes it out of the graph's count.
    has_own_ids = bool(given._task is None and given.call_id and (given.run_id or given.thread_id))
    if given._task is None and "langgraph.runtime" in sys.modules:
        reader = sys.modules.get(_GRAPH_READER) or import_module(_GRAPH_READER)
        given = reader.in_enclosing_graph(given)
    run_id, thread_id, task = given.run_id, given.thread_id, given._task
    parent: CallScope | None = None
    within: Scope | None = None if has_own_ids else task
    if outer is not None and run_id in ("", outer.run_id):  # A handler or a hook makes it.
        run_id, thread_id, parent = outer.run_id, thread_id or outer.thread_id, outer._scope
        if task is None or task is outer._task:  # And not in a graph of its own.
            task, within = outer._task, parent
    is_own_run = not (run_id or thread_id or task)
    run_id = run_id or thread_id or (task.run_id if task else fresh_run_id())
    call_id = name = given.call_id
    if not call_id and within is not None and is_stable(run_id):
        call_id, name = within.number(tool, arguments) or ("", "")
    if not call_id:
        call_id = name = fresh_id()
    if task is not None and within is not None:  # A graph may be resumed under another run id.
        identity = Identity(thread_id or run_id, given._origin.message or task.id, name, tool)
    else:
        identity = Identity(run_id, None, name, tool)
    ambient = outer if outer and not given.config else given
    outer_principal = outer.principal if outer else None
    scope = CallScope(identity, parent, within, task, given._origin, outer_principal or None)
    if is_own_run:  # Nothing can repeat it, so its key need not be worked out from its arguments.
        scope.adopted_id = run_id.removeprefix(_FRESH_RUN)
    return CallContext(
        call_id=call_id,
        run_id=run_id,
        thread_id=thread_id,
        principal=outer_principal or given.principal,
        config=ambient.config,
        runtime=ambient.runtime or (outer.runtime if outer and parent else None),
        _task=task,
        _origin=given._origin,
        _scope=scope,
    )
