"""An operation's successful replies: what to ask for, and a result type that real servers fit.

The type keeps the shape of the declared schema and none of its rules. Every key may be missing or
null, since the operation has already had its effect by the time that its reply is read.
"""

import json
import re
from collections import deque
from typing import Any, NamedTuple

from toolmint import _media as media
from toolmint._schema.keywords import JSON_TYPES, TYPE_NAMES
from toolmint._text import listing

from .description import Description, Located
from .schemas import Schemas, described, stated_types

MAX_RESULT_FIELDS = 150

_SUCCESS = re.compile(r"2(\d\d|XX)", re.IGNORECASE)
_SHAPE = {"type", "$ref", "allOf", "anyOf", "oneOf", "enum", "const"}
_SHAPE |= {"properties", "additionalProperties", "items"}


class SuccessReply(NamedTuple):
    media_type: str | None
    """`None` if the reply has no content."""
    schema: Located


def successes(description: Description, operation: Located) -> list[SuccessReply]:
    """Each 2xx reply, in its best media type."""
    produces = operation.at("produces")
    produces = description.root.at("produces") if produces.value is None else produces
    replies = []
    for status, given in operation.at("responses").members().items():
        if not _SUCCESS.fullmatch(status):
            continue
        located = description.follow(given)
        content = {
            kind: each.at("schema") for kind, each in located.at("content").members().items()
        }
        if description.is_swagger and located.at("schema").value is not None:
            kinds = [each.of(str) for each in produces.elements()] or ["*/*"]
            content = dict.fromkeys(kinds, located.at("schema"))
        if status == "204" or not content:
            replies.append(SuccessReply(None, located))
            continue
        best = min(
            content, key=lambda kind: (media.essence(kind) != media.JSON, not media.is_json(kind))
        )
        replies.append(SuccessReply(best, content[best]))
    return replies


def accept_header(replies: list[SuccessReply]) -> str:
    """Empty unless it is JSON that is asked for: descriptions are often wrong about the rest."""
    kinds = [each.media_type for each in replies if each.media_type]
    asked = [media.concrete(kind, "") if media.is_json(kind) else "" for kind in kinds]
    is_file = any(each.schema.at("type").value == "file" for each in replies)
    return ", ".join(dict.fromkeys(asked)) if all(asked) and not is_file else ""


class Results:
    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._shaped: dict[str, dict[str, Any]] = {}

    def of(self, replies: list[SuccessReply]) -> dict[str, Any] | None:
        """The result's schema, if every reply with content is described as JSON or as text."""
        found = [(kind, self._schemas.convert(located)) for kind, located in replies if kind]
        if not found or not all(self._is_typed(*each) for each in found):
            return None
        roots = list({json.dumps(schema): schema for _, schema in found}.values())
        root = roots[0] if len(roots) == 1 else {"anyOf": roots}
        # Servers send null for an empty list, and nothing for an empty text.
        may_be_null = self._schemas.types(root) != {"object"} or len(found) < len(replies)
        if (key := json.dumps([root, may_be_null])) not in self._shaped:
            self._shaped[key] = _Shaper(self._schemas).shape(root, may_be_null)
        return self._shaped[key]

    def _is_typed(self, media_type: str, schema: Any) -> bool:
        is_text = media.essence(media_type).startswith("text/")
        if not (
            media.may_be_json(media_type) or (is_text and self._schemas.types(schema) == {"string"})
        ):
            return False
        is_shaped = any(part.keys() & _SHAPE - {"$ref"} for part in self._schemas.parts([schema]))
        return is_shaped and not self._schemas.is_binary(schema)


class _PendingShape(NamedTuple):
    source: Any
    shaped: dict[str, Any]
    may_be_null: bool
    in_union: bool
    """It is a member of a union, or a required key of one."""


