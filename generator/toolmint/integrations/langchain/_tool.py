"""A `StructuredTool` that hands its arguments, untouched, to the executor."""

from contextvars import ContextVar
from typing import Any, Generic, NamedTuple

from langchain_core.messages import ToolCall
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import Field, SkipValidation
from toolmint.runtime import (
    CallContext,
    Executor,
    Handler,
    Policy,
    ToolDefinition,
    ToolSpec,
    default_executor,
)
from toolmint.runtime._definition import ArgsT, ResultT
from toolmint.runtime._errors import Refusal
from toolmint.runtime._json import NotJson, copy_json
from toolmint.runtime._results import as_text, as_typed
from toolmint.runtime._sessions import typed_handler


class _Request(NamedTuple):
    arguments: object
    call_id: str | None


# LangChain passes arguments on as keywords, and drops or replaces some names on the way.
_REQUEST: ContextVar[_Request] = ContextVar("toolmint_request")


class _AnyArguments(NamedTuple):
    """LangChain copies a call's arguments before we see them, which only a dict survives."""

    value: object

    def copy(self) -> object:
        return self.value


class TypedTool(StructuredTool, Generic[ArgsT, ResultT]):
    """A LangChain tool, with `call` and `acall` for typed use from Python."""

    spec: SkipValidation[ToolSpec] = Field(exclude=True, repr=False)
    executor: SkipValidation[Executor] = Field(exclude=True, repr=False)

    @property
    def args_model(self) -> type[ArgsT]:
        model: type[ArgsT] | None = self.spec.definition.args_model
        if model is None:
            raise AttributeError(f"The tool {self.name} was not generated, so it has no model.")
        return model

    @property
    def InputType(self) -> Any:
        # LangChain would take ArgsT, and ToolNode would then overwrite a field named `runtime`.
        return dict[str, Any]

    def call(self, args: ArgsT, *, context: CallContext | None = None) -> ResultT:
        """Run the tool and return its typed result. Every failure is raised."""
        result = self.executor._execute(self.spec, self._wire(args), context or CallContext())
        typed: ResultT = as_typed(self.spec.definition, result)
        return typed

    async def acall(self, args: ArgsT, *, context: CallContext | None = None) -> ResultT:
        """The same as `call`, for async code."""
        result = await self.executor._aexecute(
            self.spec, self._wire(args), context or CallContext()
        )
        typed: ResultT = as_typed(self.spec.definition, result)
        return typed

    def invoke(
        self,
        input: str | dict[str, Any] | ToolCall,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> Any:
        return super().invoke(_copyable(input), config, **kwargs)

    async def ainvoke(
        self,
        input: str | dict[str, Any] | ToolCall,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> Any:
        # StructuredTool's own would run the sync path in a thread.
        return await BaseTool.ainvoke(self, _copyable(input), config, **kwargs)

    def run(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = _REQUEST.set(_Request(tool_input, kwargs.get("tool_call_id")))
        try:
            return super().run(_traceable(tool_input), *args, **kwargs)
        finally:
            _REQUEST.reset(token)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = _REQUEST.set(_Request(tool_input, kwargs.get("tool_call_id")))
        try:
            return await super().arun(_traceable(tool_input), *args, **kwargs)
        finally:
            _REQUEST.reset(token)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, call_id = _REQUEST.get()
        try:
            return self._reply(self.executor._execute(self.spec, arguments, _context(call_id)))
        except Refusal as error:
            raise ToolException(str(error)) from error

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, call_id = _REQUEST.get()
        try:
            return self._reply(
                await self.executor._aexecute(self.spec, arguments, _context(call_id))
            )
        except Refusal as error:
            raise ToolException(str(error)) from error

    def _wire(self, args: ArgsT) -> dict[str, Any]:
        if not isinstance(args, self.args_model):
            expected, given = self.args_model.__name__, type(args).__name__
            raise TypeError(f"{self.name} takes a {expected}, not a {given}.")
        return args.to_wire()

    def _reply(self, result: Any) -> Any:
        is_for_langchain = isinstance(result, ToolOutputMixin)  # A ToolMessage or a Command.
        return result if is_for_langchain else as_text(self.spec.definition, result)


def structured_tool(spec: ToolSpec, *, executor: Executor | None = None) -> TypedTool[Any, Any]:
    """Export one spec as a LangChain tool."""
    definition = spec.definition
    return TypedTool(
        name=definition.name,
        description=definition.description,
        args_schema=spec.json_schema(),
        metadata={"source_name": definition.source_name},
        handle_tool_error=True,
        spec=spec,
        executor=executor or default_executor(),
    )


def typed_tool(
    definition: ToolDefinition[ArgsT, ResultT],
    handler: Handler[ArgsT, ResultT],
    *,
    executor: Executor | None = None,
    policy: Policy | None = None,
) -> TypedTool[ArgsT, ResultT]:
    """Bind one generated tool to one typed function. Each module's `bind` calls this."""
    spec = ToolSpec(
        definition, typed_handler(definition, handler), policy=policy or Policy(), kind="generated"
    )
    return structured_tool(spec, executor=executor)


def _context(call_id: str | None) -> CallContext:
    return CallContext(call_id=call_id) if call_id else CallContext()


def _copyable(request: Any) -> Any:
    if not isinstance(request, dict) or request.get("type") != "tool_call":
        return request
    if not request.keys() >= {"id", "args"}:  # Plain arguments, one of which is called `type`.
        return {"type": "tool_call", "id": None, "args": request}
    return {**request, "args": _AnyArguments(request["args"])}


def _traceable(arguments: object) -> Any:
    """LangChain prints the arguments for its callbacks, which absurd ones would crash."""
    try:
        return copy_json(arguments) if isinstance(arguments, dict) else {}
    except NotJson:
        return {}
