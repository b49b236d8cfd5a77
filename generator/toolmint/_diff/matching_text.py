"""Guess at strings that a regular expression matches. The validator checks each guess."""

import re
import warnings
from collections.abc import Iterable, Iterator
from re import _parser  # type: ignore[attr-defined]  # Python has no public parser for patterns.
from typing import Any

_ALPHABET = "aA0_-. z9/:@é"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_MAX_LENGTH = 200_000
_JAVASCRIPT_ONLY = {r"\(\?<\w+>": "(", r"\\p\{Lu\}": "A", r"\\p\{N\w*\}": "0", r"\\p\{\w+\}": "a"}


def matching(pattern: str, lengths: Iterable[int] = ()) -> Iterator[str]:
    """Short strings first, and then some that are stretched towards `lengths`."""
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
