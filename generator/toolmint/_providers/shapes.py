"""Sort what a place in a schema allows into the few shapes that every provider knows."""

from dataclasses import dataclass, field
from typing import Any

from toolmint._schemas.alternatives import (
    COMBINATORS,
    CONDITIONALS,
    Alternative,
    declared_keys,
    is_closed,
    json_types,
    required_keys,
)
from toolmint._schemas.graph import children, reachable
from toolmint._schemas.keywords import JSON_TYPES
from toolmint._schemas.validators import Node

Choices = list[list[Node]]
"""A value must pass every schema of at least one of the lists."""

KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_BARE = {"type", "description", "title"}
_BRANCHES = CONDITIONALS - {"if"}


@dataclass
class Shapes:
    values: list[Any] = field(default_factory=list)
    scalars: list[tuple[str, Alternative]] = field(default_factory=list)
    arrays: list[Alternative] = field(default_factory=list)
    objects: list[Alternative] = field(default_factory=list)
    takes_null: bool = False
    takes_anything: bool = False
    is_free_form: bool = False
    """No closed schema can describe some of the values."""

    @property
    def takes_strings(self) -> bool:
        kinds = [*(kind for kind, _ in self.scalars), *(KINDS.get(type(v)) for v in self.values)]
        return self.takes_anything or "string" in kinds


def bare_scalar(choices: Choices) -> dict[str, Any] | None:
    """The schema, if it is only a scalar type and its description."""
    node = choices[0][0] if len(choices) == 1 and len(choices[0]) == 1 else None
    if not isinstance(node, dict) or not node.keys() <= _BARE:
        return None
    return node if node.get("type") in ("string", "integer", "number", "boolean") else None


def shapes_of(root: dict[str, Any], alternatives: list[Alternative]) -> Shapes:
    shapes = Shapes()
    for each in alternatives:
        if (values := _fixed_values(each)) is not None:
            shapes.values += [value for value in values if value is not None]
            shapes.takes_null |= any(value is None for value in values)
            shapes.is_free_form |= any(isinstance(value, dict | list) for value in values)
            continue
        kinds = _kinds(each)
        if len(kinds) >= len(JSON_TYPES) - 1:
            shapes.takes_anything = shapes.takes_null = shapes.is_free_form = True
            continue
        for kind in kinds:
            if kind == "null":
                shapes.takes_null = True
            elif kind == "array":
                shapes.arrays.append(each)
            elif kind != "object":
                shapes.scalars.append((kind, each))
            elif is_closed(each) or field_choices(root, [each]):
                shapes.objects.append(each)
            else:
                shapes.is_free_form = True
    shapes.values = list({repr(value): value for value in shapes.values}.values())
    return shapes


def field_choices(root: dict[str, Any], group: list[Alternative]) -> dict[str, Choices]:
    """Each key that the objects name, also under a condition, with the schemas that declare it."""
    found: dict[str, Choices] = {}
    for each in group:
        starts = [
            c for node in each if node.keys() & _BRANCHES for c in children(root, node, _BRANCHES)
        ]
        possible = [n for n in reachable(root, starts, COMBINATORS | _BRANCHES) if n not in each]
        nodes = (*each, *possible)
        needed = [
            key for n in nodes for keys in n.get("dependentRequired", {}).values() for key in keys
        ]
        for key in dict.fromkeys([*declared_keys(nodes), *required_keys(nodes), *needed]):
            certain = declarations(key, each)
            choices = [certain] if certain else [[rule] for rule in declarations(key, possible)]
            found.setdefault(key, []).extend(choices)
    return {key: choices or [[]] for key, choices in found.items()}


def item_choices(arrays: list[Alternative]) -> Choices:
    choices: Choices = []
    for each in arrays:
        leading = max(len(node.get("prefixItems", ())) for node in each)
        most = min(node.get("maxItems", leading + 1) for node in each)
        for index in range(leading + (most > leading)):
            slots = [(node.get("prefixItems", ()), node.get("items", True)) for node in each]
            choices.append([first[index] if index < len(first) else rest for first, rest in slots])
    return choices


def tags_of(alternative: Alternative) -> dict[str, str]:
    """The required keys that take one fixed string."""
    rules = {key: declarations(key, alternative) for key in required_keys(alternative)}
    fixed = {k: _fixed_values(tuple(r for r in v if isinstance(r, dict))) for k, v in rules.items()}
    return {k: v[0] for k, v in fixed.items() if v and len(v) == 1 and isinstance(v[0], str)}


def declarations(key: str, nodes: Alternative | list[dict[str, Any]]) -> list[Node]:
    return [node["properties"][key] for node in nodes if key in node.get("properties", ())]


def _kinds(alternative: Alternative) -> list[str]:
    if any("type" in node for node in alternative):
        return json_types(alternative)
    for kind, keyword in (("object", "properties"), ("array", "items"), ("array", "prefixItems")):
        if any(node.get(keyword) for node in alternative):
            return [kind]
    return json_types(alternative)


def _fixed_values(alternative: Alternative) -> list[Any] | None:
    lists = [
        [n["const"]] if "const" in n else n["enum"]
        for n in alternative
        if "const" in n or "enum" in n
    ]
    if not lists:
        return None
    kinds = json_types(alternative)
    kinds += ["integer"] if "number" in kinds else []
    return [
        value
        for value in lists[0]
        if _kind(value) in kinds and all(value in other for other in lists[1:])
    ]


def _kind(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return KINDS.get(type(value)) or ("array" if isinstance(value, list) else "object")
