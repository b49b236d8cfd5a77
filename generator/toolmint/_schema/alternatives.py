"""Flatten `$ref`, `allOf`, `anyOf` and `oneOf` into a choice between lists of plain schemas."""

from collections.abc import Iterable
from typing import Any

from .graph import included
from .keywords import COMBINATORS, Node, is_rule
from .queries import accepts_nothing, json_types

Alternative = tuple[dict[str, Any], ...]
"""Schemas that all hold at once, outermost first. Their own combinators are already applied."""


_MAX_PRODUCT = 64
_MAX_BRANCHES = 1024


class Alternatives:
    """Every valid value fits at least one alternative. Unions too large to multiply are ignored.

    Branches that look alike are merged, which suits types and views. A proof needs `is_exact`.
    """

    def __init__(self, root: dict[str, Any], *, is_exact: bool = False) -> None:
        self._root, self._is_exact = root, is_exact
        self._known: dict[int, list[Alternative]] = {}

    def of(self, nodes: Iterable[Node]) -> list[Alternative]:
        result: list[Alternative] = [()]
        for node in nodes:
            result = self._product(result, self._expand(node))
        return result

    def of_any(self, choices: Iterable[Iterable[Node]]) -> list[Alternative]:
        return self._distinct(each for nodes in choices for each in self.of(nodes))

    def of_arguments(self) -> list[Alternative]:
        """Those of the root that take an object."""
        return [each for each in self.of([self._root]) if "object" in json_types(each)]

    def _expand(self, node: Node) -> list[Alternative]:
        if isinstance(node, bool) or accepts_nothing(node):
            return [()] if node is True else []
        if id(node) not in self._known:
            result = self._product([(node,)], self.of(included(self._root, node)))
            for union in (node[keyword] for keyword in ("oneOf", "anyOf") if keyword in node):
                options = (each for branch in union for each in self._expand(branch))
                result = self._product(result, self._distinct(options))
            self._known[id(node)] = result
        return self._known[id(node)]

    def _product(self, left: list[Alternative], right: list[Alternative]) -> list[Alternative]:
        multiplies = min(len(left), len(right)) > 1 and not self._is_exact
        if len(left) * len(right) > (_MAX_PRODUCT if multiplies else _MAX_BRANCHES):
            return left
        pairs = ((*first, *second) for first in left for second in right)
        return self._distinct(tuple({id(node): node for node in each}.values()) for each in pairs)

    def _distinct(self, alternatives: Iterable[Alternative]) -> list[Alternative]:
        if self._is_exact:
            return list(alternatives)
        found: dict[frozenset[int], Alternative] = {}
        for alternative in alternatives:
            rules = (node for node in alternative if any(map(is_rule, node.keys() - COMBINATORS)))
            found.setdefault(frozenset(map(id, rules)), alternative)
        return list(found.values())
