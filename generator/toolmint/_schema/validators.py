"""Compiled jsonschema-rs validators for one schema and for any part of it."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs
from toolmint._json import pointer, unescaped

from .budget import FREE_STEPS, MAX_STEPS, Budgeted, Costs, Validator, metered
from .equality import HASHED, Test, keyword
from .keywords import Node, subschemas

_ROOT_URI = "urn:toolmint:schema"
_MAX_ALONE = 16
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_STEPS)
_CHEAP_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=FREE_STEPS)


@cache
def _is_old() -> bool:
    try:
        return [*map(int, version("jsonschema-rs").split(".")[:2])] < [0, 66]
    except PackageNotFoundError:  # A frozen bundle. What suits an old release suits any.
        return True


class _Draft4Type:
    """`type` as draft 4 defines it, where 1.0 is not an integer."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
        self._validator = jsonschema_rs.Draft4Validator({"type": value})

    def validate(self, instance: Any) -> None:
        # Old releases take a large whole float for an integer.
        self._validator.validate(0.5 if isinstance(instance, float) else instance)


def compile_schema(schema: Node, costs: Costs | None = None, **options: Any) -> Validator:
    """Compile a schema that never fetches a reference, and by default ignores `format`.

    `costs` are those of all that it refers to.
    """
    costs = costs or Costs(schema)
    options = {"validate_formats": False, "pattern_options": _PATTERNS, **options}
    if _is_old():
        return _compile_for_old(schema, costs, options)
    keywords = {name: HASHED[name] for name in costs.to_hash} | options.pop("keywords", {})
    native = partial(_compile, schema, keywords=keywords or None, **options)
    if not costs.backtracks:
        return native()
    # Where a match gives up, the validator refuses the whole value. So it can try first, unaided.
    quick = native(pattern_options=_CHEAP_PATTERNS).is_valid
    careful = partial(native, keywords=keywords | {"pattern": _METERED})
    return Budgeted(careful, quick, costs.key_patterns, _matcher)


def _compile_for_old(schema: Node, costs: Costs, options: dict[str, Any]) -> Validator:
    from .old_validator import Walker, compile_alike, matcher  # Most installs never need these.

    validator = compile_alike(schema, _compile, partial(follow, schema), options)
    if not costs.backtracks:
        return validator
    unmetered = [] if isinstance(validator, Walker) else costs.key_patterns
    return Budgeted(lambda: validator, key_patterns=unmetered, matcher=matcher)


_matcher = lru_cache(1024)(metered)
_METERED = keyword(lambda rule, _: _matcher(rule))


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
            key = unescaped(step)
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
        return compile_schema(self.root, self._costs, **self._options)

    @cached_property
    def accepts_at_once(self) -> Test:
        """Spends nothing of a budget, and so may refuse what `whole` accepts."""
        return self.whole.quick if isinstance(self.whole, Budgeted) else self.whole.is_valid

    def standalone(self, schema: Node) -> Validator:
        """Compile a schema that holds no references, with this one's options."""
        return compile_schema(schema, **self._options)

    def part(self, node: dict[str, Any]) -> Validator:
        """Compile a subschema, which must be the very object that the root holds."""
        if node is self.root:
            return self.whole
        if _is_old() and (walker := self._walker(lambda whole: whole.at(node))):
            return walker
        if id(node) not in self._parts:
            self._parts[id(node)] = self._compiled(self._reference_to(id(node)))
        return self._parts[id(node)]

    def for_one_value(self) -> "Validators":
        """For many questions about the parts of one value, which stays as it is meanwhile."""
        if not (walker := self._walker(lambda whole: whole.remembering())):
            return self
        twin = copy(self)
        twin.whole = walker
        return twin

    def accepts(self, node: Node, value: Any) -> bool:
        if isinstance(node, bool):
            return node
        # A part's own validator holds a copy of every definition that it reaches, so few get one.
        is_alone = len(self._parts) < _MAX_ALONE or id(node) in self._parts
        if is_alone or (key := self._shared_keys.get(id(node))) is None:
            return self.part(node).is_valid(value)
        return self._shared.is_valid({key: value})

    def _walker(self, derive: Callable[[Any], Validator]) -> Validator | None:
        """One made from the walker of an old release, if the schema has one."""
        inner = self.whole.careful if isinstance(self.whole, Budgeted) else self.whole
        if not hasattr(inner, "at"):
            return None
        return derive(inner) if inner is self.whole else Budgeted(lambda: derive(inner))

    @cached_property
    def _shared_keys(self) -> dict[int, str]:
        """By `id()`, the parts that `_shared` judges. An old release's walker needs no help."""
        root = self.root
        if _is_old() or isinstance(root, bool) or len(root.get("$defs", ())) <= _MAX_ALONE:
            return {}
        keys, nodes = {id(root): "0"}, [root]
        for node in nodes:
            inner = [child for steps, child in subschemas(node) if steps[0] != "$defs"]
            for child in [*inner, follow(root, node.get("$ref", "#"))]:
                if isinstance(child, dict) and id(child) not in keys:
                    keys[id(child)] = str(len(keys))
                    nodes.append(child)
        return keys

    @cached_property
    def _shared(self) -> Validator:
        """Judges an object that has a key for each part, and so compiles each definition once."""
        properties = {key: self._reference_to(part) for part, key in self._shared_keys.items()}
        return self._compiled({"properties": properties})

    def _reference_to(self, part: int) -> dict[str, Any]:
        return {"$ref": f"{_ROOT_URI}#{quote(self.pointers[part])}"}

    def _compiled(self, referring: dict[str, Any]) -> Validator:
        return compile_schema(referring, self._costs, registry=self._registry, **self._options)

    @cached_property
    def _costs(self) -> Costs:
        return Costs(self.root)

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
