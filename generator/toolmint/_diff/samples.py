"""Make values that a schema accepts, simplest first."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, count, islice
from re import _parser  # type: ignore[attr-defined]  # Python has no public parser for patterns.
from typing import Any

from toolmint._json import NotJson, copy_json
from toolmint._schema.keywords import Node
from toolmint._schema.queries import declared_keys, leading_items

from .cases import NUMERIC, Case, Side, identity

_FEW = 3
_MAX_DEPTH = 16
_MAX_SIZE = {"Length": 200_000, "Items": 10_001, "Properties": 1_001}
_TEXTS = ("a", "b", "A", "0", "", " ", "a b", "-", "é")
FORMATTED = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "email": "a@example.com",
    "duration": "P1D",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "00:00:00Z",
    "uri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}

_ALPHABET = "aA0_-. z9/:@é"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_MAX_LENGTH = 200_000
_JAVASCRIPT_ONLY = {r"\(\?<\w+>": "(", r"\\p\{Lu\}": "A", r"\\p\{N\w*\}": "0", r"\\p\{\w+\}": "a"}


class Samples:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._few: dict[tuple[tuple[int, ...], int], list[Any]] = {}

    def of(self, nodes: Sequence[Node], depth: int = 0) -> Iterator[Any]:
        for case in self._side.cases(nodes):
            yield from self.in_case(case, depth=depth)

    def in_case(self, case: Case, near: Sequence[float] = (), depth: int = 0) -> Iterator[Any]:
        """`near` holds numbers, or sizes, that are worth trying on either side of."""
        if (values := self._side.values(case)) is not None:
            return iter(values)
        written = chain(case.rules("default"), *case.rules("examples"))
        return self.valid(case, chain(self._guesses(case, near, depth), written))

    def valid(self, case: Case, guesses: Iterable[Any]) -> Iterator[Any]:
        for guess in guesses:
            with suppress(NotJson):
                if self._side.accepts(case.nodes, copy_json(guess)):
                    yield guess

    def objects(self, case: Case, given: Mapping[str, Any], depth: int = 0) -> Iterator[Any]:
        """Guess at objects that hold the given members."""
        base = self._filled(case, given, case.required, depth)
        least, _ = case.sizes("Properties")
        yield (base := self._grown(case, base, least, depth))
        keys = [key for key in declared_keys(self._side.in_place(case.nodes)) if key not in given]
        for key in keys:
            for value in self._member(case, key, depth):
                yield self._filled(case, {**base, key: value}, (), depth)
        yield self._filled(case, base, keys, depth)

    def arrays(self, case: Case, index: int, item: Any) -> Iterator[Any]:
        """Guess at arrays that hold an item at a position."""
        for length in dict.fromkeys(max(index + n, case.sizes("Items")[0]) for n in (1, 2)):
            for array in self._of_length(case, length, 0):
                yield [*array[:index], item, *array[index + 1 :]]

    def other_keys(self, case: Case, near: Sequence[float] = ()) -> Iterator[str]:
        """Guess at keys that a case allows without declaring them."""
        declared = declared_keys(case.nodes)
        patterns = chain.from_iterable(case.rules("patternProperties"))
        names = self._side.cases(case.rules("propertyNames"))
        keys = chain(
            ["extra"],
            *map(matching, patterns),
            *(self.in_case(each, near) for each in names if each.kind == "string"),
        )
        return (key for key in keys if isinstance(key, str) and key not in declared)

    def _guesses(self, case: Case, near: Sequence[float], depth: int) -> Iterator[Any]:
        if case.kind in NUMERIC:
            yield from _numbers(case, near)
        elif case.kind == "string":
            yield from _strings(case, _sizes(case, "Length", near))
        elif case.kind == "array":
            for length in _sizes(case, "Items", near):
                yield from self._of_length(case, length, depth)
        else:
            yield from self.objects(case, {}, depth)
            base = self._filled(case, {}, case.required, depth)
            for size in _sizes(case, "Properties", near):
                yield self._grown(case, base, size, depth)

    def _some(self, nodes: Sequence[Node], depth: int) -> list[Any]:
        key = (identity(nodes), depth)
        if key not in self._few:
            self._few[key] = (
                [*islice(self.of(nodes, depth + 1), _FEW)] if depth < _MAX_DEPTH else []
            )
        return self._few[key]

    def _member(self, case: Case, key: str, depth: int) -> list[Any]:
        return self._some(self._side.member_rules(case.nodes, key), depth)

    def _filled(
        self, case: Case, given: Mapping[str, Any], keys: Iterable[str], depth: int
    ) -> dict[str, Any]:
        """Add the keys, and those that they depend on."""
        result: dict[str, Any] = {}
        pending, seen = [*keys, *given], set()
        while pending:
            if (key := pending.pop(0)) not in seen:
                seen.add(key)
                values = [given[key]] if key in given else self._member(case, key, depth)
                result |= {key: values[0]} if values else {}
                pending += [
                    k for each in case.rules("dependentRequired") for k in each.get(key, ())
                ]
        return result

    def _grown(self, case: Case, base: dict[str, Any], size: int, depth: int) -> dict[str, Any]:
        if len(base) >= size or size > _MAX_SIZE["Properties"]:
            return base
        keys = chain(declared_keys(case.nodes), (f"key{n}" for n in range(size)))
        usable = (key for key in keys if key not in base and self._member(case, key, depth))
        return self._filled(case, base, islice(usable, size - len(base)), depth)

    def _of_length(self, case: Case, length: int, depth: int) -> Iterator[list[Any]]:
        if length > _MAX_SIZE["Items"]:
            return
        leading = min(leading_items(case.nodes), length)
        rules = [self._side.item_rules(case.nodes, index) for index in range(leading + 1)]
        for wanted in ([], *([each] for each in case.rules("contains"))):
            options = [self._some([*each, *wanted], depth) for each in rules[:length]]
            if not all(options):
                continue
            yield [options[min(index, leading)][0] for index in range(length)]
            if length > max(leading, 1):
                near = range(length) if length > _FEW else ()
                cases = self._side.cases(rules[leading])
                found = chain.from_iterable(self.in_case(c, near, depth + 1) for c in cases)
                varied = _distinct(found if length > _FEW else options[leading], length - leading)
                yield [each[0] for each in options[:leading]] + varied


def _distinct(values: Iterable[Any], most: int) -> list[Any]:
    found: dict[str, Any] = {}
    for value in values:
        found.setdefault(repr(value), value)
        if len(found) == most:
            break
    return list(found.values())


def _sizes(case: Case, what: str, near: Iterable[float]) -> list[int]:
    least, most = case.sizes(what)
    sizes = [least, least + 1, least + 2, *(int(n) + step for n in near for step in (1, -1, 0))]
    return [n for n in dict.fromkeys(sizes) if least <= n <= min(most, _MAX_SIZE[what])]


def _strings(case: Case, lengths: list[int]) -> Iterator[str]:
    yield from (FORMATTED[name] for name in case.rules("format") if name in FORMATTED)
    for pattern in case.rules("pattern"):
        yield from matching(pattern, lengths)
    yield from _TEXTS
    yield from (letter * length for length in lengths for letter in "a0")


def _numbers(case: Case, near: Iterable[float]) -> Iterator[float]:
    limits = [sign * case.bound(sign)[0] for sign in (-1, 1) if case.bound(sign)[0] != math.inf]
    points = [Fraction(str(point)) for point in (*near, 0, *limits)]
    steps = [Fraction(str(step)) for step in case.rules("multipleOf")] or [Fraction(1)]
    guesses = (
        (point // step + offset) * step
        for point in points
        for step in steps
        for offset in islice(chain([1, 0, -1], count(2)), 5)
    )
    between = ((one + other) / 2 for one in points[-4:] for other in points[-4:])
    for guess in chain(guesses, points, (point + Fraction(1, 2) for point in points), between):
        with suppress(OverflowError):
            yield int(guess) if guess.denominator == 1 else float(guess)
    yield 1.0


def matching(pattern: str, lengths: Iterable[int] = ()) -> Iterator[str]:
    """Guess at strings that the pattern matches. The validator checks each guess.

    Short strings come first, and then some that are stretched towards `lengths`.
    """
    for spelling, stand_in in _JAVASCRIPT_ONLY.items():
        pattern = re.sub(spelling, stand_in, pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(pattern)
    except (re.error, OverflowError):
        return
    shortest = [_Writer(choice, 0).text(parsed) for choice in range(4)]
    yield from shortest
    for length in (len(shortest[0]) + 1, *lengths):
        yield _Writer(0, length - len(shortest[0])).text(parsed)
        yield shortest[0].ljust(length, "a")


class _Writer:
    def __init__(self, choice: int, spare: int) -> None:
        self._choice = choice
        self._spare = max(spare, 0)

    def text(self, parts: Any) -> str:
        return "".join(self._part(str(operation), operand) for operation, operand in parts)

    def _part(self, operation: str, operand: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(operand)
            case "ANY":
                return self._pick(_ALPHABET)
            case "NOT_LITERAL":
                return self._pick(_ALPHABET.replace(chr(operand), ""))
            case "IN":
                return self._pick(_members(operand))
            case "BRANCH":
                return self.text(operand[1][self._choice % len(operand[1])])
            case "SUBPATTERN":
                return self.text(operand[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, parts = operand
                unit = self.text(parts)
                more = min(most - least, self._spare // len(unit)) if unit else 0
                self._spare -= more * len(unit)
                count: int = min(least + more, _MAX_LENGTH // (len(unit) or 1))
                return unit * count
        return ""

    def _pick(self, characters: str) -> str:
        return characters[self._choice % len(characters)] if characters else ""


def _members(items: Any) -> str:
    """Some of the characters in a class."""
    listed, is_negated = "", False
    for operation, operand in items:
        match str(operation):
            case "NEGATE":
                is_negated = True
            case "LITERAL":
                listed += chr(operand)
            case "RANGE":
                inside = (each for each in _ALPHABET if operand[0] <= ord(each) <= operand[1])
                listed += "".join(dict.fromkeys([*map(chr, operand), *inside]))
            case "CATEGORY":
                kind = _CATEGORIES[str(operand).rpartition("_")[2]]
                listed += "".join(
                    re.findall(kind.upper() if "NOT" in str(operand) else kind, _ALPHABET)
                )
    return "".join(each for each in _ALPHABET if each not in listed) if is_negated else listed
