"""Prove that an outer schema accepts all that an inner one does, or list where that fails.

No gaps is a proof. A gap is only a doubt, until the validator confirms one of its guesses.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any

from toolmint._schema.graph import included
from toolmint._schema.keywords import LIMITS_OF, Node
from toolmint._schema.queries import accepts_nothing, allows_type

from .cases import NUMERIC, Case, Side, identity
from .members import Members
from .proof import MAX_GUESSES, Gap, Proof, kind_words, limit_words, own_limit_words

_MAX_GAPS = 200
_MAX_STEPS = 200_000

_MAX_DEPTH = 3


class _TooComplex(Exception):
    pass


class Inclusion(Proof):
    """`unsent` are keys that inner values are taken not to hold where they are undeclared."""

    def __init__(self, inner: Side, outer: Side, unsent: Collection[str] = ()) -> None:
        super().__init__(inner, outer)
        self._members = Members(self, unsent)
        self._known: dict[tuple[tuple[int, ...], int], list[Gap]] = {}
        self._steps = 0

    def all_gaps(self, *, only_objects: bool) -> list[Gap]:
        guesses = partial(self.samples.of, [self.inner.root])
        try:
            cases = self.inner.cases([self.inner.root])
            objects = [case for case in cases if case.kind == "object"]
            if only_objects and len(objects) < len(cases):
                gaps = self.in_cases(objects, self.outer.root)
            else:
                gaps = self.gaps([self.inner.root], self.outer.root)
        except (_TooComplex, RecursionError):
            return [Gap("one schema", "another that is too complex to compare", guesses)]
        if self.outer.enforced.strict_integers and not self.inner.enforced.strict_integers:
            return [*gaps, Gap("of a draft where 1.0 is an integer", "of draft 4", guesses)]
        return gaps

    def witnesses(self, gap: Gap) -> Iterator[Any]:
        """Whole values that the inner validator accepts and the outer one refuses."""
        for value in islice(gap.guesses(), MAX_GUESSES):
            is_accepted = self.inner.validators.whole.is_valid(value)
            if is_accepted and not self.outer.validators.whole.is_valid(value):
                yield value

    def gaps(self, inner: Sequence[Node], outer: Node) -> list[Gap]:
        inner, outer = [*map(self.inner.resolved, inner)], self.outer.resolved(outer)
        key = (identity(inner), id(outer))
        if key not in self._known:
            # A recursive schema meets this question again, on a smaller value: assume the best.
            start, self._known[key] = len(self._known), []
            if not self._is_restated(inner, outer):
                self._known[key] = self.in_cases(self.inner.cases(inner), outer)
            if self._known[key]:
                for later in list(islice(reversed(self._known), len(self._known) - start)):
                    if not self._known[later]:  # It may rest on that assumption.
                        del self._known[later]
        return self._known[key]

    def in_cases(self, cases: list[Case], outer: Node) -> list[Gap]:
        merged: dict[object, Gap] = {}
        for gap in (gap for case in cases for gap in self._in_case(case, outer)):
            if gap.rules_out and not gap.path:
                wanted = kind_words(self.outer, self.outer.cases([outer]))
                gap = replace(gap, inner=kind_words(self.inner, cases), outer=wanted)
            first = merged.setdefault(key := (gap.path, gap.outer), gap)
            if first is not gap:
                merged[key] = replace(first, guesses=partial(_joined, [first.guesses, gap.guesses]))
        return list(merged.values())[:_MAX_GAPS]

    def _in_case(self, case: Case, outer: Node) -> list[Gap]:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _TooComplex
        if self._is_restated(case.nodes, outer):
            return []
        values = self.inner.values(case)
        if values is not None and not [*self.refused(outer, self._spellings(case, values))]:
            return []
        if isinstance(outer, bool) or accepts_nothing(outer) or not allows_type([outer], case.kind):
            return [self._misfit(case, outer)]
        if outer.keys() & {"enum", "const"}:
            return [self._misfit(case, outer)]
        gaps = [*self._limits(case, outer), *self._format(case, outer)]
        gaps += [*self._members.gaps(case, outer), *self._combinators(case, outer)]
        if values is not None:  # The validator has spoken; the rest only finds the words.
            misfit = self._misfit(case, outer)
            confirmed = [gap for gap in gaps if any(True for _ in gap.guesses())]
            return confirmed or [misfit]
        return gaps

    def _is_restated(self, inner: Sequence[Node], outer: Node) -> bool:
        return self.same.nodes(True, outer) or any(self.same.nodes(node, outer) for node in inner)

    def _spellings(self, case: Case, values: list[Any]) -> Iterable[Any]:
        """Draft 4 tells 1 from 1.0, which an enum does not."""
        if not self.outer.enforced.strict_integers:
            return values
        twins = (float(value) for value in values if type(value) is int and abs(value) < 2**53)
        return chain(values, self.samples.valid(case, twins))

    def _misfit(self, case: Case, outer: Node) -> Gap:
        listed = outer.get("enum", []) if isinstance(outer, dict) else []
        near = [each for each in listed if type(each) in (int, float)]

        def guesses() -> Iterator[Any]:
            return self.refused(outer, self.samples.in_case(case, near))

        return Gap("", "", guesses, rules_out=True)  # The words need all the cases.

    def _limits(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        for keyword in LIMITS_OF.get(case.kind, ()):
            if keyword in outer and not keeps_within(case, keyword, outer[keyword]):
                guesses = partial(self._beyond, case, keyword, outer[keyword])
                words = own_limit_words(case, keyword), limit_words(keyword, outer[keyword])
                yield Gap(*words, guesses)

    def _format(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        if case.kind != "string" or not self.outer.checks_format(outer):
            return
        own = [node["format"] for node in case.nodes if self.inner.checks_format(node)]
        if outer["format"] not in own:
            words = " and ".join(limit_words("format", each) for each in own) or "of any format"
            guesses = partial(self._beyond, case, "format", outer["format"])
            yield Gap(words, limit_words("format", outer["format"]), guesses)

    def _beyond(self, case: Case, keyword: str, rule: Any) -> Iterator[Any]:
        validator = self.outer.validators.standalone({keyword: rule})
        # A new pattern often differs from the old one only in the lengths that it takes.
        near = [rule] if type(rule) in (int, float) else [4, 16, 64, 256]
        return filterfalse(validator.is_valid, self.samples.in_case(case, near))

    def _combinators(self, case: Case, outer: dict[str, Any]) -> Iterator[Gap]:
        for part in included(self.outer.root, outer):
            yield from self._in_case(case, part)
        for keyword in ("anyOf", "oneOf"):
            unions = case.rules(keyword)
            if keyword in outer and not any(self.same.unions(u, outer[keyword]) for u in unions):
                yield from self._union(case, outer, keyword)
        if "not" in outer and not self._is_outside(case, outer["not"]):
            yield self.doubt(case, outer, "not", outer["not"])
        if "if" in outer and not self._meets_condition(case, outer):
            yield self.doubt(case, outer, "if", outer["if"])

    def _union(self, case: Case, outer: dict[str, Any], keyword: str) -> list[Gap]:
        branches, failures = outer[keyword], []
        for index, branch in enumerate(branches):
            if gaps := self._in_case(case, branch):
                failures.append(gaps)
                continue
            siblings = [*branches[:index], *branches[index + 1 :]] if keyword == "oneOf" else []
            siblings = [each for each in siblings if not self._is_outside(case, each)]
            return [self.doubt(case, outer, keyword, *siblings)] if siblings else []

        def has_other_tag(gap: Gap) -> bool:
            if not (gap.rules_out and len(gap.path) == 2 and gap.path[0] == "properties"):
                return False
            return self.inner.constant(case, str(gap.path[1])) is not None

        def distance(gaps: list[Gap]) -> tuple[bool, bool, int]:
            has_other_type = any(gap.rules_out and not gap.path for gap in gaps)
            return has_other_type, any(map(has_other_tag, gaps)), len(gaps)

        def guesses(gap: Gap) -> Iterator[Any]:
            return self.refused(outer, islice(gap.guesses(), MAX_GUESSES))

        closest = min(failures, key=distance)
        if tags := list(filter(has_other_tag, closest)):  # Its other demands are beside the point.
            closest = [replace(gap, outer="not in the union") for gap in tags]
        return [replace(gap, guesses=partial(guesses, gap)) for gap in closest]

    def _is_outside(self, case: Case, outer: Node) -> bool:
        excluded = case.rules("not")
        for branches in case.rules("oneOf"):
            own = [i for i, each in enumerate(branches) if any(each is n for n in case.nodes)]
            excluded += [each for index, each in enumerate(branches) if own and index != own[0]]
        is_excluded = any(self.same.nodes(node, outer) for node in excluded)
        return is_excluded or is_apart(self.inner, case, self.outer, [outer])

    def _meets_condition(self, case: Case, outer: dict[str, Any]) -> bool:
        twins = [node for node in case.nodes if self.same.keywords(node, outer, ["if"])]

        def holds(branch: str) -> bool:
            known = [*case.nodes, *(node[branch] for node in twins if branch in node)]
            known += [node["if"] for node in twins if branch == "then"]
            return not self.gaps(known, outer.get(branch, True))

        return (self._is_outside(case, outer["if"]) or holds("then")) and holds("else")


def _joined(sources: Iterable[Callable[[], Iterable[Any]]]) -> Iterator[Any]:
    for source in sources:
        yield from islice(source(), MAX_GUESSES // 3)


def keeps_within(case: Case, keyword: str, rule: Any) -> bool:
    """Prove that a case keeps within one keyword that holds no subschema."""
    if rule in case.rules(keyword):
        return True
    match keyword:
        case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum":
            sign = 1 if keyword.lower().endswith("maximum") else -1
            return case.bound(sign) <= (sign * rule, not keyword.startswith("exclusive"))
        case "multipleOf":
            steps = case.rules(keyword) + ([1] if case.kind == "integer" else [])
            return any(Fraction(str(step)) % Fraction(str(rule)) == 0 for step in steps)
        case "uniqueItems":
            return not rule or case.sizes("Items")[1] <= 1
        case "pattern":
            return False
        case "minProperties" if len(case.required) >= rule:
            return True
    least, most = case.sizes(keyword[3:])
    return bool(least >= rule if keyword.startswith("min") else most <= rule)


def is_apart(side: Side, case: Case, other: Side, nodes: Sequence[Node], depth: int = 0) -> bool:
    """Whether no value of the case is accepted by all of the other side's nodes."""
    if (values := side.values(case)) is not None:
        return not any(other.accepts(nodes, value) for value in values)
    return all(_cases_apart(side, case, other, each, depth) for each in other.cases(nodes))


def _cases_apart(side: Side, case: Case, other: Side, other_case: Case, depth: int) -> bool:
    are_numbers = case.kind in NUMERIC and other_case.kind in NUMERIC
    if case.kind != other_case.kind and not are_numbers:
        return True
    if (values := other.values(other_case)) is not None:
        return not any(side.accepts(case.nodes, value) for value in values)
    if are_numbers:
        return _is_below(case, other_case) or _is_below(other_case, case)
    if case.kind != "object" or depth == _MAX_DEPTH:
        return False
    return any(
        all(
            is_apart(side, member, other, other.member_rules(other_case.nodes, key), depth + 1)
            for member in side.cases(side.member_rules(case.nodes, key))
        )
        for key in dict.fromkeys([*case.required, *other_case.required])
    )


def _is_below(lower: Case, upper: Case) -> bool:
    (top, has_top), (bottom, has_bottom) = lower.bound(1), upper.bound(-1)
    return top < -bottom or (top == -bottom and not (has_top and has_bottom))
