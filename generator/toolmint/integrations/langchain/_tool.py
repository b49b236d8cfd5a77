"""A `StructuredTool` that hands its arguments, untouched, to the executor."""

from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any, Generic, NamedTuple

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema
from toolmint._schema.values import NotJson, copy_json
from toolmint.runtime import CallContext, Executor, RichResult, ToolFailed, ToolSpec, ToolTimeout
from toolmint.runtime._internal import ArgsT, Refusal, ResultT, as_text, as_typed

from ._compat import is_content_block
from ._context import ambient_context
from ._siblings import beside_siblings

NAME = "langchain"
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_OPAQUE = GetPydanticSchema(lambda source, handler: core_schema.any_schema())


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

    spec: Annotated[ToolSpec, _OPAQUE] = Field(exclude=True, repr=False)
    executor: Annotated[Executor, _OPAQUE] = Field(exclude=True, repr=False)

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
        result = self.executor._run(self.spec, self._wire(args), context or ambient_context(None))
        typed: ResultT = as_typed(self.spec.definition, result)
        return typed

    async def acall(self, args: ArgsT, *, context: CallContext | None = None) -> ResultT:
        """The same as `call`, for async code."""
        context = context or ambient_context(None)
        result = await beside_siblings(
            partial(self.executor._arun, self.spec, self._wire(args), context)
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
            return await beside_siblings(
                partial(super().arun, _traceable(tool_input), *args, **kwargs)
            )
        finally:
            _REQUEST.reset(token)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, call_id = self._request()
        try:
            result = self.executor._run(self.spec, arguments, ambient_context(call_id))
        except self._shown_errors as error:
            raise ToolException(str(error)) from error
        return self._reply(result, call_id)

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, call_id = self._request()
        try:
            result = await self.executor._arun(self.spec, arguments, ambient_context(call_id))
        except self._shown_errors as error:
            raise ToolException(str(error)) from error
        return self._reply(result, call_id)

    def _request(self) -> _Request:
        return _REQUEST.get()

    @property
    def _shown_errors(self) -> tuple[type[Exception], ...]:
        return (Refusal, ToolTimeout, ToolFailed) if self.spec.policy.show_failures else (Refusal,)

    def _wire(self, args: ArgsT) -> dict[str, Any]:
        if not isinstance(args, self.args_model):
            expected, given = self.args_model.__name__, type(args).__name__
            raise TypeError(f"{self.name} takes a {expected}, not a {given}.")
        return args.to_wire()

    def _reply(self, result: Any, call_id: str | None) -> Any:
        if isinstance(result, ToolMessage):  # A cached one answers the call that first made it.
            ids = {"tool_call_id": call_id or result.tool_call_id, "name": result.name or self.name}
            is_reused = ids["tool_call_id"] != result.tool_call_id
            return result.model_copy(update={**ids, "id": None if is_reused else result.id})
        if isinstance(result, ToolOutputMixin) or (self.spec.kind == NAME and _is_content(result)):
            return result
        text = as_text(self.spec.definition, result)
        if not isinstance(result, RichResult) or call_id is None:
            return text
        # Providers refuse most media in a tool's message, so it goes where none of them looks.
        artifact = {"content": result.content, "structured_content": result.data}
        content = _with_images(text, result) if result.show_images else text
        return ToolMessage(content, artifact=artifact, tool_call_id=call_id, name=self.name)


def _with_images(text: str, result: RichResult) -> str | list[str | dict[str, Any]]:
    images = [
        {"type": "image", "base64": block["data"], "mime_type": block["mimeType"]}
        for block in result.content
        if block.get("type") == "image" and block.get("data") and block.get("mimeType") in _IMAGES
    ]
    return [{"type": "text", "text": text}, *images] if images else text


def _is_content(result: Any) -> bool:
    """An imported tool may return content blocks, such as images, for LangChain to pass on."""
    return isinstance(result, list) and bool(result) and all(map(is_content_block, result))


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
