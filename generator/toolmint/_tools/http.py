"""An operation's `http`: how its arguments, supplied ones too, become a request."""

import json
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any

from toolmint._paths import Choice
from toolmint._problems import Report
from toolmint._schema.explain import explain
from toolmint._schema.graph import possible
from toolmint._schema.queries import declarations, named_keys
from toolmint._schema.validators import Validators
from toolmint._text import brief, listing

from .http_terms import PLACES, STYLES
from .normalising.normalise import reference_to
from .supplied import Supplied

_MAY_NEED_KEYS = ("required", "anyOf", "oneOf", "if", "minProperties")


def check_wire(http: Any, arguments: dict[str, Any], report: Report) -> bool:
    """Whether it is well formed, and has a place for each argument."""
    if not _format().whole.is_valid(http):
        for path, message in explain(_format(), http):
            report.add("bad-patch", message, "Correct the patch.", ("http", *path))
        return False
    placed = list(http.get("parameters", ()))
    if "body" in http:
        placed.append("body")
    if loose := [key for key in named_keys(possible(arguments, [arguments])) if key not in placed]:
        message = f"the request has no place for {listing(loose)}"
        remedy = 'Also add it under /http/parameters, with a value such as {"in": "query"}.'
        report.add("bad-patch", message, remedy, ("http",))
    return not loose


def with_chosen_places(http: dict[str, Any], choice: Choice) -> dict[str, Any]:
    """Without what it says of arguments that are left out."""
    places = http.get("parameters", {})
    kept = {key: each for key, each in places.items() if not choice.leaves_out(key)}
    flat = {each.get("name", key): key for key, each in places.items() if each["in"] == "body"}

    def is_sent(field: str) -> bool:
        if field in flat:
            return flat[field] in kept
        return not (choice.leaves_out("body") or choice.inside("body").leaves_out(field))

    changed = {"parameters": kept}
    if body := http.get("body"):
        fields = {name: each for name, each in body.get("fields", {}).items() if is_sent(name)}
        changed["body"] = {k: v for k, v in (body | {"fields": fields}).items() if v}
    return {key: value for key, value in (http | changed).items() if value}


def warn_of_unbound(
    names: Sequence[str], arguments: dict[str, Any], http: dict[str, Any], report: Report
) -> None:
    """A bound name may also be a field of the body, under `body` or renamed after a clash."""
    places, top = http.get("parameters", {}), possible(arguments, [arguments])
    renamed = [each.get("name") for each in places.values() if each["in"] == "body"]
    body = [] if "body" in places else declarations("body", top)
    inside = [key for key in named_keys(possible(arguments, body)) if key not in named_keys(top)]
    for name in (each for each in names if each in (*renamed, *inside)):
        message = (
            f"{brief(name)} is bound, but here it is a key of the body, which a model fills in"
        )
        remedy = "Check it in a hook, exclude the tool, or bind it only for others with TOOL:NAME."
        report.add("not-enforced", message, remedy)


@cache
def _format() -> Validators:
    def record(required: list[str], **properties: Any) -> dict[str, Any]:
        closed = {"additionalProperties": False}
        return {"type": "object", "properties": properties, "required": required, **closed}

    def table(values: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": values}

    text, flag = {"type": "string"}, {"type": "boolean"}
    texts = {"type": "array", "items": text}
    styles = sorted({"tabDelimited", *(style for each in STYLES.values() for style in each)})
    styling = {"style": {"enum": styles}, "explode": flag, "allowReserved": flag}
    parameter = record(
        ["in"],
        **{"in": {"enum": [*PLACES, "body"]}},
        name=text,
        content=text,
        keeps_slashes=flag,
        **styling,
    )
    ways = {"as": {"enum": ["json", "form", "multipart", "text", "binary"]}}
    fields = table(record([], type=text, binary=flag, **styling))
    return Validators(
        record(
            ["method", "path"],
            method={"type": "string", "pattern": "^[A-Z][A-Z_-]*$"},
            path={"type": "string", "pattern": "^/"},
            parameters=table(parameter),
            body=record(
                ["type", "as"], type=text, types=texts, without_files=text, fields=fields, **ways
            ),
            idempotency_header={"type": "string", "pattern": "^[A-Za-z0-9_-]+$"},
            idempotency_format={"const": "uuid"},
            accept=text,
            reply_headers=texts,
        )
    )


def with_fields_lifted(tool: dict[str, Any], supplied: Supplied) -> dict[str, Any]:
    """The application supplies only whole arguments, so such fields of a body become arguments.

    A patch may have left the entry in any shape. What is malformed is reported later.
    """
    match tool:
        case {"http": {"body": {"as": "form" | "multipart"}}}:
            names = supplied.names
        case {"http": {"body": {"as": "json"}}} if supplied.credentials:
            names = supplied.credentials
        case _:
            return tool
    schema, http = deepcopy(tool.get("inputSchema", {})), deepcopy(tool["http"])
    match schema, http.get("parameters", {}):
        case {"properties": {"body": dict(body)} as arguments}, dict(places):
            parts = _own_parts(body, schema)
        case _:
            return tool
    for name in (each for each in names if each not in arguments):
        holders = (part["properties"] for part in parts if _has(part, "properties", name))
        if not (rules := [fields.pop(name) for fields in holders if isinstance(fields, dict)]):
            continue
        arguments[name] = rules[0] if len(rules) == 1 else {"allOf": rules}
        http["parameters"], places[name] = places, {"in": "body"}
        was_required = any(_has(part, "required", name) for part in parts)
        for part in parts:
            _forget(part, name)
        if was_required and not any(part.get(key) for part in parts for key in _MAY_NEED_KEYS):
            _forget(schema, "body")
    return tool | {"inputSchema": schema, "http": http}


def _own_parts(body: dict[str, Any], schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The body's schema and all that it includes, but no definition that has another use."""
    text, defined = json.dumps(schema), schema.get("$defs")
    listed = defined.items() if isinstance(defined, dict) else ()
    definitions = {reference_to(name): each for name, each in listed}
    parts = [body]
    for part in parts:
        included = [*part["allOf"]] if isinstance(part.get("allOf"), list) else []
        if isinstance(target := part.get("$ref"), str) and text.count(json.dumps(target)) == 1:
            included.append(definitions.get(target))
        parts += [each for each in included if isinstance(each, dict)]
    return parts


def _has(node: dict[str, Any], keyword: str, name: str) -> bool:
    return isinstance(node.get(keyword), dict | list) and name in node[keyword]


def _forget(node: dict[str, Any], name: str) -> None:
    """An example that kept the key would lead a model to send it."""
    if _has(node, "required", name):
        node["required"] = [key for key in node["required"] if key != name]
    examples = node["examples"] if isinstance(node.get("examples"), list) else []
    for value in (*examples, node.get("default")):
        if isinstance(value, dict):
            value.pop(name, None)
