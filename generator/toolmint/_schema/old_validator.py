"""Make jsonschema-rs before 0.66 judge as later releases do. It is loaded only beside those.

They get JavaScript's patterns, huge numbers and the edges of formats wrong, and cannot be told how
to read `patternProperties`. They also judge a value again for every way that leads to it, so their
time can double with each level of references or of `unevaluated*`. Such subschemas are applied
here, each to each value once, and the other keywords are left to the validator.
"""

import operator
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Any, Self

import jsonschema_rs
from toolmint._json import whole_number

from .budget import metered
from .equality import HASHED, Test, keyword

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

    respelt = _TOKEN.sub(spelt_out, pattern)
    if r"\k<" in pattern:  # The validator knows named backreferences only after a lookaround.
        respelt = f"(?=){respelt}"
    schema = {"pattern": respelt}
    try:  # The other engine would backtrack for a mere `\b`, and might give up.
        return jsonschema_rs.validator_for(schema, pattern_options=_LINEAR).is_valid
    except jsonschema_rs.ValidationError:
        return metered(respelt, pattern, size_limit=_MAX_SIZE)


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

_WALKED = ("patternProperties", "unevaluatedItems", "unevaluatedProperties")
_MAPS = {"$defs", "dependentSchemas", "patternProperties", "properties"}
_NESTING = {*_MAPS, *_WALKED, *"$ref allOf anyOf oneOf not if then else".split()}
_NESTING |= {*"prefixItems items contains additionalProperties propertyNames".split()}
_NOT_ENFORCED_FORM = {"$id", "$dynamicRef", "$recursiveRef", "dependencies"}
_READ_OTHERWISE = {*"contentEncoding contentMediaType dependentRequired dependentSchemas".split()}
_READ_OTHERWISE |= {*"minContains maxContains prefixItems".split(), *_WALKED[1:]}
_RULES = {*_NESTING, *KEYWORDS, *"type required minLength maxLength minItems maxItems".split()}
_RULES = (_RULES | {"minProperties", "maxProperties"}) - {"$ref", "$defs"}
_ONLY_CHECKED = dict.fromkeys([*_WALKED, "additionalProperties"], keyword(lambda *_: bool))
"""Stand-ins that judge nothing, with which the validator quickly refuses a malformed schema."""
_ONLY_CHECKED["patternProperties"] = keyword(lambda rule, _: [bool, *map(matcher, rule)][0])

_Verdict = set[Any] | None
"""The keys or indexes that were evaluated, or `None` for a refusal."""
_Steps = Generator[tuple[Any, Any], _Verdict, _Verdict]


def compile_alike(
    schema: Any,
    compile_natively: Callable[..., jsonschema_rs.Validator],
    follow: Callable[[str], Any],
    options: dict[str, Any],
) -> "jsonschema_rs.Validator | Walker":
    keywords = KEYWORDS | options.pop("keywords", {})
    native = partial(compile_natively, keywords=keywords, formats=FORMATS, **options)
    if not _needs_walking(schema, follow):
        return native(schema)
    native(schema, keywords=keywords | _ONLY_CHECKED)
    return Walker(schema, follow, native)


def _needs_walking(root: Any, follow: Callable[[str], Any]) -> bool:
    """Whether it has such keywords, in the enforced form. A hand-written schema may be in any."""
    draft = str(root.get("$schema")) if isinstance(root, dict) else ""
    nodes, needed = [root], False
    for node in (each for each in nodes if isinstance(each, dict)):
        reference = str(node.get("$ref", "#"))
        is_plain = f"{reference}/$defs/".startswith("#/$defs/")
        is_broken = follow(reference) is True and True not in root.get("$defs", {}).values()
        if not is_plain or is_broken or node.keys() & _NOT_ENFORCED_FORM or _is_older(node, draft):
            return False
        needed |= not node.keys().isdisjoint({"$ref", *_WALKED})
        for name in node.keys() & _NESTING:
            held = node[name]
            held = [*held.values()] if name in _MAPS and isinstance(held, dict) else held
            nodes += held if isinstance(held, list) else [held]
    return needed


def _is_older(node: dict[str, Any], draft: str) -> bool:
    """Whether its own draft reads it otherwise than 2020-12 does."""
    if isinstance(node.get("items"), list) or "draft-04" in draft:
        return True
    beside_reference = "$ref" in node and not node.keys().isdisjoint(_RULES)
    return "draft-0" in draft and (beside_reference or not node.keys().isdisjoint(_READ_OTHERWISE))


