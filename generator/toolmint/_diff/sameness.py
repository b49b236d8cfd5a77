"""Tell whether two schemas state the same rules, wherever their references put them."""

import json
from collections.abc import Iterable
from typing import Any

from toolmint._schema.keywords import Node, map_subschemas, subschemas
from toolmint._schema.validators import follow

from .cases import Side

_UNORDERED = ("type", "enum", "required")


class Sameness:
    def __init__(self, left: Side, right: Side) -> None:
        self._left, self._right = left, right
        self._known: set[tuple[int, int]] = set()

    def nodes(self, left: Node, right: Node) -> bool:
        return self._all_match([(left, right)])

    def keywords(self, left: dict[str, Any], right: dict[str, Any], names: Iterable[str]) -> bool:
        """Compare only some keywords of two nodes."""
        one, other = ({k: node[k] for k in names if k in node} for node in (left, right))
        pairs = self._pairs_below(one, other)
        return pairs is not None and self._all_match(pairs)

    def unions(self, left: list[Node], right: list[Node]) -> bool:
        """Whether the branches are the same, in any order."""
        if len(left) != len(right):
            return False
        rest = list(right)
        for branch in left:
            index = next((i for i, other in enumerate(rest) if self.nodes(branch, other)), None)
            if index is None:
                return False
            del rest[index]
        return True

    def _all_match(self, pending: list[tuple[Node, Node]]) -> bool:
        seen = set()
        while pending:
            left, right = pending.pop()
            left, right = self._left.resolved(left), self._right.resolved(right)
            key = (id(left), id(right))
            if left is right is True or left is right is False or key in seen or key in self._known:
                continue
            if isinstance(left, bool) or isinstance(right, bool):
                return False
            seen.add(key)
            pairs = self._pairs_below(self._left.rules_in(left), self._right.rules_in(right))
            if pairs is None:
                return False
            pending += pairs
        self._known |= seen
        return True

    def _pairs_below(
        self, left: dict[str, Any], right: dict[str, Any]
    ) -> list[tuple[Node, Node]] | None:
        """The subschemas that must match too, or `None` if the nodes themselves differ."""
        if _shell(left) != _shell(right):
            return None
        others = dict(subschemas(right))
        pairs = [(child, others[steps]) for steps, child in subschemas(left)]
        if "$ref" in left:
            roots = self._left.root, self._right.root
            pairs.append((follow(roots[0], left["$ref"]), follow(roots[1], right["$ref"])))
        return pairs


def _shell(rules: dict[str, Any]) -> str:
    """The rules without their subschemas, as text, in which 1 is not true."""
    shell = map_subschemas(rules, lambda steps, child: True)
    for name in shell.keys() & _UNORDERED:
        members = shell[name] if isinstance(shell[name], list) else [shell[name]]
        shell[name] = sorted(json.dumps(member, sort_keys=True) for member in members)
    return json.dumps(shell | ({"$ref": ""} if "$ref" in shell else {}), sort_keys=True)
