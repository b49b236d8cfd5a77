"""The shown form: the enforced schema, rewritten only where LangChain would break it.

LangChain inlines every `$ref` without a bound, cuts cycles to `{}`, takes any key called `$ref`
for a reference, and deletes keys called `title`.
"""

import json
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolmint._json import Path, dotted
from toolmint._schema.graph import reachable
from toolmint._schema.keywords import (
    COMBINATORS,
    KEYWORDS,
    Holds,
    Node,
    holds_key,
    is_rule,
    map_subschemas,
)
from toolmint._schema.queries import declared_keys
from toolmint._schema.validators import follow
from toolmint._text import brief, cut, listing

from .flatten import flattened

MIN_BUDGET = 64_000
BUDGET_PER_SOURCE_BYTE = 4
_MAX_DEPTH = 32
_SMALL = 120
_SCHEMA_HOLDERS = (Holds.SCHEMA, Holds.SCHEMAS, Holds.SCHEMA_MAP)


@dataclass(frozen=True)
class ShownForm:
    schema: dict[str, Any] | None
    """`None` where the enforced schema can be shown as it is."""
    rules: tuple[str, ...]
    """For the tool's description, which LangChain puts in place of the root's."""
    size: int
    """Its bytes, once LangChain has inlined the references."""


def shown_form(root: dict[str, Any], source_size: int) -> ShownForm:
    flat = flattened(root)
    top, rules = flat or (root, [])
    top = {name: value for name, value in top.items() if name not in ("$defs", "description")}
    budget = max(MIN_BUDGET, BUDGET_PER_SOURCE_BYTE * source_size) - 100
    for repeat, explain in ((True, True), (False, True), (False, False)):
        inliner = _Inliner(root, repeat=repeat, explain=explain)
        schema = inliner.inline(top, budget if explain else None)
        if schema is not None:
            break
    assert schema is not None
    if flat is None and not inliner.departs:
        return ShownForm(None, (), inliner.size)
    notes = [schema.pop("description")] if "description" in schema else []
    return ShownForm(schema, (*rules, *notes), inliner.size)


class _PendingNode(NamedTuple):
    shown: dict[str, Any]
    source: dict[str, Any]
    path: Path
    inside: frozenset[str]
    depth: int


class _Inliner:
    """Expands references level by level. Without `repeat`, each definition is spelled out once."""

    def __init__(self, root: dict[str, Any], *, repeat: bool, explain: bool) -> None:
        self.departs = not repeat
        self.size = 2
        self._root = root
        self._repeat = repeat
        self._explain = explain
        self._first_at: dict[str, Path] = {"#": ()}
        self._queue: deque[_PendingNode] = deque()

    def inline(self, top: dict[str, Any], budget: int | None) -> dict[str, Any] | None:
        result: dict[str, Any] = {}
        self._queue.append(_PendingNode(result, top, (), frozenset({"#"}), 0))
        while self._queue:
            item = self._queue.popleft()
            self._fill(item)
            self.size += len(json.dumps(item.shown)) - 2  # Its children are still empty.
            if budget is not None and self.size > budget:
                return None
        return result

    def _fill(self, item: _PendingNode) -> None:
        node, inside = item.source, item.inside
        while "$ref" in node:
            reference = node["$ref"]
            node = self._resolved(node, item, is_cycle=reference in inside)
            if {"$ref": reference} not in node.get("allOf", ()):  # Else it is yet to be entered.
                inside |= {reference}
        node = self._carried(node)

        def later(steps: Path, child: Node) -> Node:
            if isinstance(child, bool):
                return child
            shown: dict[str, Any] = {}
            path = (*item.path, *_value_steps(steps))
            self._queue.append(_PendingNode(shown, child, path, inside, item.depth + 1))
            return shown

        item.shown.update(map_subschemas(node, later))

    def _resolved(
        self, node: dict[str, Any], item: _PendingNode, *, is_cycle: bool
    ) -> dict[str, Any]:
        reference = node["$ref"]
        target = follow(self._root, reference)
        site = {name: value for name, value in node.items() if name != "$ref"}
        if isinstance(target, bool):
            self.departs = True
            return site if target else {**site, "not": {}}
        is_repeat = not self._repeat and reference in self._first_at and not self._is_small(target)
        if is_cycle or is_repeat or item.depth >= _MAX_DEPTH:
            self.departs = True
            return self._summary(site, reference, target)
        if any(is_rule(name) and target.get(name, value) != value for name, value in site.items()):
            self.departs = True  # LangChain would let one of the two rules replace the other.
            return {**site, "allOf": [*site.get("allOf", ()), {"$ref": reference}]}
        self._first_at.setdefault(reference, item.path)
        return target | site

    def _is_small(self, target: dict[str, Any]) -> bool:
        return self._explain and not holds_key(target, "$ref") and len(json.dumps(target)) < _SMALL

    def _summary(
        self, site: dict[str, Any], reference: str, target: dict[str, Any]
    ) -> dict[str, Any]:
        """Stand in for a definition that is not spelled out here."""
        place = self._first_at.get(reference)
        if place is None:
            keys = declared_keys(reachable(self._root, [target], COMBINATORS))
            note = "Nested too deeply to show" + (
                f"; its keys are {listing(keys, 200)}." if keys else "."
            )
        elif not place:
            note = "Has the same shape as the tool's arguments."
        else:
            note = f"Has the same shape as `{dotted(place).replace('[0]', '[]')}`."
        if not self._explain:
            return _noted(site, cut(note, 40))
        kind = {"type": target["type"]} if "type" in target else {}
        text = {"description": cut(target["description"], 200)} if "description" in target else {}
        return _noted(kind | text | site, note)

    def _carried(self, source: dict[str, Any]) -> dict[str, Any]:
        """Move into the description whatever LangChain would damage."""
        node, notes = dict(source), []
        for name, value in source.items():
            if name == "properties":
                node[name] = {key: rule for key, rule in value.items() if key != "$ref"}
                if isinstance(value.get("title"), bool):
                    node[name]["title"] = {} if value["title"] else {"not": {}}
                if "$ref" in value:
                    notes.append(f'The key "$ref" takes {brief(value["$ref"], 1000)}.')
            elif name in KEYWORDS and _is_damaged(name, value):
                del node[name]
                notes.append(f"{name}: {brief(value, 1000)}.")
        self.departs |= node != source or "$defs" in node.get("properties", ())
        return _noted(node, " ".join(notes)) if notes else node


def _is_damaged(name: str, value: Any) -> bool:
    holds = KEYWORDS[name].holds
    if holds is Holds.SCHEMA_MAP:
        return "$ref" in value or "title" in value
    return holds not in _SCHEMA_HOLDERS and (holds_key(value, "$ref") or _loses_title(value))


def _loses_title(value: Any) -> bool:
    return isinstance(value, dict) and ("title" in value or any(map(_loses_title, value.values())))


def _noted(node: dict[str, Any], note: str) -> dict[str, Any]:
    return {**node, "description": f"{node.get('description', '')} {note}".lstrip()}


def _value_steps(steps: Path) -> Path:
    """The step into the value that a step into the schema stands for."""
    match steps:
        case ("properties", key):
            return (key,)
        case ("items" | "contains" | "prefixItems" | "unevaluatedItems", *_):
            return (0,)
        case ("additionalProperties" | "patternProperties" | "unevaluatedProperties", *_):
            return ("*",)
    return ()
