"""Flatten `$ref`, `allOf`, `anyOf` and `oneOf` into a choice between lists of plain schemas."""

from collections.abc import Iterable
from typing import Any

from .keywords import JSON_TYPES, is_rule
from .validators import Node, follow

Alternative = tuple[dict[str, Any], ...]
"""Schemas that all hold at once, outermost first. Their own combinators are already applied."""

COMBINATORS = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
CONDITIONALS = frozenset({"if", "then", "else", "dependentSchemas"})

_MAX_PRODUCT = 64
_MAX_BRANCHES = 1024


class Alternatives:
    """Every valid value fits at least one alternative. Unions too large to multiply are ignored."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._known: dict[int, list[Alternative]] = {}

    def of(self, nodes: Iterable[Node]) -> list[Alternative]:
        result: list[Alternative] = [()]
        for node in nodes:
            result = _product(result, self._expand(node))
        return result

    def of_any(self, choices: Iterable[Iterable[Node]]) -> list[Alternative]:
        return _distinct(each for nodes in choices for each in self.of(nodes))

    def _expand(self, node: Node) -> list[Alternative]:
        if isinstance(node, bool):
            return [()] if node else []
        if accepts_nothing(node):
            return []
        if id(node) not in self._known:
            target = [follow(self._root, node["$ref"])] if "$ref" in node else []
            result = _product([(node,)], self.of([*target, *node.get("allOf", ())]))
            for keyword in ("oneOf", "anyOf"):
                if keyword in node:
                    options = [each for branch in node[keyword] for each in self._expand(branch)]
                    result = _product(result, _distinct(options))
            self._known[id(node)] = result
        return self._known[id(node)]


def accepts_nothing(node: Node) -> bool:
    """`{"not": {}}` is how zod writes a value that is left out."""
    return node is False or (isinstance(node, dict) and node.get("not") in ({}, True))


def json_types(alternative: Alternative) -> list[str]:
    """The types that an alternative allows, in the order it lists them."""
    allowed = list(JSON_TYPES)
    for node in alternative:
        if "type" in node:
            listed = node["type"] if isinstance(node["type"], list) else [node["type"]]
            listed = [*listed, "integer"] if "number" in listed else listed
            allowed = [kind for kind in dict.fromkeys(listed) if kind in allowed]
    return [kind for kind in allowed if kind != "integer" or "number" not in allowed]


def required_keys(alternative: Alternative) -> list[str]:
    return list(dict.fromkeys(key for node in alternative for key in node.get("required", ())))


def declared_keys(nodes: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ())))


def is_closed(alternative: Alternative) -> bool:
    return any(
        node.get("additionalProperties") is False and not node.get("patternProperties")
        for node in alternative
    )


def _product(left: list[Alternative], right: list[Alternative]) -> list[Alternative]:
    if len(left) * len(right) > (_MAX_PRODUCT if min(len(left), len(right)) > 1 else _MAX_BRANCHES):
        return left
    return _distinct(
        tuple({id(node): node for node in (*first, *second)}.values())
        for first in left
        for second in right
    )


def _distinct(alternatives: Iterable[Alternative]) -> list[Alternative]:
    found: dict[frozenset[int], Alternative] = {}
    for alternative in alternatives:
        rules = (node for node in alternative if any(map(is_rule, node.keys() - COMBINATORS)))
        found.setdefault(frozenset(map(id, rules)), alternative)
    return list(found.values())
