"""The base of every generated `Toolkit`."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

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
from toolmint.runtime._sessions import session_handler

from ._tool import TypedTool, structured_tool

NameT = TypeVar("NameT", bound=str)


class BaseToolkit(Generic[NameT]):
    """For generated code: a package's tools, bound to a session and an executor."""

    _index: ClassVar[ToolIndex]

    def __init__(
        self,
        session: Session,
        *,
        executor: Executor | None = None,
        policies: Mapping[NameT, Policy] | None = None,
    ) -> None:
        self._session = session
        self.executor = executor or default_executor()
        self.registry = Registry()
        self.registry._add_lazily(
            {name: partial(self._spec, name) for name in self._index._modules}
        )
        self._tools: dict[str, TypedTool[Any, Any]] = {}

    def get_tools(self) -> list[BaseTool]:
        return [self._tool(name) for name in self._index._modules]

    if not TYPE_CHECKING:

        def __getattr__(self, attribute):
            for name, module in self._index._modules.items():
                if module == attribute:
                    return self._tool(name)
            raise AttributeError(attribute)

    def _tool(self, name: str) -> TypedTool[Any, Any]:
        if name not in self._tools:
            self._tools[name] = structured_tool(self.registry[name], executor=self.executor)
        return self._tools[name]

    def _spec(self, name: str) -> ToolSpec:
        handler = session_handler(self._session, self._index, name)
        return ToolSpec(self._index._definition(name), handler, kind="generated")
