"""Turn a description's schemas into JSON Schema whose references lead into one `$defs`.

Each shared schema is converted once. What is malformed is passed on, for normalising to judge.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolmint import _media as media
from toolmint._documents.files import RemoteReference
from toolmint._schema.keywords import KEYWORDS, Treatment, subschemas
from toolmint._tools.normalising.normalise import definition_name, reference_to
from toolmint._tools.uploads import BASE64

from .description import Description, DescriptionError, Located
from .prose import plain_text
from .repairs import repairs_of
from .subtypes import Family, Subtypes

_KEPT = {name for name, each in KEYWORDS.items() if each.treatment is not Treatment.RESOLVED}
_KEPT -= {"$recursiveRef", "$dynamicRef", "contentSchema", "examples"}
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_ABOUT_BYTES = ("minLength", "maxLength", "pattern", "examples", "default")
_LONGEST_EXAMPLES = 200


Keys = frozenset[str]

_NO_KEYS: Keys = frozenset()
_SAME_OBJECT = ("allOf", "anyOf", "oneOf")


class Definition(NamedTuple):
    name: str
    schema: Any
    located: Located
    uses: list[str]
    size: int
    repairs: list[DescriptionError]


class Schemas(ABC):
    def __init__(self, description: Description) -> None:
        self._description, self._subtypes = description, Subtypes(description)
        self._references: dict[tuple[object, Keys], str] = {}
        self._targets: dict[str, tuple[str, Located, Keys]] = {}
        self._definitions: dict[str, Definition] = {}
        self.repairs: list[DescriptionError] = []
        """Those made so far outside definitions, which keep their own."""

    def convert(self, located: Located, without: Keys = _NO_KEYS, *, is_exact: bool = False) -> Any:
        """`without` has keys to leave out of this object. `is_exact` rules out a subtype of it."""
        source = self._in_force(located)
        if not isinstance(source, dict):
            return source
        node = self._repaired({k: v for k, v in source.items() if k in _KEPT}, located)
        if node.keys() & {"properties", "required", "allOf"}:
            without |= self._left_out(located)
        if without and isinstance(node.get("required"), list):
            node["required"] = [key for key in node["required"] if str(key) not in without]
        fields = self._fields(located) if isinstance(node.get("properties"), dict) else None
        if fields:
            node["properties"] = {k: v for k, v in fields.value.items() if k not in without}
        for keyword, *step in [steps for steps, _ in subschemas(node)]:
            name = str(keyword)
            inner = fields.at(*step) if fields and name == "properties" else located.at(name, *step)
            keys = without if name in _SAME_OBJECT else _NO_KEYS
            child = self.convert(inner, keys, is_exact=self._holds_exactly(located, name))
            if not step:
                node[name] = child
                continue
            node[name] = node[name].copy() if node[name] is source[name] else node[name]
            node[name][step[0]] = child
        node = self._linked(node, located, without, is_exact or "properties" in node)
        return self._finished(_modernised(node, source), located)

    def _left_out(self, located: Located) -> Keys:
        return _NO_KEYS

    def _reference_without(self, target: Located, keys: Keys) -> str:
        return self._reference_to(target)

    @abstractmethod
    def _union_of(self, family: Family) -> dict[str, Any]:
        """The schema that stands for a base and its subtypes."""

    @abstractmethod
    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]: ...

    def _repaired(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        if isinstance(node.get("description"), dict) and "$ref" in node["description"]:
            del node["description"]  # Prose in a file of its own.
        elif isinstance(node.get("description"), str):
            node["description"] = plain_text(node["description"])
        for repair, mended in repairs_of(node):
            place, node = located.at(repair.keyword), mended
            self.repairs.append(
                DescriptionError("repaired-keyword", place, repair.message, repair.remedy)
            )
        return node

    def _fields(self, located: Located) -> Located:
        """Its `properties`, which some descriptions share by a reference."""
        fields = located.at("properties")
        return self._description.follow(fields) if fields.prose("$ref") else fields

    def _holds_exactly(self, holder: Located, keyword: str) -> bool:
        """Whether a base there is inherited from, or is one member of a tagged union."""
        if keyword != "allOf":
            return keyword in _SAME_OBJECT and "discriminator" in holder.value
        is_extended = "properties" in holder.value or holder.at("allOf", 1).value is not None
        return is_extended or self._subtypes.is_named(holder)

    def definition(self, reference: Any) -> Definition | None:
        """`None` unless the reference is one that `convert` wrote."""
        if not isinstance(reference, str) or reference not in self._targets:
            return None
        if reference not in self._definitions:
            (name, located, without), outside = self._targets[reference], self.repairs
            self.repairs = own = list[DescriptionError]()
            try:
                schema = self.convert(located, without)
            finally:
                self.repairs = outside
            uses, size = list(references_in(schema)), len(json.dumps(schema))
            self._definitions[reference] = Definition(name, schema, located, uses, size, own)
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

    def _linked(
        self, node: dict[str, Any], located: Located, without: Keys, is_exact: bool
    ) -> dict[str, Any]:
        source = self._in_force(located)
        try:
            target = self._target(located, source)
        except RemoteReference:
            return node | {"$ref": str(source.get("$ref") or source.get("$dynamicRef"))}
        if target is None:
            return node
        if not (is_exact or "anyOf" in node) and (family := self._subtypes.of(target)):
            return {k: v for k, v in node.items() if k != "$ref"} | self._union_of(family)
        return node | {"$ref": self._reference_without(target, without)}

    def _reference_to(self, target: Located, name: str = "", without: Keys = _NO_KEYS) -> str:
        if (key := (target.place, without)) not in self._references:
            name = name or definition_name(target.path, target.file)
            name = f"writable.{name}" if without else name
            while reference_to(name) in self._targets:
                name += "_"
            self._references[key] = reference_to(name)
            self._targets[reference_to(name)] = (name, target, without)
        return self._references[key]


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
    return described(rest | BASE64 | {"type": kinds[0] if len(kinds) == 1 else kinds}, text.strip())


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
    is_marked = is_raw or "binary" in (node.get("format"), node.get("contentEncoding"))
    is_marked = is_marked or node.get("format") == "file"
    return "file" in kinds or (is_marked and (not kinds or "string" in kinds))


def references_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from [schema["$ref"]] if isinstance(schema.get("$ref"), str) else []
        for _, child in subschemas(schema):
            yield from references_in(child)
