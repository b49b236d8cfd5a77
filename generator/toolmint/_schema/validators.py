"""Compiled jsonschema-rs validators for one schema and for any part of it."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cache, cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol
from urllib.parse import quote, unquote

import jsonschema_rs

from .values import pointer

Node = dict[str, Any] | bool

_ROOT_URI = "urn:toolmint:schema"
# Ten times the library's default, which a valid string of a megabyte can exhaust.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000_000)


@cache
def _is_old() -> bool:
    try:
        return [*map(int, version("jsonschema-rs").split(".")[:2])] < [0, 66]
    except PackageNotFoundError:  # A frozen bundle. What suits an old release suits any.
        return True


class Validator(Protocol):
    def is_valid(self, value: Any, /) -> bool: ...

    def iter_errors(self, value: Any, /) -> Iterator[jsonschema_rs.ValidationError]: ...


class _Draft4Type:
    """`type` as draft 4 defines it, where 1.0 is not an integer."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._validator = jsonschema_rs.Draft4Validator({"type": value})

    def validate(self, instance: Any) -> None:
        # Old releases take a large whole float for an integer.
        self._validator.validate(0.5 if isinstance(instance, float) else instance)


def compile_schema(schema: Node, **options: Any) -> Validator:
    """Compile a schema that never fetches a reference, and by default ignores `format`."""
    options = {"validate_formats": False, "pattern_options": _PATTERNS, **options}
    if not _is_old():
        return _compile(schema, **options)
    from .older.walker import compile_alike  # Most installs never need it.

    return compile_alike(schema, _compile, partial(follow, schema), options)


def _compile(schema: Any, /, **options: Any) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch, **options)
    except jsonschema_rs.ValidationError as error:
        if not error.message.endswith('is not a "regex"') or "$schema" not in schema:
            raise
        # Drafts 6 and 7 refuse some patterns that compile, and which ones varies with the release.
        with suppress(jsonschema_rs.ValidationError):
            return _compile({name: schema[name] for name in schema if name != "$schema"}, **options)
        raise


def follow(root: Node, reference: str) -> Node:
    """Return the target of a `#/...` reference, or `True` for any other kind."""
    if reference != "#" and not reference.startswith("#/"):
        return True
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        return True
    return target if isinstance(target, dict | bool) else True


class Validators:
    def __init__(
        self, root: Node, *, enforce_formats: bool = False, strict_integers: bool = False
    ) -> None:
        self.root = root
        self._options: dict[str, Any] = {"validate_formats": enforce_formats}
        if strict_integers:
            self._options["keywords"] = {"type": _Draft4Type}
        self._parts: dict[int, Validator] = {}

    @cached_property
    def whole(self) -> Validator:
        return self.standalone(self.root)

    def standalone(self, schema: Node) -> Validator:
        """Compile a schema that holds no references, with this one's options."""
        return compile_schema(schema, **self._options)

    def part(self, node: dict[str, Any]) -> Validator:
        """Compile a subschema, which must be the very object that the root holds."""
        if node is self.root:
            return self.whole
        if _is_old() and hasattr(self.whole, "at"):
            walker: Validator = self.whole.at(node)
            return walker
        if id(node) not in self._parts:
            reference = {"$ref": f"{_ROOT_URI}#{quote(self.pointers[id(node)])}"}
            validator = compile_schema(reference, registry=self._registry, **self._options)
            self._parts[id(node)] = validator
        return self._parts[id(node)]

    def for_one_value(self) -> "Validators":
        """For many questions about the parts of one value, which stays as it is meanwhile."""
        if not hasattr(self.whole, "remembering"):
            return self
        twin = copy(self)
        twin.whole = self.whole.remembering()
        return twin

    def accepts(self, node: Node, value: Any) -> bool:
        return node if isinstance(node, bool) else self.part(node).is_valid(value)

    @cached_property
    def _registry(self) -> jsonschema_rs.Registry:
        return jsonschema_rs.Registry([(_ROOT_URI, self.root)], retriever=_refuse_to_fetch)

    @cached_property
    def pointers(self) -> dict[int, str]:
        """The JSON Pointer of each object and list in the root, by its `id()`."""
        found = {}
        pending: list[tuple[str, Any]] = [("", self.root)]
        while pending:
            place, value = pending.pop()
            found[id(value)] = place
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [
                (place + pointer([key]), item)
                for key, item in entries
                if isinstance(item, dict | list)
            ]
        return found


def _refuse_to_fetch(uri: str) -> Any:
    raise LookupError(f"{uri} is not part of the schema")
