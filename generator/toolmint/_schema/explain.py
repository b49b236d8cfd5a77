"""Say why a schema refuses a value, in words that a model can act on.

The validator gives every verdict. Its own messages are not used where they can be avoided:
they are vague for unions, cut enums short, and grow exponentially with shared references.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from toolmint._json import MAX_VIOLATIONS, Path, Violation
from toolmint._text import brief, cut, listing

from .budget import Validator, one_budget
from .graph import certain, included
from .keywords import Node
from .queries import listed_types, listed_values, matching_rules, required_keys
from .validators import Validators

_TOO_DEEP = "does not match the schema, and is nested too deeply to say where"
_EXPECTED = {
    "minimum": "a number >= {}",
    "maximum": "a number <= {}",
    "exclusiveMinimum": "a number > {}",
    "exclusiveMaximum": "a number < {}",
    "multipleOf": "a multiple of {}",
    "minLength": "a length of at least {}",
    "maxLength": "a length of at most {}",
    "pattern": "a string that matches the pattern {}",
    "format": "a string in the format {}",
    "minItems": "at least {} item(s)",
    "maxItems": "at most {} item(s)",
    "uniqueItems": "items that all differ",
    "minProperties": "at least {} key(s)",
    "maxProperties": "at most {} key(s)",
}


def explain(validators: Validators, value: Any) -> list[Violation]:
    """List up to `MAX_VIOLATIONS` reasons why the root schema refuses `value`, if it does."""
    with one_budget() as budget:
        try:
            found = _Explainer(validators.for_one_value()).reasons(validators.root, value, ())
        except RecursionError:
            found = [Violation((), _TOO_DEEP)]
        return [budget.refusal(value)] if budget.spent_on else found


class _Explainer:
    def __init__(self, validators: Validators) -> None:
        self._validators, self._root = validators, validators.root
        self._known: dict[tuple[int, Path], list[Violation]] = {}
        self._rules: dict[tuple[str, int], Validator] = {}

    def reasons(self, node: Node, value: Any, path: Path) -> list[Violation]:
        if self._validators.accepts(node, value):
            return []
        if isinstance(node, bool):
            return [Violation(path, "is not allowed")]
        key = (id(node), path)
        if key not in self._known:
            self._known[key] = []
            found = dict.fromkeys(islice(self._all(node, value, path), MAX_VIOLATIONS))
            self._known[key] = list(found) or self._from_validator(node, value, path)
        return self._known[key]

    def _all(self, node: dict[str, Any], value: Any, path: Path) -> Iterator[Violation]:
        for keyword in ("const", "enum", "type"):
            if keyword in node and not self._passes(keyword, node[keyword], value):
                yield Violation(path, f"expected {self._summary(node)}, got {brief(value)}")
                return
        for keyword, rule in node.items():
            is_draft4_flag = keyword.startswith("exclusive") and isinstance(rule, bool)
            if keyword not in _EXPECTED or is_draft4_flag or self._passes(keyword, rule, value):
                continue
            expected = _EXPECTED[keyword].format(brief(rule, 300))
            yield Violation(path, f"expected {expected}, got {brief(value)}")
        if isinstance(value, dict):
            yield from self._missing_keys(node, value, path)
            yield from self._entries(node, value, path)
        if isinstance(value, list):
            yield from self._items(node, value, path)
        for part in included(self._root, node):
            yield from self.reasons(part, value, path)
        yield from self._conditions(node, value, path)
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                yield from self._union(keyword, node[keyword], value, path)

    def _missing_keys(
        self, node: dict[str, Any], value: dict[str, Any], path: Path
    ) -> Iterator[Violation]:
        for key in node.get("required", ()):
            if key not in value:
                expected = self._summary(node.get("properties", {}).get(key, True))
                yield Violation((*path, key), "is required" + (expected and f" ({expected})"))
        for given, needed in node.get("dependentRequired", {}).items():
            for key in needed:
                if given in value and key not in value:
                    yield Violation((*path, key), f"is required when {brief(given)} is given")

    def _entries(
        self, node: dict[str, Any], value: dict[str, Any], path: Path
    ) -> Iterator[Violation]:
        declared, patterns = node.get("properties", {}), node.get("patternProperties", {})
        others = node.get("additionalProperties", True)
        for key, item in value.items():
            place = (*path, key)
            rules = matching_rules(key, node)
            if not rules and others is False:
                allowed = [listing(declared)] if declared else []
                allowed += [f"keys that match {listing(patterns)}"] if patterns else []
                known = " and ".join(allowed) or "none"
                yield Violation(place, f"is not an allowed key (allowed: {known})")
                continue
            for rule in rules or [others]:
                yield from self.reasons(rule, item, place)
            for reason in self.reasons(node.get("propertyNames", True), key, (*place, -1)):
                yield Violation(place, f"is not an allowed key: {reason.message}")

    def _items(self, node: dict[str, Any], value: list[Any], path: Path) -> Iterator[Violation]:
        leading, rest = node.get("prefixItems", []), node.get("items", True)
        if isinstance(rest, list):
            leading, rest = rest, node.get("additionalItems", True)
        if rest is False and len(value) > len(leading):
            yield Violation(path, f"expected at most {len(leading)} item(s), got {len(value)}")
            rest = True
        for index, item in enumerate(value):
            rule = leading[index] if index < len(leading) else rest
            yield from self.reasons(rule, item, (*path, index))
        if "contains" in node:
            count = sum(self._validators.accepts(node["contains"], item) for item in value)
            least, most = node.get("minContains", 1), node.get("maxContains", count)
            if not least <= count <= most:
                bound = f"at least {least}" if count < least else f"at most {most}"
                rule = brief(node["contains"], 300)
                yield Violation(path, f"expected {bound} item(s) that match {rule}, got {count}")

    def _conditions(self, node: dict[str, Any], value: Any, path: Path) -> Iterator[Violation]:
        if "if" in node:
            holds = self._validators.accepts(node["if"], value)
            why = f"{'since' if holds else 'unless'} it matches {brief(node['if'], 200)}"
            branch = node.get("then" if holds else "else", True)
            yield from _because(self.reasons(branch, value, path), why)
        for key, rule in node.get("dependentSchemas", {}).items():
            if isinstance(value, dict) and key in value:
                yield from _because(self.reasons(rule, value, path), f"when {brief(key)} is given")
        if "not" in node and self._validators.accepts(node["not"], value):
            yield Violation(path, f"must not match {brief(node['not'], 300)}")

    def _union(self, keyword: str, branches: list[Node], value: Any, path: Path) -> list[Violation]:
        matching = [branch for branch in branches if self._validators.accepts(branch, value)]
        if keyword == "oneOf" and len(matching) > 1:
            forms = " and ".join(brief(branch, 150) for branch in matching[:4])
            return [Violation(path, f"must match exactly one form, but matches {forms}")]
        if matching:
            return []
        candidates = [branch for branch in branches if self._could_mean(branch, value)]
        if not candidates:
            expected = " or ".join(dict.fromkeys(filter(None, map(self._summary, branches))))
            expected = cut(expected, 1500) or "no value"
            return [Violation(path, f"expected {expected}, got {brief(value)}")]
        if isinstance(value, dict) and (tagged := self._tagged(candidates, value, path)):
            return tagged
        return self._any_of(candidates, value, path)

    def _tagged(self, branches: list[Node], value: dict[str, Any], path: Path) -> list[Violation]:
        """Explain only the branches that the value's tag selects, if the union has a tag."""
        tags = [self._tags(branch) for branch in branches]
        for key in tags[0]:
            if not all(key in tag and tag[key] for tag in tags):
                continue
            if all(tag[key] == tags[0][key] for tag in tags):
                continue
            allowed = listing({brief(v, 500): v for tag in tags for v in tag[key]}.values())
            if key not in value:
                return [Violation((*path, key), f"is required (one of {allowed})")]
            given = value[key]
            meant = [b for b, tag in zip(branches, tags, strict=True) if given in tag[key]]
            if not meant:
                return [Violation((*path, key), f"expected one of {allowed}, got {brief(given)}")]
            return _because(self._any_of(meant, value, path), f"when {key} is {brief(given)}")
        return []

    def _any_of(self, branches: list[Node], value: Any, path: Path) -> list[Violation]:
        branches = [branch for branch in branches if self._has_its_keys(branch, value)] or branches
        options = list(dict.fromkeys(tuple(self.reasons(b, value, path)) for b in branches))
        # A form whose only faults lie further down is the one that was meant.
        deep = [found for found in options if all(len(v.path) > len(path) + 1 for v in found)]
        options = deep or options
        if len(options) == 1:
            return list(options[0])
        fixes = (cut(", ".join(map(str, found)), 300) for found in sorted(options, key=len)[:6])
        return [
            Violation(path, "matches no allowed form; fix one of these: " + "; or ".join(fixes))
        ]

    def _has_its_keys(self, branch: Node, value: Any) -> bool:
        required = set(required_keys(certain(self._root, [branch])))
        return isinstance(value, dict) and bool(required) and required <= value.keys()

    def _could_mean(self, branch: Node, value: Any) -> bool:
        return branch is not False and all(
            self._passes(keyword, node[keyword], value)
            for node in certain(self._root, [branch])
            for keyword in ("type", "enum", "const")
            if keyword in node
        )

    def _tags(self, branch: Node) -> dict[str, list[Any]]:
        """Map each property that is limited to fixed values to those values."""
        return {
            key: values
            for node in certain(self._root, [branch])
            for key, rule in node.get("properties", {}).items()
            for values in listed_values(certain(self._root, [rule]))
        }

    def _summary(self, schema: Node) -> str:
        for node in certain(self._root, [schema]):
            if "const" in node:
                return brief(node["const"], 200)
            if "enum" in node:
                return f"one of {listing(node['enum'])}" if node["enum"] else "no value"
            if "type" in node:
                return " or ".join(listed_types(node))
        return ""

    def _passes(self, keyword: str, rule: Any, value: Any) -> bool:
        if (key := (keyword, id(rule))) not in self._rules:
            self._rules[key] = self._validators.standalone({keyword: rule})
        return self._rules[key].is_valid(value)

    def _from_validator(self, node: dict[str, Any], value: Any, path: Path) -> list[Violation]:
        errors = islice(self._validators.part(node).iter_errors(value), MAX_VIOLATIONS)
        found = [Violation((*path, *e.instance_path), cut(e.message, 300)) for e in errors]
        return found or [Violation(path, "does not match its schema")]


def _because(reasons: list[Violation], why: str) -> list[Violation]:
    note = f" ({why})"
    return [
        Violation(path, message if note in message else cut(message + note, 2500))
        for path, message in reasons
    ]
