"""The part of an inclusion proof that is about the keys of objects and the items of arrays."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, product
from typing import Any

from toolmint._json import Path
from toolmint._schema.graph import certain
from toolmint._schema.keywords import Node
from toolmint._schema.queries import accepts_nothing, declared_keys, leading_items, named_keys
from toolmint._text import brief

from .cases import Case
from .proof import Gap, Proof
from .samples import matching

_TRIES = 12
_CONTAINS = ("contains", "minContains", "maxContains")


class Members:
    def __init__(self, proof: Proof, unsent: Collection[str]) -> None:
        self._proof = proof
        self._inner, self._outer, self._samples = proof.inner, proof.outer, proof.samples
        self._unsent = unsent

    def gaps(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        if case.kind == "array":
            yield from self._items(case, outer)
        elif case.kind == "object":
            own = named_keys(self._inner.in_place(case.nodes))
            yield from self._required(case, outer, own)
            yield from self._named(case, outer, own)
            yield from self._unnamed(case, outer)
            yield from self._names(case, outer)
            yield from self._dependencies(case, outer)

    def _items(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        def holding(index: int, item: Any) -> Iterator[Any]:
            return self._samples.valid(case, self._samples.arrays(case, index, item))

        leading = leading_items([*case.nodes, outer])
        rest = outer.get("items", outer.get("unevaluatedItems", True))
        for index in range(int(min(leading + 1, case.sizes("Items")[1]))):
            rule = [*outer.get("prefixItems", ())[index:], rest][0]
            gaps = self._proof.gaps(self._inner.item_rules(case.nodes, index), rule)
            path = ("prefixItems", index) if index < leading else ("items",)
            yield from _lifted(gaps, path, partial(holding, index))
        if "contains" in outer and not self._proof.is_kept(case, outer, *_CONTAINS):
            yield self._proof.doubt(case, outer, "contains")

    def _required(self, case: Case, outer: dict[str, Any], own: list[str]) -> Iterator[Gap]:
        def without(key: str) -> Iterator[Any]:
            return (v for v in self._samples.in_case(case) if isinstance(v, dict) and key not in v)

        for key in outer.get("required", ()):
            if key not in case.required:
                had = "optional" if key in own else "not declared"
                yield Gap(had, "required", partial(without, key), ("properties", key))

    def _named(self, case: Case, outer: dict[str, Any], own: list[str]) -> Iterator[Gap]:
        theirs = declared_keys(certain(self._outer.root, [outer]))
        # An object with no declared keys is a map, whose keys are the caller's to choose.
        is_record = own or any(node is self._inner.root for node in case.nodes)
        for key in dict.fromkeys([*own, *theirs]):
            rules = self._inner.member_rules(case.nodes, key)
            is_unsent = is_record and key in self._unsent and key not in own
            if is_unsent and all(self._proof.same.nodes(rule, True) for rule in rules):
                continue
            for rule in self._outer.rules_for(outer, key, {"allOf"}):
                gaps = self._proof.gaps(rules, rule)
                yield from _lifted(gaps, ("properties", key), partial(self._holding, case, [key]))

    def _unnamed(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        """Keys that neither schema declares."""
        patterns = outer.get("patternProperties", {})
        for pattern, rule in patterns.items():
            choices = [self._rules_for_pattern(node, pattern) for node in case.nodes]
            holding = partial(self._holding, case, list(matching(pattern)))
            yield from _lifted(self._under(choices, rule), ("patternProperties", pattern), holding)
        rest = outer.get("additionalProperties", outer.get("unevaluatedProperties", True))
        gaps = self._under([self._rules_for_others(n, patterns) for n in case.nodes], rest)
        if not gaps:
            return
        keys = islice(self._samples.other_keys(case), _TRIES)
        others = [k for k in keys if any(r is rest for r in self._outer.member_rules([outer], k))]
        holding = partial(self._holding, case, others)
        if accepts_nothing(rest):
            for gap in _lifted(gaps, (), holding):
                yield Gap("open to other keys", "closed", gap.guesses)
        else:
            yield from _lifted(gaps, ("additionalProperties",), holding)

    def _rules_for_pattern(self, node: dict[str, Any], pattern: str) -> list[Node]:
        own = node.get("patternProperties", {})
        return [own[pattern]] if pattern in own else self._rules_for_others(node, ())

    def _rules_for_others(self, node: dict[str, Any], unmatched: Collection[str]) -> list[Node]:
        """One of these judges any undeclared key that matches none of the `unmatched` patterns."""
        rules = [r for p, r in node.get("patternProperties", {}).items() if p not in unmatched]
        rest = node.get("additionalProperties", True)
        if "unevaluatedProperties" in node and "additionalProperties" not in node:
            takers = {"patternProperties", "additionalProperties", "unevaluatedProperties"}
            if not any(part.keys() & takers for part in self._inner.in_place([node])[1:]):
                rest = node["unevaluatedProperties"]
        return [*rules, rest]

    def _under(self, choices: list[list[Node]], rule: Node) -> list[Gap]:
        return [gap for rules in product(*choices) for gap in self._proof.gaps(rules, rule)]

    def _names(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        if "propertyNames" not in outer:
            return
        rule = outer["propertyNames"]
        closed = [n for n in case.nodes if self._rules_for_others(n, ()) == [False]]
        declared = declared_keys(self._inner.in_place(case.nodes))
        refused = [key for key in declared if not self._outer.accepts([rule], key)]
        names = self._inner.cases(case.rules("propertyNames"))
        gaps = self._proof.in_cases([each for each in names if each.kind == "string"], rule)
        if not gaps or (closed and not refused):
            return

        def guesses() -> Iterator[Any]:
            for key in chain(refused, *(islice(gap.guesses(), _TRIES) for gap in gaps)):
                if isinstance(key, str):
                    for value in islice(self._values_under(case, key), 1):
                        yield from self._holding(case, [key], value)

        yield Gap(gaps[0].inner, gaps[0].outer, guesses, ("propertyNames",))

    def _dependencies(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        def lacking(key: str, needed: str) -> Iterator[Any]:
            for value in islice(self._values_under(case, key), 3):
                yield from (v for v in self._holding(case, [key], value) if needed not in v)

        def is_possible(key: str) -> bool:
            return bool(self._inner.cases(self._inner.member_rules(case.nodes, key)))

        for key, needs in outer.get("dependentRequired", {}).items():
            had = [k for each in case.rules("dependentRequired") for k in each.get(key, ())]
            for needed in needs:
                if needed not in (key, *had, *case.required) and is_possible(key):
                    guesses = partial(lacking, key, needed)
                    path = ("properties", needed)
                    yield Gap("optional", f"required with {brief(key)}", guesses, path)
        for key, rule in outer.get("dependentSchemas", {}).items():
            known = [each[key] for each in case.rules("dependentSchemas") if key in each]
            if is_possible(key) and self._proof.gaps([*case.nodes, *known], rule):
                yield self._proof.doubt(case, outer, "dependentSchemas")

    def _values_under(self, case: Case, key: str) -> Iterator[Any]:
        return self._samples.of(self._inner.member_rules(case.nodes, key))

    def _holding(self, case: Case, keys: Iterable[str], value: Any) -> Iterator[Any]:
        for key in keys:
            found = self._samples.valid(case, self._samples.objects(case, {key: value}))
            yield from islice(found, 3)


def _lifted(
    gaps: Iterable[Gap], path: Path, holding: Callable[[Any], Iterable[Any]]
) -> Iterator[Gap]:
    """Turn the gaps of a member into those of the value that holds it."""

    def guesses(gap: Gap) -> Iterator[Any]:
        for member in islice(gap.guesses(), _TRIES):
            yield from holding(member)

    return (replace(gap, path=(*path, *gap.path), guesses=partial(guesses, gap)) for gap in gaps)
