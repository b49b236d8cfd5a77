"""The tool that hands its calls to an executor, from a model or typed from Python."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Generic, NamedTuple

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema
from toolmint.runtime import CallContext, CallError, Executor, ToolSpec
from toolmint.runtime._internal import (
    HTTP,
    ArgsT,
    Extras,
    Headers,
    ResultT,
    artifact_of,
    arun_spec,
    as_typed,
    run_spec,
)

from ._callbacks import areported, has_callbacks, reported
from ._compat import ambient_config
from ._context import ambient_context, beside_siblings
from ._injection import REQUEST, asking_function
from ._raw import RawTool, traceable
from ._replies import reply_to, reply_to_error

OPAQUE = GetPydanticSchema(lambda source, handler: core_schema.any_schema())


class HttpResult(NamedTuple, Generic[ResultT]):
    """A typed result with the rest of its HTTP reply, from `TypedTool.call_with_headers`."""

    result: ResultT
    """What `call` returns."""

    status: int | None
    """`None` if no `HttpSession` gave the result."""

    headers: Mapping[str, str]
    """Without cookies and credentials. Their names ignore case. If a hook has changed the result,
    only the link to the next page is left."""


class TypedTool(RawTool, Generic[ArgsT, ResultT]):
    """A LangChain tool whose calls pass through an executor, with `call` for typed use from Python.

    Get one from a toolkit or from `structured_tool`. `invoke` and `ainvoke` work as on any
    `StructuredTool`, except that the executor gets the arguments exactly as they were sent.
    The constructor takes the fields of `StructuredTool` too.
    """

    spec: Annotated[ToolSpec, OPAQUE] = Field(exclude=True, repr=False)
    """The tool's definition, handler and policy."""

    executor: Annotated[Executor, OPAQUE] = Field(exclude=True, repr=False)
    """The executor that runs the tool's calls."""

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        if asking := asking_function(self.spec.handler):
            self.func = asking

    @property
    def args_model(self) -> type[ArgsT]:
        """The generated model that `call` takes. A tool with none raises `AttributeError`."""
        model: type[ArgsT] | None = self.spec.definition.args_model
        if model is None:
            raise AttributeError(f"The tool {self.name} was not generated, so it has no model.")
        return model

    @property
    def InputType(self) -> Any:
        # LangChain would take ArgsT, and ToolNode would then overwrite a field named `runtime`.
        return dict[str, Any]

    def call(self, args: ArgsT, *, context: CallContext | None = None) -> ResultT:
        """Run the tool on an instance of its `args_model`, and return its typed result.

        `context` defaults to that of the enclosing runnable or call. Every failure is raised, as a
        `CallError`: `ToolResultInvalid` if the result breaks the output schema. Raises `TypeError`
        if `args` is of another class.
        """
        return self._typed(args, context, Extras())

    async def acall(self, args: ArgsT, *, context: CallContext | None = None) -> ResultT:
        """Do the same as `call`, from async code."""
        return await self._atyped(args, context, Extras())

    def call_with_headers(
        self, args: ArgsT, *, context: CallContext | None = None
    ) -> HttpResult[ResultT]:
        """Do the same as `call`, and also return the status and headers of an HTTP reply."""
        return _with_headers(self._typed(args, context, extras := Extras()), extras)

    async def acall_with_headers(
        self, args: ArgsT, *, context: CallContext | None = None
    ) -> HttpResult[ResultT]:
        """Do the same as `call_with_headers`, from async code."""
        return _with_headers(await self._atyped(args, context, extras := Extras()), extras)

    def _typed(self, args: ArgsT, context: CallContext | None, extras: Extras) -> ResultT:
        arguments, context = self._wire(args), context or _enclosing_context()
        if not has_callbacks(self, context):
            return self._call(arguments, extras, context)
        run = partial(self._call, arguments, extras)
        return reported(self, traceable(arguments), run, context)

    async def _atyped(self, args: ArgsT, context: CallContext | None, extras: Extras) -> ResultT:
        arguments, context = self._wire(args), context or _enclosing_context()
        run = partial(self._acall, arguments, extras)
        if has_callbacks(self, context):
            run = partial(areported, self, traceable(arguments), run)
        typed: ResultT = await beside_siblings(partial(run, context))
        return typed

    def _call(self, arguments: dict[str, Any], extras: Extras, context: CallContext) -> ResultT:
        result = run_spec(self.executor, self.spec, arguments, context, extras)
        typed: ResultT = as_typed(self.spec.definition, result)
        return typed

    async def _acall(self, arguments: dict[str, Any], extras: Extras, context: CallContext) -> Any:
        result = await arun_spec(self.executor, self.spec, arguments, context, extras)
        return as_typed(self.spec.definition, result)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        (arguments, call_id, context), extras = self._request(), Extras()
        try:
            result = run_spec(self.executor, self.spec, arguments, context, extras)
        except CallError as error:
            return self._reply_to_error(error, call_id, extras)
        return reply_to(self.spec, result, call_id, extras)

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        (arguments, call_id, context), extras = self._request(), Extras()
        try:
            result = await arun_spec(self.executor, self.spec, arguments, context, extras)
        except CallError as error:
            return self._reply_to_error(error, call_id, extras)
        return reply_to(self.spec, result, call_id, extras)

    def _request(self) -> tuple[object, str | None, CallContext]:
        sent, call_id, outer_config, _ = REQUEST.get()
        arguments, older = self._read(sent)
        call = {"id": call_id, "name": self.name, "args": sent}
        context = ambient_context(call, outer_config=outer_config, older_arguments=older)
        return arguments, call_id, context

    def _reply_to_error(self, error: CallError, call_id: str | None, extras: Extras) -> Any:
        # Someone who has set `handle_tool_error` must still get the exception.
        extras.artifact = artifact_of(error) if self.handle_tool_error is True else None
        return reply_to_error(self.spec, error, call_id, extras)

    def _read(self, sent: object) -> tuple[object, object]:
        """The arguments; and what release 0.1 made of them, if that differs."""
        return sent, None

    def _wire(self, args: ArgsT) -> dict[str, Any]:
        if not isinstance(args, self.args_model):
            expected, given = self.args_model.__name__, type(args).__name__
            raise TypeError(f"{self.name} takes a {expected}, not a {given}.")
        return args.to_wire()


def _with_headers(result: ResultT, extras: Extras) -> HttpResult[ResultT]:
    reply = (extras.artifact or {}).get(HTTP, {})
    return HttpResult(result, reply.get("status"), Headers(reply.get("headers", {})))


def _enclosing_context() -> CallContext:
    config = ambient_config()
    # Callbacks alone were put there by a typed call, whose own config this one is to inherit.
    if not config or config.keys() == {"callbacks"}:
        return CallContext()
    return ambient_context()
