"""What old releases get wrong: JavaScript's patterns, huge numbers and the edges of formats."""

import operator
import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import jsonschema_rs
from toolmint._json import whole_number

from ..budget import metered
from ..equality import HASHED, Test, keyword

_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_CLASSES = {r"\d": "[0-9]", r"\w": "[0-9A-Za-z_]", r"\s": f"[{_SPACE}]"}
_CLASSES |= {name.upper(): f"[^{members[1:]}" for name, members in _CLASSES.items()}
_ANYWHERE = _CLASSES | {rf"\c{c}": rf"\x{ord(c) % 32:02x}" for c in map(chr, range(65, 123))}
_ANYWHERE |= {r"\0": r"\x00"}
_OUTSIDE = _ANYWHERE | {".": r"[^\n\r\u2028\u2029]"}
_INSIDE = _ANYWHERE | {r"\b": r"\x08"} | {mark: "\\" + mark for mark in "[&~-^"}
_ATOM = r"\\[pPu]\{[^}]*\}|\\u\w{4}|\\x\w\w|\\c[A-Za-z]|\\.|."
_TOKEN = re.compile(rf"(\[\^?+)((?:\\.|[^\]\\])+)\]|{_ATOM}", re.DOTALL)
_RANGE = re.compile(rf"({_ATOM})(?:-({_ATOM}))?", re.DOTALL)
_MAX_SIZE = 2**28
_LINEAR = jsonschema_rs.RegexOptions(size_limit=_MAX_SIZE)


@lru_cache(1024)
def matcher(pattern: str) -> Test:
    def members(found: re.Match[str]) -> str:
        ends = [end for end in found.groups() if end]
        if len(ends) == 2 and _CLASSES.keys() & ends:
            raise ValueError("a class cannot start or end a range")
        return "-".join(_INSIDE.get(end, end) for end in ends)

    def spelt_out(token: re.Match[str]) -> str:
        if token[1]:
            return f"{token[1]}{_RANGE.sub(members, token[2])}]"
        return _OUTSIDE.get(token[0], token[0])

    # The validator knows named backreferences only after a lookaround.
    schema = {"pattern": "(?=)" * (r"\k<" in pattern) + _TOKEN.sub(spelt_out, pattern)}
    try:  # The other engine would backtrack for a mere `\b`, and might give up.
        return jsonschema_rs.validator_for(schema, pattern_options=_LINEAR).is_valid
    except jsonschema_rs.ValidationError:
        return metered(schema["pattern"], pattern, size_limit=_MAX_SIZE)


def _numeric(holds: Callable[[Any, Any], bool], flag: str = "") -> type:
    def test_for(rule: Any, node: dict[str, Any]) -> Test:
        if isinstance(rule, bool):  # Draft 4's flag, which the bound beside it reads.
            return lambda value: True
        barred = rule if node.get(flag) is True else None
        return lambda v: type(v) not in (int, float) or (holds(v, rule) and v != barred)

    return keyword(test_for)


def _is_multiple(value: float, step: float) -> bool:
    return Fraction(str(whole_number(value))) % Fraction(str(whole_number(step))) == 0


@cache
def _format(name: str) -> Test:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid


FORMATS: dict[str, Test] = {
    "duration": lambda text: _format("duration")(text) and not re.search(r"Y\d+D|H\d+S", text),
    "email": lambda text: _format("email")(text) and text.isascii(),
    "hostname": lambda text: _format("hostname")(text) and _format("idn-hostname")(text),
    "uri-template": lambda text: _format("uri-template")(text.replace("'", "-")),
}
KEYWORDS = {
    "pattern": keyword(lambda rule, _: matcher(rule)),
    "minimum": _numeric(operator.ge, "exclusiveMinimum"),
    "maximum": _numeric(operator.le, "exclusiveMaximum"),
    "exclusiveMinimum": _numeric(operator.gt),
    "exclusiveMaximum": _numeric(operator.lt),
    "multipleOf": _numeric(_is_multiple),
    **HASHED,
}
