"""The base of every generated `Toolkit`."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from toolmint.runtime import (
    Executor,
    Policy,
    Registry,
    Session,
    ToolIndex,
    ToolSpec,
    default_executor,
)
from toolmint.runtime._context import fresh_id
from toolmint.runtime._lookup import find, suggestion
from toolmint.runtime._sessions import session_handler

from ._export import structured_tool
from ._tool import TypedTool

NameT = TypeVar("NameT", bound=str)


class BaseToolkit(Generic[NameT]):
    """For generated code: a package's tools, bound to a session and an executor.

    A tool's entry in `policies` replaces only those settings of `default_policy` that it names.
    The tools join the registry of an executor that is given, where their names must be free.
    """

    _index: ClassVar[ToolIndex]

    def __init__(
        self,
        session: Session,
        *,
        executor: Executor | None = None,
        default_policy: Policy | None = None,
        policies: Mapping[NameT, Policy] | None = None,
    ) -> None:
        if isinstance(session, type) or not callable(getattr(session, "execute", None)):
            raise TypeError("The session must be an instance with an execute method.")
        names = list(self._index._modules)
        self._session = session
        self._default_policy = default_policy or Policy()
        self._policies: dict[Any, Policy] = dict(policies or {})
        for name in self._policies.keys() - names:
            hint = suggestion(str(name), names)
            raise ValueError(f"policies names {name!r}, but there is no such tool. {hint}")
        if not all(isinstance(p, Policy) for p in (self._default_policy, *self._policies.values())):
            raise TypeError("Each policy must be a Policy, such as Policy(confirm=True).")
        self._tools: dict[str, TypedTool[Any, Any]] = {}
        self.executor = executor or default_executor()
        self.registry = Registry()
        self.registry._add_lazily({name: partial(self._spec, name) for name in names})
        if executor is not None:
            executor.registry._add_lazily({n: partial(self.registry.__getitem__, n) for n in names})

    def get_tools(self) -> list[BaseTool]:
        return [self._tool(name) for name in self._index._modules]

    def handle_tool_call(
        self, tool_call: ToolCall | Mapping[str, Any], config: RunnableConfig | None = None
    ) -> ToolMessage:
        """Run one of a model's tool calls by name, as an agent would."""
        reply: ToolMessage = self._tool(tool_call["name"]).invoke(_complete(tool_call), config)
        return reply

    async def ahandle_tool_call(
        self, tool_call: ToolCall | Mapping[str, Any], config: RunnableConfig | None = None
    ) -> ToolMessage:
        """The same as `handle_tool_call`, for async code."""
        tool = self._tool(tool_call["name"])
        reply: ToolMessage = await tool.ainvoke(_complete(tool_call), config)
        return reply

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._index._by_module]

    if not TYPE_CHECKING:  # mypy should know only the attributes that are generated.

        def __getattr__(self, attribute):
            if attribute not in type(self)._index._by_module:
                raise AttributeError(f"The toolkit has no tool or attribute {attribute!r}.")
            return self._tool(self._index._by_module[attribute])

    def _tool(self, name: str) -> TypedTool[Any, Any]:
        if name not in self.registry:
            return structured_tool(find(self.registry, name), executor=self.executor)
        if name not in self._tools:
            self._tools[name] = structured_tool(self.registry[name], executor=self.executor)
        return self._tools[name]

    def _spec(self, name: str) -> ToolSpec:
        handler = session_handler(self._session, self._index, name)
        policy = self._policies.get(name) or Policy()
        spec = ToolSpec(self._index._definition(name), handler, policy=policy, kind="generated")
        return spec._under(self._default_policy)


def _complete(tool_call: Mapping[str, Any]) -> ToolCall:
    call_id = tool_call.get("id") or fresh_id()
    return ToolCall(type="tool_call", id=call_id, name=tool_call["name"], args=tool_call["args"])
