"""The leaves of a rebuilt view, and which rules a provider is shown as keywords or in words."""

import json
from collections import defaultdict
from typing import Any

from toolmint._schemas.alternatives import Alternative
from toolmint._schemas.values import listing

from .dialects import Form
from .notes import Loss, noted, rule_note
from .rules import Rules, Subset
from .shapes import KINDS

_NUMERIC = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf format"
_APPLIES = {
    kind: frozenset(f"{keywords} not if then else".split())
    for kind, keywords in {
        "string": "minLength maxLength pattern format contentEncoding contentMediaType",
        "integer": _NUMERIC,
        "number": _NUMERIC,
        "boolean": "",
        "array": "minItems maxItems uniqueItems prefixItems contains minContains maxContains",
        "object": "minProperties maxProperties propertyNames dependentRequired dependentSchemas",
    }.items()
}


class Forms:
    def __init__(self, rules: Rules, subset: Subset, losses: list[Loss]) -> None:
        self._rules, self._subset, self._losses = rules, subset, losses
        self._enum_values = 0

    def of_kind(self, kind: str, group: list[Alternative], text: str = "") -> Form:
        """A type with its rules. Those of alternatives that differ are only described."""
        form: Form = {"type": kind}
        stated = [[(n, k) for n in each for k in n if k in _APPLIES[kind]] for each in group]
        shared = [(n, k) for n, k in stated[0] if all((n, k) in other for other in stated[1:])]
        notes = []
        for node, keyword in shared:
            if keyword not in form and self._can_show(kind, keyword, node[keyword]):
                form[keyword] = node[keyword]
            else:
                notes.append(rule_note(keyword, node[keyword]))
                self._losses.append(Loss("rule-in-words", node, f"{keyword} is only described"))
        rest = [{k: n[k] for n, k in each if (n, k) not in shared} for each in stated]
        notes += [rule_note("anyOf", rest)] if all(rest) else []
        return form | noted(text, notes)

    def labels(self, values: list[Any]) -> dict[str, Any]:
        """Strings for values that an enum of strings cannot hold, or nothing if it can."""
        if all(isinstance(value, bool) for value in values) or self._are_literals(values):
            return {}
        plain = {value if isinstance(value, str) else json.dumps(value): value for value in values}
        is_clear = len(plain) == len(values) and self._are_literals(list(plain))
        return plain if is_clear else {json.dumps(v, ensure_ascii=False): v for v in values}

    def enums(self, values: list[Any], node: dict[str, Any], gains_null: bool) -> list[Form]:
        by_kind = defaultdict(list)
        for value in values:
            by_kind[KINDS[type(value)]].append(value)
        return [
            (
                {"type": kind, "enum": own}
                if self._takes_enum(own, node, gains_null)
                else {"type": kind, "description": f"One of: {listing(own, 30_000)}."}
            )
            for kind, own in by_kind.items()
        ]

    def _takes_enum(self, values: list[Any], node: dict[str, Any], gains_null: bool) -> bool:
        subset = self._subset
        if not self._are_literals(values):
            self._losses.append(Loss("rule-in-words", node, "enum is only described"))
            return False
        count, characters = subset.max_long_enum or (len(values), 0)
        is_too_long = len(values) > count and sum(len(str(v)) for v in values) > characters
        total = self._enum_values + len(values) + gains_null
        if is_too_long or total > (subset.max_enum_values or total):
            message = (
                f"an enum of {len(values):,} values is over the limit, so it is only described"
            )
            self._losses.append(Loss("too-many-enum-values", node, message))
            return False
        self._enum_values = total
        return True

    def _are_literals(self, values: list[Any]) -> bool:
        return all(
            not self._subset.bad_literal.search(v) if isinstance(v, str) else self._subset.is_strict
            for v in values
        )

    def _can_show(self, kind: str, keyword: str, value: Any) -> bool:
        if keyword == "format":
            return kind == "string" and value in self._subset.formats
        if (
            keyword == "pattern"
            and self._rules.bad_pattern
            and self._rules.bad_pattern.search(value)
        ):
            return False
        return keyword in self._subset.keywords
