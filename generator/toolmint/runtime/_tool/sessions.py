"""What runs a tool: a session that takes JSON, or typed handlers."""

import importlib
from abc import ABC
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Protocol, TypeAlias

from toolmint._json import compact_json, parsed

from .._context import CallContext
from .._errors import ToolError, ToolResultInvalid
from .._waiting.drivers import like, then
from .definition import ArgsT, ResultT, ToolDefinition
from .model import view, wire_value
from .results import as_json_or_text
from .rich import RichResult, as_file

Handler: TypeAlias = Callable[[ArgsT, CallContext], ResultT | Awaitable[ResultT]]
"""A typed function, `def` or `async def`, that does the work of one tool.

It takes the tool's arguments as a model, and the `CallContext`. A generated module's `bind` makes a
tool of one.
"""

JsonHandler: TypeAlias = Callable[[dict[str, Any], CallContext], Any]


class Session(Protocol):
    """The object that runs a toolkit's calls: anything with an `execute` method.

    `McpSession`, `HttpSession` and a generated package's `Handlers` are sessions.
    """

    def execute(self, name: str, arguments: dict[str, Any], context: CallContext, /) -> Any:
        """Run one call and return its result. The method may be `def` or `async def`.

        `name` is the tool's source name, and `arguments` is plain JSON that its schema has
        accepted. Raise `ToolError` to tell the model of a failure, and `NotDelivered` if the call
        certainly never reached the tool.
        """


class ToolIndex:
    """For generated code only: says where a package's tools are, so each is imported on first use.

    `source_names` maps a tool's name to its source name, where that differs.
    """

    def __init__(
        self,
        package: str,
        *,
        modules: Mapping[str, str],
        source_names: Mapping[str, str] | None = None,
        contested: Mapping[str, Sequence[str]] | None = None,
        bound: Sequence[str] = (),
        credentials: Sequence[str] = (),
    ) -> None:
        self._package = package
        self.modules: Mapping[str, str] = modules
        """The module in `package` of each tool, by the tool's name."""
        self.by_module: dict[str, str] = {module: name for name, module in modules.items()}
        """The name of each tool, by its module."""
        self.by_source: dict[str, str] = {(source_names or {}).get(n, n): n for n in modules}
        """The name of each tool, by its source name."""
        self.contested: Mapping[str, Sequence[str]] = contested or {}
        """The names that each tool has lost to other tools."""
        self.bound: Sequence[str] = bound
        """The package's bound arguments."""
        self.credentials: Sequence[str] = credentials
        """The package's credentials."""

    def definition(self, name: str) -> ToolDefinition[Any, Any]:
        """Import the tool of this name, and return its definition."""
        module = importlib.import_module(f"{self._package}.{self.modules[name]}")
        definition: ToolDefinition[Any, Any] = module.DEFINITION
        return definition


class BaseHandlers(ABC):
    """For generated code only: the base class of each package's `Handlers`.

    Subclass that `Handlers`, not this. It is a session that gives each call to the tool's handler,
    a typed method with the tool's Python name.
    """

    _index: ClassVar[ToolIndex]

    def execute(self, name: str, arguments: dict[str, Any], context: CallContext) -> Any:
        """Call the handler of the tool with this source name, and return its result.

        If the handler is `async def`, await the result. Raises `ToolError` for an unknown name, and
        Pydantic's `ValidationError` for invalid arguments.
        """
        if name not in self._index.by_source:
            raise ToolError(f"There is no tool named {name!r}.")
        tool = self._index.by_source[name]
        definition = self._index.definition(tool)
        model = definition.handler_model or definition.args_model
        assert model is not None
        result = getattr(self, self._index.modules[tool])(model.from_wire(arguments), context)
        return then(result, wire_value)


def typed_handler(
    definition: ToolDefinition[ArgsT, ResultT], function: Handler[Any, ResultT]
) -> JsonHandler:
    model = definition.handler_model or definition.args_model
    if model is None:
        raise TypeError(f"The tool {definition.name} has no args_model.")

    def handler(arguments: dict[str, Any], context: CallContext) -> Any:
        return then(function(view(model, arguments), context), wire_value)

    return _keeping_files(definition, like(function, handler))


def session_handler(session: Session, index: ToolIndex, name: str) -> JsonHandler:
    definition = index.definition(name)
    dispatches = getattr(session.execute, "__func__", None) is BaseHandlers.execute
    if dispatches and index_of(session) is index:
        # Going straight to the method saves a second validation, and a thread if it is async.
        method = index.modules[name]
        typed = typed_handler(definition, lambda *given: getattr(session, method)(*given))
        return like(getattr(session, method), typed)
    source = definition.source_name
    handler = like(session.execute, lambda *given: session.execute(source, *given))
    return _keeping_files(definition, handler)


def _keeping_files(definition: ToolDefinition[Any, Any], handler: JsonHandler) -> JsonHandler:
    if definition.http is None:
        return handler
    return like(handler, lambda *given: then(handler(*given), as_file))


def index_of(generated: object) -> ToolIndex | None:
    """That of a generated `Toolkit` or `Handlers`, which are free to name a tool `index`."""
    index = getattr(generated, "_index", None)
    return index if isinstance(index, ToolIndex) else None


def innermost(session: object) -> object:
    """The session behind any of our own wrappers."""
    while (inner := getattr(session, "__dict__", {}).get("_wrapped")) is not None:
        session = inner
    return session


_FLAGS = ("success", "successful")


class EnvelopeSession:
    """A session that unwraps the `{success, data, error}` envelopes that another session returns.

    An envelope may be a mapping, an object with those attributes, or JSON text, and its flag may be
    spelt `successful`.
    """

    execute: Callable[[str, dict[str, Any], CallContext], Any]
    """Runs the call on the wrapped session, and returns the envelope's `data`. It raises
    `ToolError` if the envelope reports a failure, and `ToolResultInvalid` if the reply is no
    envelope."""

    def __init__(self, session: Session) -> None:
        def execute(name: str, arguments: dict[str, Any], context: CallContext) -> Any:
            return then(session.execute(name, arguments, context), partial(_opened, name))

        self.execute = like(session.execute, execute)
        self._wrapped = session


def _opened(name: str, reply: Any) -> Any:
    envelope = reply
    if isinstance(reply, RichResult):
        envelope = reply.text if reply.data is None else reply.data
    envelope = parsed(envelope) if isinstance(envelope, str) else envelope
    flags = [flag for key in _FLAGS if isinstance(flag := _member(envelope, key), bool)]
    if not flags:
        message = f"{name} ran, but its result is no envelope: success is not true or false."
        raise ToolResultInvalid(message, reply)
    if all(flags):
        return _member(envelope, "data")
    reason = as_json_or_text(_member(envelope, "error") or _member(envelope, "data"))
    if not reason:
        raise ToolError(f"{name} failed, and gave no reason.")
    raise ToolError(reason if isinstance(reason, str) else compact_json(reason))


def _member(envelope: Any, key: str) -> Any:
    return envelope.get(key) if isinstance(envelope, Mapping) else getattr(envelope, key, None)
