"""Definitions that stand beside the tools in their file, and not in the schema that uses them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from jsonpointer import JsonPointerException, resolve_pointer
from toolmint._json import copy_json, pointer
from toolmint._schema.keywords import subschemas


def borrowed_by(schemas: Sequence[Any], around: Sequence[Any]) -> dict[str, Any]:
    """What the references that lead nowhere in their schema lead to, in the objects around it."""
    found: dict[str, Any] = {}
    pending = [node["$ref"] for schema in schemas for node in _dangling(schema)]
    for reference in pending:
        targets = (_target(holder, reference) for holder in around)
        target = next((each for each in targets if isinstance(each, dict | bool)), None)
        if reference not in found and target is not None:
            found[reference] = target
            pending += [node["$ref"] for node in _referring(target)]
    return found


def with_borrowed(schema: Any, borrowed: Mapping[str, Any]) -> Any:
    """A copy that has them in its own `$defs`."""
    if (
        not borrowed
        or not isinstance(schema, dict)
        or not isinstance(schema.get("$defs", {}), dict)
    ):
        return schema
    whole, names = copy_json(schema), dict[str, str]()
    pending = list(_dangling(whole))
    for node in pending:
        if (reference := node["$ref"]) not in borrowed:
            continue
        if reference not in names:
            definitions, name = whole.setdefault("$defs", {}), unquote(reference).rpartition("/")[2]
            while name in definitions:
                name += "_"
            names[reference], definitions[name] = name, copy_json(borrowed[reference])
            pending += _referring(definitions[name])
        node["$ref"] = "#/$defs" + quote(pointer([names[reference]]))
    return whole


def _dangling(schema: Any) -> Iterator[dict[str, Any]]:
    return (node for node in _referring(schema) if _target(schema, node["$ref"]) is None)


def _referring(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str) and schema["$ref"].startswith("#/"):
            yield schema
        for _, child in subschemas(schema):
            if not (isinstance(child, dict) and "$id" in child):  # That is its own root.
                yield from _referring(child)


def _target(root: Any, reference: str) -> Any:
    try:
        return resolve_pointer(root, unquote(reference[1:]))
    except (JsonPointerException, TypeError):
        return None
