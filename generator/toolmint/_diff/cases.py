"""Split the values that a schema accepts into cases of one JSON type each."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from toolmint._schema.alternatives import Alternative, Alternatives
from toolmint._schema.graph import reachable
from toolmint._schema.keywords import IN_PLACE, TYPE_NAMES, Node
from toolmint._schema.queries import (
    json_types,
    listed_values,
    matching_rules,
    required_keys,
    rules_in,
)
from toolmint._schema.validators import Validators, compile_schema, follow
from toolmint._tools.normalising.normalise import Enforced

NUMERIC = ("integer", "number")

_ALL_VALUES: dict[str, list[Any]] = {"null": [None], "boolean": [False, True]}
_MAX_LISTED_INTEGERS = 256
_OF_NO_FORMAT = "( {~\\"


@dataclass(frozen=True, eq=False)
class Case:
    """The values of one type that every one of `nodes` accepts."""

    nodes: Alternative
    kind: str

    def rules(self, keyword: str) -> list[Any]:
        return [node[keyword] for node in self.nodes if keyword in node]

    @property
    def required(self) -> list[str]:
        return required_keys(self.nodes)

    def sizes(self, what: str) -> tuple[int, float]:
        """The least and the most of "Length", "Items" or "Properties"."""
        most = self.rules(f"max{what}")
        if what == "Items":
            most += [len(n.get("prefixItems", ())) for n in self.nodes if n.get("items") is False]
        return int(max(self.rules(f"min{what}"), default=0)), min(most, default=math.inf)

    def bound(self, sign: int) -> tuple[float, bool]:
        """The upper limit, or for a sign of -1 the negated lower one, and whether it is allowed."""
        name = "Maximum" if sign > 0 else "Minimum"
        limits = [(sign * limit, True) for limit in self.rules(name.lower())]
        limits += [(sign * limit, False) for limit in self.rules(f"exclusive{name}")]
        if not limits:
            return math.inf, False
        limit, is_allowed = min(limits)
        if self.kind == "integer":
            return (math.floor(limit) if is_allowed else math.ceil(limit) - 1), True
        return limit, is_allowed


class Side:
    """One of the two schemas in a comparison."""

    def __init__(self, enforced: Enforced) -> None:
        self.root = enforced.schema
        self.enforced = enforced
        self.validators = Validators(
            self.root,
            enforce_formats=enforced.enforce_formats,
            strict_integers=enforced.strict_integers,
        )
        self._alternatives = Alternatives(self.root, is_exact=True)

    def accepts(self, nodes: Iterable[Node], value: Any) -> bool:
        return all(self.validators.accepts(node, value) for node in nodes)

    def rules_in(self, node: dict[str, Any]) -> dict[str, Any]:
        return rules_in(node) | ({"format": node["format"]} if self.checks_format(node) else {})

    def checks_format(self, node: dict[str, Any]) -> bool:
        return self.enforced.enforce_formats and "format" in node and _is_known(node["format"])

    def resolved(self, node: Node) -> Node:
        """Look through schemas that do nothing but refer to another."""
        while isinstance(node, dict) and (rules := self.rules_in(node)).keys() <= {"$ref"}:
            node = follow(self.root, rules["$ref"]) if rules else True
        return node

    def constant(self, case: Case, key: str) -> list[Any] | None:
        """The value under a key, in a list, if there can be only one."""
        found = [self.values(each) for each in self.cases(self.member_rules(case.nodes, key))]
        return found[0] if len(found) == 1 and len(found[0] or ()) == 1 else None

    def cases(self, nodes: Iterable[Node]) -> list[Case]:
        """Every value that all the nodes accept is in at least one case."""
        alternatives = self._alternatives.of(nodes)
        found = (Case(each, kind) for each in alternatives for kind in json_types(each))
        return [case for case in found if self.values(case) != []]

    def values(self, case: Case) -> list[Any] | None:
        """All the values of a case, if they can be listed."""
        lists = listed_values(case.nodes)
        lists += [_ALL_VALUES[case.kind]] if case.kind in _ALL_VALUES else []
        if case.kind == "integer":
            low, high = -case.bound(-1)[0], case.bound(1)[0]
            if math.inf not in (-low, high) and high - low < _MAX_LISTED_INTEGERS:
                lists.append(list(range(int(low), int(high) + 1)))
        if not lists:
            return None
        values = [value for value in min(lists, key=len) if _is_of(case.kind, value)]
        return [value for value in values if self.accepts(case.nodes, value)]

    def in_place(self, nodes: Iterable[Node]) -> list[dict[str, Any]]:
        return reachable(self.root, nodes, IN_PLACE)

    def member_rules(self, nodes: Iterable[dict[str, Any]], key: str) -> list[Node]:
        """The schemas that are sure to judge the value under a key."""
        return [rule for node in nodes for rule in self.rules_for(node, key, IN_PLACE)]

    def rules_for(self, node: dict[str, Any], key: str, through: Container[str]) -> list[Node]:
        """Only subschemas under `through` are taken to keep `unevaluatedProperties` off a key."""
        if "unevaluatedProperties" not in node:
            return _own_rules(node, key)
        _, *parts = reachable(self.root, [node], through)
        if any("unevaluatedProperties" in part or _own_rules(part, key) for part in parts):
            return _own_rules(node, key)
        return _own_rules(node, key) or [node["unevaluatedProperties"]]

    def item_rules(self, nodes: Iterable[dict[str, Any]], index: int) -> list[Node]:
        """The schemas that are sure to judge the item at a position."""
        rules = []
        for node in nodes:
            if index < len(node.get("prefixItems", ())):
                rules.append(node["prefixItems"][index])
            elif "items" in node:
                rules.append(node["items"])
            elif "unevaluatedItems" in node and not node.keys() & {"contains", *IN_PLACE}:
                rules.append(node["unevaluatedItems"])
        return rules


def identity(nodes: Iterable[Node]) -> tuple[int, ...]:
    return tuple(map(id, nodes))


@lru_cache(256)
def _is_known(name: str) -> bool:
    """The validator lets everything pass under a format that it does not know."""
    return not compile_schema({"format": name}, validate_formats=True).is_valid(_OF_NO_FORMAT)


def _own_rules(node: dict[str, Any], key: str) -> list[Node]:
    others = [node["additionalProperties"]] if "additionalProperties" in node else []
    return matching_rules(key, node) or others


def _is_of(kind: str, value: Any) -> bool:
    return kind in NUMERIC if type(value) in (int, float) else TYPE_NAMES[type(value)] == kind
