"""The leaves of a rebuilt view, and which rules a provider is shown as keywords or in words."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from toolmint._json import json_text
from toolmint._schema.alternatives import Alternative
from toolmint._schema.keywords import COMBINATORS, LIMITS_OF, TYPE_NAMES
from toolmint._schema.queries import rules_in
from toolmint._text import brief, listing

from .allowed_types import AllowedTypes
from .notes import JSON_TEXT, Loss, annotated, name_note, noted, rule_note
from .readers import Reader
from .rules import Rules, Subset

_APPLIES = {
    kind: frozenset([*LIMITS_OF.get(kind, ()), *f"{others} not if then else".split()])
    for kind, others in {
        "string": "format contentEncoding contentMediaType",
        "integer": "format",
        "number": "format",
        "boolean": "",
        "array": "prefixItems contains minContains maxContains",
        "object": "propertyNames dependentRequired dependentSchemas",
    }.items()
}

Shown = dict[str, Any]
"""A schema as a provider is shown it."""
_NULL: Shown = {"type": "null"}


class LeafSchemas:
    def __init__(self, rules: Rules, subset: Subset, losses: list[Loss]) -> None:
        self._rules, self._subset, self._losses = rules, subset, losses
        self._enum_values = 0

    def of_kind(self, kind: str, group: list[Alternative], text: str = "") -> Shown:
        """A type with its rules. Those of alternatives that differ are only described."""
        schema: Shown = {"type": kind}
        stated = [[(n, k) for n in each for k in n if k in _APPLIES[kind]] for each in group]
        shared = [(n, k) for n, k in stated[0] if all((n, k) in other for other in stated[1:])]
        notes = []
        for node, keyword in shared:
            if keyword not in schema and self._can_show(kind, keyword, node[keyword]):
                schema[keyword] = node[keyword]
            else:
                notes.append(rule_note(keyword, node[keyword]))
                self._losses.append(Loss("rule-in-words", node, f"{keyword} is only described"))
        rest = [{k: n[k] for n, k in each if (n, k) not in shared} for each in stated]
        notes += [rule_note("anyOf", rest)] if all(rest) else []
        return schema | noted(text, notes)

    def scalars(
        self,
        allowed: AllowedTypes,
        reader: Reader,
        text_of: Callable[[Alternative], str],
        gains_null: bool,
    ) -> list[Shown]:
        branches = [self.of_kind(kind, [each], text_of(each)) for kind, each in allowed.scalars]
        if allowed.values:
            is_alone = not (branches or allowed.objects or allowed.arrays or self._subset.is_strict)
            reader.labels = self._labels(allowed.values) if is_alone else {}
            values = list(reader.labels) or allowed.values
            first, *others = self._enums(values, reader.alternatives[0][0], gains_null)
            described = ((n, text_of(each)) for each in reader.alternatives for n in each)
            notes = [
                f"{brief(n['const'])}: {text}" for n, text in described if "const" in n and text
            ]
            branches += [annotated(first, *notes), *others]
        return list({json.dumps(b): b for b in branches}.values()) if branches[1:] else branches

    def _labels(self, values: list[Any]) -> dict[str, Any]:
        """Strings for values that an enum of strings cannot hold, or nothing if it can."""
        if all(isinstance(value, bool) for value in values) or self._are_literals(values):
            return {}
        plain = {value if isinstance(value, str) else json.dumps(value): value for value in values}
        is_clear = len(plain) == len(values) and self._are_literals(list(plain))
        return plain if is_clear else {json_text(v): v for v in values}

    def _enums(self, values: list[Any], node: dict[str, Any], gains_null: bool) -> list[Shown]:
        by_kind = defaultdict(list)
        for value in values:
            by_kind[TYPE_NAMES[type(value)]].append(value)
        return [
            (
                {"type": kind, "enum": own}
                if self._takes_enum(own, node, gains_null)
                else {"type": kind, "description": f"One of: {listing(own, 30_000)}."}
            )
            for kind, own in by_kind.items()
        ]

    def as_text(
        self, reader: Reader, what: str, code: str = "carried-as-text", like: str = ""
    ) -> list[Shown]:
        reader.is_text = True
        self._losses.append(
            Loss(code, reader.alternatives[0][0], f"{what} is carried as JSON text")
        )
        rules = [
            {k: v for node in each for k, v in rules_in(node).items() if k not in COMBINATORS}
            for each in reader.alternatives
        ]
        schema = rules[0] if len(rules) == 1 else {"anyOf": rules}
        rule = f" that matches {brief(schema, 1500)}" if schema else ""
        rule += ", with a string in quotes" if reader.takes_strings else ""
        shape = f" of the same shape as {like}" if like else rule
        return [{"type": "string", "description": f"{JSON_TEXT}{shape}."}]

    def unusable(self) -> Shown:
        kind = "null" if self._subset.is_strict else "string"
        return {"type": kind, "description": "No value is valid here. Leave it out."}

    def describe(self, schema: Shown, key: str, name: str, owner: dict[str, Any]) -> None:
        if name != key:
            schema |= annotated(schema, name_note(key))
            self._losses.append(Loss("renamed-key", owner, f"{key} is shown as {name}"))
        elif key == "title" and not self._subset.is_strict:
            schema.setdefault("description", "The title.")  # Or the adapter makes one up.

    def overflow(self, group: list[Alternative], has_fields: bool) -> Shown | None:
        """A field for the keys that a schema describes without naming them."""
        keywords = ("additionalProperties", "patternProperties", "unevaluatedProperties")
        stated = [
            (n, k) for each in group for n in each for k in keywords if n.get(k, False) is not False
        ]
        rules = {k: n[k] for n, k in stated if n[k] not in (True, {}) or not has_fields}
        if stated and not rules:
            self._losses.append(
                Loss("closed-object", stated[0][0], "undeclared keys cannot be sent")
            )
        if not rules:
            return None
        text = f"Any further keys. {JSON_TEXT} of an object that matches {brief(rules, 1500)}."
        schema: Shown = {"type": "string", "description": text}
        return strict_union([schema], takes_null=True) if self._subset.is_strict else schema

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
        is_refused = keyword == "pattern" and self._rules.refuses_pattern(value)
        return keyword in self._subset.keywords and not is_refused


def strict_union(branches: list[Shown], takes_null: bool) -> Shown:
    if len(branches) == 1 and "$ref" not in branches[0]:
        (schema,) = branches
        if not takes_null:
            return schema
        values = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return schema | {"type": [schema["type"], "null"]} | values
    return (
        {"anyOf": [*branches, *([dict(_NULL)] if takes_null else [])]} if branches else dict(_NULL)
    )


def openapi_union(branches: list[Shown], takes_null: bool) -> Shown:
    branches = [schema | {"nullable": True} for schema in branches] if takes_null else branches
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def gemini_adapter_union(branches: list[Shown], takes_null: bool, is_argument: bool) -> Shown:
    """A property, spelt so that it survives LangChain's Gemini adapter.

    That adapter requires each key of a nested object unless it has a default, and below the top
    level forgets both defaults and `nullable`. It leaves the branches of an `anyOf` alone.
    """
    if len(branches) > 1:
        return openapi_union(branches, takes_null)
    (schema,) = branches
    optional = [
        key for key in schema.get("properties", ()) if key not in schema.get("required", ())
    ]
    if not is_argument:
        return (
            {"anyOf": [openapi_union(branches, takes_null)]} if optional or takes_null else schema
        )
    for key in optional:
        schema["properties"][key]["default"] = None
    return {"anyOf": [schema, dict(_NULL)]} if takes_null else schema


def is_beyond_gemini(count: int, takes_null: bool, *, is_item: bool) -> bool:
    """It has no bare null, and its adapter no union of items."""
    return (is_item and (count > 1 or takes_null)) or (count == 0 and takes_null)
