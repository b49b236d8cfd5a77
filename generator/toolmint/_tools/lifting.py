"""The application supplies only whole arguments, so such fields of a body become arguments."""

import json
from copy import deepcopy
from typing import Any

from .normalising.normalise import reference_to
from .supplied import Supplied

_MAY_NEED_KEYS = ("required", "anyOf", "oneOf", "if", "minProperties")


def with_fields_lifted(tool: dict[str, Any], supplied: Supplied) -> dict[str, Any]:
    """A patch may have left the entry in any shape. What is malformed is reported later."""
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