@dataclass(frozen=True)
class Walker:
    node: Any
    follow: Callable[[str], Any]
    compile: Callable[[dict[str, Any]], jsonschema_rs.Validator]
    own_rules: dict[int, jsonschema_rs.Validator] = field(default_factory=dict)
    verdicts: dict[object, _Verdict] | None = None
    """Kept from one question to the next, while they are all about parts of one value."""

    def remembering(self) -> Self:
        return replace(self, verdicts={})

    def at(self, node: Any) -> Self:
        return replace(self, node=node)

    def is_valid(self, value: Any) -> bool:
        return self._run(self._steps(self.node, value)) is not None

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        """Only the errors of `unevaluated*`: the others are explained without the validator."""
        seen = self._run(self._parts(self.node, value)) or set()
        seen |= {k for k, (rule, v) in _rest(self.node, value, seen) if self.at(rule).is_valid(v)}
        if isinstance(value, dict):
            flat = {"properties": dict.fromkeys(seen, True), "unevaluatedProperties": False}
            return self.compile(flat).iter_errors(value)
        left = [item for _, (_, item) in _rest(self.node, value, seen)]
        return self.compile({"unevaluatedItems": False}).iter_errors(left)

    def _run(self, first: _Steps) -> _Verdict:
        """Calls would nest deeper than Python allows, so each step yields what it needs judged."""
        known = {} if self.verdicts is None else self.verdicts
        stack: list[tuple[object, _Steps]] = [(None, first)]
        verdict: _Verdict = None
        while stack:
            try:
                node, value = stack[-1][1].send(verdict)
            except StopIteration as done:
                verdict = known[stack.pop()[0]] = done.value
                continue
            verdict = known.get(key := (id(node), id(value)))
            if key not in known:
                known[key] = set()  # What a loop of references finds.
                stack.append((key, self._steps(node, value)))
        return verdict

    def _steps(self, node: Any, value: Any) -> _Steps:
        if isinstance(node, bool):
            return set() if node else None
        if id(node) not in self.own_rules:
            own = {name: node[name] for name in node.keys() - _NESTING - {"$schema"}}
            self.own_rules[id(node)] = self.compile(own)
        is_valid = self.own_rules[id(node)].is_valid(value)
        if not is_valid or (seen := (yield from self._parts(node, value))) is None:
            return None
        for key, question in _rest(node, value, seen):
            if (yield question) is None:
                return None
            seen.add(key)
        return seen

    def _parts(self, node: dict[str, Any], value: Any) -> _Steps:
        seen: set[Any] = set()
        needed = [*([self.follow(node["$ref"])] if "$ref" in node else []), *node.get("allOf", ())]
        for key, rule in _members(node, value):
            if (yield rule, value[key]) is None:
                return None
            seen.add(key)
        if isinstance(value, dict):
            needed += [rule for k, rule in node.get("dependentSchemas", {}).items() if k in value]
            for key in value if "propertyNames" in node else ():
                if (yield node["propertyNames"], key) is None:
                    return None
        if isinstance(value, list) and "contains" in node:
            found = []
            for index, item in enumerate(value):
                found += [] if (yield node["contains"], item) is None else [index]
            if not node.get("minContains", 1) <= len(found) <= node.get("maxContains", len(found)):
                return None
            seen.update(found)
        if "not" in node and (yield node["not"], value) is not None:
            return None
        if "if" in node:
            holds = (yield node["if"], value) is not None
            needed += [node["if"], node.get("then", True)] if holds else [node.get("else", True)]
        for name in node.keys() & {"anyOf", "oneOf"}:
            matching = []
            for branch in node[name]:
                matching += [] if (yield branch, value) is None else [branch]
            if not matching or (name == "oneOf" and len(matching) > 1):
                return None
            needed += matching
        for part in needed:
            if (more := (yield part, value)) is None:
                return None
            seen |= more
        return seen


def _members(node: dict[str, Any], value: Any) -> Iterator[tuple[Any, Any]]:
    """Each key or index of the value, with each schema that the node gives it."""
    if isinstance(value, list):
        rules = [*node.get("prefixItems", ()), *[node.get("items")] * len(value)]
        yield from ((n, rules[n]) for n in range(len(value)) if rules[n] is not None)
    for key in value if isinstance(value, dict) else ():
        rules = [rule for p, rule in node.get("patternProperties", {}).items() if matcher(p)(key)]
        rules += [node["properties"][key]] if key in node.get("properties", ()) else []
        rules = rules or [node.get("additionalProperties")]
        yield from ((key, rule) for rule in rules if rule is not None)


def _rest(node: dict[str, Any], value: Any, seen: set[Any]) -> list[tuple[Any, tuple[Any, Any]]]:
    """Each key or index that is left to `unevaluated*`, with that schema and the member."""
    name = "unevaluatedItems" if isinstance(value, list) else "unevaluatedProperties"
    if name not in node or not isinstance(value, dict | list):
        return []
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return [(key, (node[name], item)) for key, item in entries if key not in seen]