class _Shaper:
    """Goes level by level, so that it is the deepest objects that are left as dicts."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._fields_left = MAX_RESULT_FIELDS
        self._definitions: dict[str, Any] = {}
        self._queue: deque[_PendingShape] = deque()

    def shape(self, source: Any, may_be_null: bool) -> dict[str, Any]:
        root: dict[str, Any] = self._later(source, may_be_null)
        while self._queue:
            item = self._queue.popleft()
            if isinstance(item.source, dict):
                item.shaped.update(self._shaped(item))
        return root | (
            {"$defs": dict(sorted(self._definitions.items()))} if self._definitions else {}
        )

    def _later(self, source: Any, may_be_null: bool = False, in_union: bool = False) -> Any:
        shaped: dict[str, Any] = {}
        self._queue.append(_PendingShape(source, shaped, may_be_null, in_union))
        return shaped

    def _next(self, source: Any, in_union: bool = False) -> Any:
        """For a schema of the same value, which is on the same level."""
        shaped = self._later(source, in_union=in_union)
        self._queue.rotate()
        return shaped

    def _each(self, sources: list[dict[str, Any]], in_union: bool) -> list[Any]:
        return [self._next(source, in_union) for source in sources[::-1]][::-1]

    def _shaped(self, item: _PendingShape) -> dict[str, Any]:
        source, values = item.source, _listed(item.source)
        kinds = stated_types(source) or [TYPE_NAMES[type(value)] for value in values]
        if None in values:
            kinds = [*kinds, "null"]
        kinds = list(dict.fromkeys(kinds))
        node: dict[str, Any] = {}
        if kinds and set(kinds) <= {*JSON_TYPES}:
            node["type"] = kinds[0] if len(kinds) == 1 else kinds
        is_tag = item.in_union and len(values) == 1 and TYPE_NAMES[type(values[0])] in kinds
        if is_tag:  # It is what tells the members of a union apart.
            node["enum"] = values
        node |= {} if values else self._parts(item) | self._contents(item)
        if node and (item.may_be_null or source.get("nullable") is True):
            node["nullable"] = True
        notes = {
            k: source[k]
            for k in ("title", "description", "format")
            if isinstance(source.get(k), str)
        }
        if values and not is_tag:
            known = {
                "description": f"Known values: {listing(values, 500)}.",
                "examples": values[:1],
            }
            notes |= described(known, notes.get("description", "").strip())
        return node | notes

    def _parts(self, item: _PendingShape) -> dict[str, Any]:
        source, node = item.source, dict[str, Any]()
        if branches := _schemas(source.get("oneOf") or source.get("anyOf")):
            is_union = all(each.keys() & _SHAPE for each in branches)
            node |= {"anyOf": self._each(branches, True)} if is_union else {}
        if parts := [each for each in _schemas(source.get("allOf")) if each.keys() & _SHAPE]:
            node["allOf"] = self._each(parts, item.in_union)
        if target := self._schemas.definition(source.get("$ref")):
            node["$ref"] = source["$ref"]
            if target.name not in self._definitions:
                self._definitions[target.name] = self._next(target.schema, item.in_union)
        return node

    def _contents(self, item: _PendingShape) -> dict[str, Any]:
        source, node = item.source, dict[str, Any]()
        fields, required = source.get("properties"), source.get("required")
        required = required if item.in_union and isinstance(required, list) else []
        if isinstance(fields, dict) and 0 < len(fields) <= self._fields_left:
            self._fields_left -= len(fields)
            node["properties"] = {k: self._later(v, True, k in required) for k, v in fields.items()}
        elif not fields and isinstance(source.get("additionalProperties"), dict):
            node["additionalProperties"] = self._later(source["additionalProperties"], True)
        if isinstance(source.get("items"), dict) and "prefixItems" not in source:
            node["items"] = self._next(source["items"])
        return node


def _schemas(value: Any) -> list[dict[str, Any]]:
    return (
        [each if isinstance(each, dict) else {} for each in value]
        if isinstance(value, list)
        else []
    )


def _listed(source: dict[str, Any]) -> list[Any]:
    """Its plain values, also where each has a branch to itself for the sake of its title."""
    if "const" in source:
        values = [source["const"]]
    elif isinstance(source.get("enum"), list):
        values = source["enum"]
    else:
        each = [_listed(branch) for branch in _schemas(source.get("oneOf") or source.get("anyOf"))]
        values = [value for listed in each for value in listed] if all(each) else []
    return [] if any(isinstance(value, dict | list) for value in values) else values
