"""An operation's successful replies: what to ask for, and the schema of its result."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from toolmint import _media as media
from toolmint._json import unescaped
from toolmint._problems import Report
from toolmint._schema.keywords import holds_key
from toolmint._text import brief
from toolmint._tools.entries import Entry, NamedSchema

from .description import Description, DescriptionError, Located
from .reply_schemas import ReplySchemas
from .schemas import references_in

SHAPE = {"type", "$ref", "allOf", "anyOf", "oneOf", "enum", "const"}
SHAPE |= {"properties", "additionalProperties", "items"}
"""The keywords that say something of a type."""

# A model is told of `Location` and `Link` whether or not they are declared.
_ALWAYS_BESIDE = re.compile(
    r"^(link|location|date|server|vary|expires|pragma|retry-after)$|rate-?limit|^access-control-"
    r"|cache|(request|correlation|trace)-?id|^(x-content-type|x-frame|x-xss|strict-transport)",
    re.IGNORECASE,
)
_BESIDE_CONTENT = re.compile(r"content-(type|length|encoding)$", re.IGNORECASE)
_FILE = {"type": "file"}
_DEFINITIONS = "#/$defs/"
_SUCCESS = re.compile(r"2(\d\d|XX)", re.IGNORECASE)


class SuccessReply(NamedTuple):
    media_type: str | None
    """`None` if the reply has no content."""
    schema: Located
    headers: list[str]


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
            kind: description.follow(each).at("schema")
            for kind, each in located.at("content").members().items()
        }
        headers = (
            [*located.at("headers").value] if isinstance(located.at("headers").value, dict) else []
        )
        if description.is_swagger and located.at("schema").value is not None:
            kinds = [each.of(str) for each in produces.elements()] or ["*/*"]
            content = dict.fromkeys(kinds, located.at("schema"))
        if status == "204" or not content:
            replies.append(SuccessReply(None, located, headers))
            continue
        best = min(
            content, key=lambda kind: (media.essence(kind) != media.JSON, not media.is_json(kind))
        )
        replies.append(SuccessReply(best, content[best], headers))
    return replies


def accept_header(replies: list[SuccessReply]) -> str:
    """Empty unless it is JSON that is asked for: descriptions are often wrong about the rest."""
    kinds = [each.media_type for each in replies if each.media_type]
    asked = [media.concrete(kind, "") if media.is_json(kind) else "" for kind in kinds]
    is_file = any(each.schema.at("type").value == "file" for each in replies)
    return ", ".join(dict.fromkeys(asked)) if all(asked) and not is_file else ""


def answering_headers(replies: list[SuccessReply]) -> list[str]:
    """The declared ones that say something of the answer, and not of the exchange."""
    names = (
        name
        for reply in replies
        for name in reply.headers
        if not (_ALWAYS_BESIDE.search(name) or (reply.media_type and _BESIDE_CONTENT.match(name)))
    )
    return list(dict.fromkeys(names))


class Results:
    def __init__(self, description: Description) -> None:
        self._schemas = ReplySchemas(description)
        self.named: dict[str, NamedSchema] = {}

    def of(
        self, replies: list[SuccessReply]
    ) -> tuple[dict[str, Any] | None, list[DescriptionError]]:
        """The result's schema, if each reply with content has a type; and its broken references."""
        before = len(self._schemas.faults)
        found = [self._typed(kind, located) for kind, located, _ in replies if kind]
        distinct = list({json.dumps(schema): schema for schema in found}.values())
        root = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
        if not found or None in found:
            return None, self._schemas.faults[before:]
        self._keep(root)
        may_be_empty = {"nullable": True} if len(found) < len(replies) else {}
        return root | may_be_empty, self._schemas.faults[before:]

    def finish(self) -> None:
        """Add the schemas that no reply refers to, since a patch may."""
        self._keep({"anyOf": [{"$ref": each} for each in self._schemas.components]})

    def _keep(self, schema: Any) -> None:
        for each in self._schemas.needed_by(schema):
            if each.name not in self.named:
                origin = each.located.file and (each.located.file, each.located.path)
                self.named[each.name] = NamedSchema(each.schema, origin)

    def _typed(self, media_type: str, located: Located) -> Any:
        schema = self._schemas.convert(located)
        kinds = self._schemas.types(schema)
        is_readable = media.may_be_json(media_type) or media.is_text(media_type)
        if self._schemas.is_binary(schema) or (not is_readable and kinds <= {"string"}):
            return dict(_FILE)
        is_text = media.essence(media_type).startswith("text/") and kinds == {"string"}
        is_shaped = any(part.keys() & SHAPE - {"$ref"} for part in self._schemas.parts([schema]))
        if not (is_shaped and (is_text or media.may_be_json(media_type))):
            return None
        match located.path:  # Several operations may refer to a reply that has a name.
            case ("components", "responses", str(name), *_) | ("responses", str(name), *_):
                if holds_key(schema, "properties"):
                    return self._schemas.named(located, name.removesuffix("Response") + "Response")
        return schema


def name_in(reference: str) -> str:
    """That of the named schema which it leads to, or nothing."""
    name = unquote(reference[len(_DEFINITIONS) :]) if reference.startswith(_DEFINITIONS) else ""
    return unescaped(name)


def patch_with_definitions(
    entry: Entry, patch: Callable[[Entry], Entry | None], report: Report
) -> Entry | None:
    """Lend an operation's output schema its `$defs` for a patch, and keep what that changed."""
    assert entry.operation is not None
    named, result = entry.operation.named, entry.body.get("outputSchema")
    lent = {name: named[name].schema for name in _reached(result, named)}
    body = entry.body | ({"outputSchema": result | {"$defs": lent}} if result and lent else {})
    patched = patch(replace(entry, body=body))
    if not (patched and patched.operation and isinstance(patched.body.get("outputSchema"), dict)):
        return patched
    result = dict(patched.body["outputSchema"])
    given = result.pop("$defs", None)
    given = given if isinstance(given, dict) else {}
    corrected = {name: each for name, each in given.items() if each != lent.get(name)}
    if given:  # Otherwise the whole output schema was replaced.
        corrected |= {name: {} for name in lent.keys() - given if name in _reached(result, named)}
    for reference in (each for it in (result, *corrected.values()) for each in references_in(it)):
        if name_in(reference) not in given and name_in(reference) not in named:
            message = f"$ref {brief(reference, 200)} leads nowhere, so its place is not typed"
            report.add("untyped-result", message, "Refer to a named schema as #/$defs/NAME.")
    operation = replace(patched.operation, corrected=corrected)
    return replace(patched, body=patched.body | {"outputSchema": result}, operation=operation)


def _reached(schema: Any, named: Mapping[str, NamedSchema]) -> list[str]:
    found: set[str] = set()
    pending = list(references_in(schema))
    while pending:
        if (name := name_in(pending.pop())) in named and name not in found:
            found.add(name)
            pending += references_in(named[name].schema)
    return sorted(found)
