"""Turn a description's schemas into JSON Schema whose references lead into one `$defs`.

Each shared schema is converted once. What is malformed is passed on, for normalising to judge.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolmint import _media as media
from toolmint._documents.files import RemoteReference
from toolmint._json import Path as JsonPath
from toolmint._schema.keywords import KEYWORDS, Treatment, subschemas
from toolmint._tools.normalising.normalise import definition_name, reference_to

from .description import Description, Located
from .prose import plain_text

BASE64 = "Give the bytes as base64 text."

_KEPT = {name for name, each in KEYWORDS.items() if each.treatment is not Treatment.RESOLVED}
_KEPT -= {"$recursiveRef", "$dynamicRef", "contentSchema", "examples"}
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_ABOUT_BYTES = ("minLength", "maxLength", "pattern", "examples", "default")
_LONGEST_EXAMPLES = 200


class Definition(NamedTuple):
    name: str
    schema: Any
    located: Located
    uses: list[str]
    size: int


class Schemas:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._references: dict[tuple[Path | None, JsonPath], str] = {}
        self._targets: dict[str, tuple[str, Located]] = {}
        self._definitions: dict[str, Definition] = {}

    def convert(self, located: Located, read_only: Collection[str] = ()) -> Any:
        """The schema as it holds for a request. `read_only` has keys of the same object."""
        source = self._in_force(located)
        if not isinstance(source, dict):
            return source
        node = {name: value for name, value in source.items() if name in _KEPT}
        if isinstance(node.get("description"), dict) and "$ref" in node["description"]:
            del node["description"]  # Prose in a file of its own.
        elif isinstance(node.get("description"), str):
            node["description"] = plain_text(node["description"])
        if "required" in node or "allOf" in node:
            read_only = {*read_only, *self._read_only_keys(located)}
        if isinstance(node.get("required"), list):
            node["required"] = [key for key in node["required"] if str(key) not in read_only]
        for name, *step in [steps for steps, _ in subschemas(node)]:
            child = self.convert(located.at(name, *step), read_only if name == "allOf" else ())
            if not step:
                node[name] = child
                continue
            node[name] = node[name].copy() if node[name] is source[name] else node[name]
            node[name][step[0]] = child
        if read_only and (base := self._requiring(located, source, read_only)):
            node = {"allOf": [self.convert(base, read_only)]} | node
            del node["$ref"]
        elif reference := self._link(located, source):
            node["$ref"] = reference
        return self._finished(_modernised(node, source), located)

    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        return as_base64(node) if holds_bytes(node) else node

    def definition(self, reference: Any) -> Definition | None:
        """`None` unless the reference is one that `convert` wrote."""
        if not isinstance(reference, str) or reference not in self._targets:
            return None
        if reference not in self._definitions:
            name, located = self._targets[reference]
            schema = self.convert(located)
            uses, size = list(references_in(schema)), len(json.dumps(schema))
            self._definitions[reference] = Definition(name, schema, located, uses, size)
        return self._definitions[reference]

    def needed_by(self, schema: Any) -> list[Definition]:
        found: dict[str, Definition] = {}
        pending = list(references_in(schema))
        while pending:
            if (reference := pending.pop()) not in found and (each := self.definition(reference)):
                found[reference] = each
                pending += each.uses
        return sorted(found.values(), key=lambda each: each.name)

    def parts(self, schemas: Iterable[Any]) -> list[dict[str, Any]]:
        """The converted schemas, and all that may judge the same value through them."""
        found: dict[int, dict[str, Any]] = {}
        pending = list(schemas)
        for node in pending:
            if isinstance(node, dict) and found.setdefault(id(node), {}) is not node:
                found[id(node)] = node
                pending += [each.schema] if (each := self.definition(node.get("$ref"))) else []
                lists = (node.get(name) for name in ("allOf", "anyOf", "oneOf"))
                pending += [part for each in lists if isinstance(each, list) for part in each]
        return list(found.values())

    def types(self, schema: Any) -> set[str]:
        """The types that a converted schema speaks of, apart from null."""
        return {kind for part in self.parts([schema]) for kind in stated_types(part)} - {"null"}

    def is_binary(self, schema: Any) -> bool:
        return any(part.get("format") == "binary" for part in self.parts([schema]))

    def _in_force(self, located: Located) -> Any:
        source = located.value
        if isinstance(source, dict) and "$ref" in source and not self._description.has_json_schema:
            return {name: source[name] for name in ("$ref", "description") if name in source}
        return source

    def _target(self, located: Located, source: dict[str, Any]) -> Located | None:
        """A description has no outer schema that could extend a dynamic reference."""
        if "$ref" in source or "$dynamicRef" in source:
            return self._description.target(
                located.at("$ref" if "$ref" in source else "$dynamicRef")
            )
        if "$recursiveRef" in source:
            anchored = self._description.enclosing(located.at("$recursiveRef"), "$recursiveAnchor")
            return (
                anchored if anchored.path else self._description.target(located.at("$recursiveRef"))
            )
        return None

    def _link(self, located: Located, source: dict[str, Any]) -> str | None:
        try:
            target = self._target(located, source)
        except RemoteReference:
            return str(source.get("$ref") or source.get("$dynamicRef"))
        return None if target is None else self._reference_to(target)

    def _reference_to(self, target: Located, name: str = "") -> str:
        if (place := (target.file, target.path)) not in self._references:
            name = name or definition_name(target.path, target.file)
            while reference_to(name) in self._targets:
                name += "_"
            self._references[place] = reference_to(name)
            self._targets[reference_to(name)] = (name, target)
        return self._references[place]

    def _requiring(
        self, located: Located, source: dict[str, Any], keys: Collection[str]
    ) -> Located | None:
        """The target of its reference, if that requires keys which are read-only only here."""
        if "$ref" not in source or "allOf" in source:
            return None
        parts = self._included(located)[1:]
        listed = (self._in_force(part).get("required") for part in parts)
        required = {str(key) for each in listed if isinstance(each, list) for key in each}
        if not parts or required.intersection(keys) <= set(self._read_only_keys(parts[0])):
            return None
        is_circular = any(part.value is located.value for part in self._included(parts[0]))
        return None if is_circular else parts[0]

    def _read_only_keys(self, located: Located) -> Iterator[str]:
        """Such a key is required of replies only."""
        for part in self._included(located):
            properties = self._in_force(part).get("properties")
            for key in properties if isinstance(properties, dict) else ():
                rules = self._included(part.at("properties", key))
                if any(self._in_force(each).get("readOnly") is True for each in rules):
                    yield key

    def _included(self, located: Located) -> list[Located]:
        found: dict[int, Located] = {}
        pending = [located]
        for each in pending:
            source = self._in_force(each)
            if isinstance(source, dict) and found.setdefault(id(each.value), each) is each:
                is_list = isinstance(source.get("allOf"), list)
                pending += each.at("allOf").elements() if is_list else []
                try:
                    pending += filter(None, [self._target(each, source)])
                except RemoteReference:
                    continue
        return list(found.values())


def stated_types(node: dict[str, Any]) -> list[str]:
    """Its `type`, or else the one that its keywords imply."""
    listed = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    implied = (("properties", "object"), ("additionalProperties", "object"), ("items", "array"))
    named = [kind for kind in listed if isinstance(kind, str)]
    return named or [kind for keyword, kind in implied if keyword in node][:1]


def described(schema: Any, *paragraphs: str) -> dict[str, Any]:
    """The schema, with these paragraphs before its own description."""
    if schema is True:
        schema = {}
    node = schema if isinstance(schema, dict) else {"allOf": [schema]}
    own = node.get("description")
    known = dict.fromkeys(
        [*map(plain_text, paragraphs), own.strip() if isinstance(own, str) else ""]
    )
    text = "\n\n".join(filter(None, known))
    return node | ({"description": text} if text else {})


def as_base64(node: dict[str, Any]) -> dict[str, Any]:
    """`format` tells it from text that the API itself takes in base64."""
    kinds = ["string" if kind == "file" else kind for kind in stated_types(node)] or ["string"]
    rest = {name: value for name, value in node.items() if name not in _ABOUT_BYTES}
    text = str(rest.pop("description", "") or "")
    marks = {"format": "binary", "contentEncoding": "base64", "description": BASE64}
    return described(rest | marks | {"type": kinds[0] if len(kinds) == 1 else kinds}, text.strip())


def _modernised(node: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    for name, bound in _BOUNDS.items():
        if isinstance(node.get(name), bool) and node.pop(name) and bound in node:
            node[name] = node.pop(bound)
    if source.get("x-nullable") is True:
        node["nullable"] = True
    if node.get("required") == []:
        del node["required"]
    examples = [source["example"]] if "example" in source else source.get("examples")
    # Whole sample objects would cost a model more than they tell it.
    if isinstance(examples, list) and 2 < len(json.dumps(examples)) <= _LONGEST_EXAMPLES:
        node["examples"] = examples
    return node


def holds_bytes(node: dict[str, Any]) -> bool:
    kinds, inner = stated_types(node), node.get("contentMediaType")
    is_raw = isinstance(inner, str) and not media.is_text(inner) and "contentEncoding" not in node
    is_marked = is_raw or node.get("format") == "binary"
    return "file" in kinds or (is_marked and (not kinds or "string" in kinds))


def references_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from [schema["$ref"]] if isinstance(schema.get("$ref"), str) else []
        for _, child in subschemas(schema):
            yield from references_in(child)
