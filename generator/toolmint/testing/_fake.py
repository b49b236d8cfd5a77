"""A session that answers from the tools' own schemas, and from what a test gives it."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from typing import Any

from toolmint._text import cut, listing, suggestion
from toolmint._tools.normalising.normalise import Enforced
from toolmint.integrations.langchain import BaseToolkit
from toolmint.runtime import (
    BaseHandlers,
    CallContext,
    CallError,
    RichResult,
    ToolDefinition,
)
from toolmint.runtime._internal import (
    as_file,
    as_json_or_text,
    as_typed,
    copy_of,
    faults_in,
    has_strict_integers,
    index_of,
    kept_copy,
    signature_of,
    then,
)

from ._errors import BadTest

_NO_SCHEMA = "Done."
_NEAR = 0.85
_MAX_CAUSE = 2000


class FakeSession:
    """A session for tests that stands in for the server behind a generated `Toolkit` class.

    A tool answers from `results`, or else from `handlers`, or else with a made-up value that its
    output schema accepts. A tool with no output schema then answers `"Done."`.

    - `toolkit` is the generated class, not an instance.
    - `results` maps a tool's name to a value, an exception to raise, or a function of the
      arguments. A value is JSON, or the tool's result model.
    - `handlers` is a subclass of the package's `Handlers`, which may leave tools out. It may also
      be a `functools.partial` of one, or an instance.

    Raises `ValueError` for an unknown name in `results`, a value there that breaks the output
    schema or lacks a required field, or a method of `handlers` whose name looks misspelt.
    """

    def __init__(
        self,
        toolkit: type[BaseToolkit[Any]],
        results: Mapping[str, Any] | None = None,
        *,
        handlers: Callable[..., BaseHandlers] | BaseHandlers | None = None,
    ) -> None:
        if (index := index_of(toolkit)) is None:
            raise TypeError("The first argument must be a generated Toolkit class.")
        kind = handlers.func if isinstance(handlers, partial) else handlers
        if handlers is not None and index_of(kind) is not index:
            raise TypeError("handlers must derive from the Handlers of the toolkit's own package.")
        self.calls: list[tuple[str, dict[str, Any]]] = []
        """The source name and the arguments of each call that has arrived, in order."""
        self._index = index
        self._handlers = None if handlers is None else _made(handlers)
        if self._handlers is not None:
            self._refuse_misspelt_methods()
        self._made_up: dict[str, Any] = {}
        self._results: dict[str, Any] = {}
        for name, result in (results or {}).items():
            if (source := self._source_name(name)) in self._results:
                raise ValueError(f"results names the tool {source!r} twice.")
            if not (callable(result) or isinstance(result, BaseException)):
                result = kept_copy(self._checked(source, ValueError, result))
            self._results[source] = result

    def execute(self, name: str, arguments: dict[str, Any], context: CallContext, /) -> Any:
        """Add the call to `calls`, and answer it. A toolkit calls this for you.

        Raises `AssertionError` if your function or handler fails an `assert` or returns a value
        that breaks the output schema, or if no value can be made up.
        """
        if name not in self._index.by_source:
            raise BadTest(f"{name} is not a tool of the toolkit that this FakeSession was given.")
        self.calls.append((name, copy.deepcopy(arguments)))
        if name in self._results:
            result = self._results[name]
            if inspect.isclass(result) and issubclass(result, BaseException):
                raise result(f"{name} failed.")
            result = _asserting(result, arguments) if callable(result) else kept_copy(result)
        elif self._handlers is not None and self._is_implemented(name):
            result = _asserting(self._handlers.execute, name, arguments, context)
        else:
            return copy.deepcopy(self._make_up(name))
        return then(result, partial(self._checked, name, BadTest))

    def _source_name(self, name: str) -> str:
        index = self._index
        sources = {shown: source for source, shown in index.by_source.items()}
        if name in index.by_source:
            return name
        if shown := name if name in sources else index.by_module.get(name):
            return sources[shown]
        hint = suggestion(str(name), index.by_source, f"Tools: {listing(index.by_source)}.")
        raise ValueError(f"results names {name!r}, but there is no such tool. {hint}")

    def _definition(self, source: str) -> ToolDefinition[Any, Any]:
        return self._index.definition(self._index.by_source[source])

    def _is_implemented(self, source: str) -> bool:
        method = getattr(self._handlers, self._index.modules[self._index.by_source[source]])
        return not getattr(method, "__isabstractmethod__", False)

    def _refuse_misspelt_methods(self) -> None:
        index, kind = self._index, type(self._handlers)
        lacking = {
            _bare(spelling): index.modules[shown]
            for source, shown in index.by_source.items()
            if not self._is_implemented(source)
            for spelling in (source, index.modules[shown])
        }
        for name in sorted({*dir(kind)} - {*dir(BaseHandlers), *index.by_module}):
            is_method = not name.startswith("_") and inspect.isroutine(getattr(kind, name, None))
            if is_method and (close := get_close_matches(_bare(name), lacking, 1, _NEAR)):
                raise ValueError(
                    f"{kind.__name__}.{name} handles no tool. Did you mean {lacking[close[0]]}? "
                    "If it is a helper, start its name with an underscore."
                )

    def _checked(self, source: str, failure: type[Exception], result: Any) -> Any:
        if isinstance(result, BaseException):
            raise _fresh(result)
        definition = self._definition(source)
        if definition.output_schema is None and not signature_of(definition).is_described:
            return result
        # A server sends JSON, whatever the test found it handy to write.
        sent = _as_sent(as_file(result) if definition.http else result)
        try:
            typed = as_typed(definition, sent)
            causes = list(map(str, faults_in(typed)))
            if sent is None and typed is not None:  # Only real servers are forgiven that.
                causes = ["it must not be None"]
        except CallError as error:
            causes = [str(error).partition(": ")[2]]
        if causes:
            cause = cut("; ".join(causes), _MAX_CAUSE)
            raise failure(f"The fake result of {source} breaks its output schema: {cause}")
        return sent

    def _make_up(self, source: str) -> Any:
        if source not in self._made_up:
            from ._plausible import plausible_reply, plausible_results  # Slow to import.

            definition = self._definition(source)
            if signature_of(definition).is_described:
                return self._made_up.setdefault(source, plausible_reply(definition.result_type))
            if (schema := definition.output_schema) is None:
                return _NO_SCHEMA
            is_strict = has_strict_integers(schema)
            for value in plausible_results(Enforced(schema.to_dict(), is_strict)):
                return self._made_up.setdefault(source, value)
            raise BadTest(
                f"No value could be made up that the output schema of {source} accepts. "
                f"Give one: FakeSession(Toolkit, results={{{source!r}: ...}})."
            )
        return self._made_up[source]


def _made(handlers: Callable[..., BaseHandlers] | BaseHandlers) -> BaseHandlers:
    if isinstance(handlers, BaseHandlers):
        return handlers
    given = handlers if isinstance(handlers, partial) else partial(handlers)
    kind: Any = given.func
    whole = type(kind.__name__, (kind,), {})
    whole.__abstractmethods__ = frozenset()  # type: ignore[attr-defined]
    instance: BaseHandlers = whole(*given.args, **given.keywords)
    return instance


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _asserting(function: Callable[..., Any], *given: Any) -> Any:
    """Run the test's own code, `def` or `async def`, so that a failed `assert` fails the test."""

    async def awaited(result: Awaitable[Any]) -> Any:
        with _failing_the_test():
            return await result

    with _failing_the_test():
        result = function(*given)
    return awaited(result) if inspect.isawaitable(result) else result


@contextmanager
def _failing_the_test() -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise BadTest(str(error) or "An assertion failed in a fake.") from error


def _as_sent(result: Any) -> Any:
    return result if isinstance(result, RichResult) else as_json_or_text(result)


def _fresh(error: BaseException) -> BaseException:
    """The executor marks an error with the call that raised it."""
    return copy_of(error) if isinstance(error, CallError) else error
