"""Walk two schemas side by side, for the fields that they declare and the notes on them."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from toolmint._json import Path
from toolmint._schema.graph import conditional, possible
from toolmint._schema.keywords import Node
from toolmint._schema.queries import declared_keys, leading_items

from .cases import Case, Side, identity

_NOTES = ("description", "default", "format", "deprecated", "examples")

_Nodes = list[dict[str, Any]]
_Child = tuple[Path, list[Node], list[Node]]


@dataclass
class FieldChanges:
    added: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)
    retyped: list[tuple[Path, str, str]] = field(default_factory=list)
    notes: list[tuple[Path, list[Any], list[Any]]] = field(default_factory=list)
    """Each note's path, with its old and its new values; a union may have several."""


def field_changes(old: Side, new: Side) -> FieldChanges:
    found, seen = FieldChanges(), set[tuple[int, int]]()
    pending: deque[_Child] = deque([((), [old.root], [new.root])])
    while pending:
        path, olds, news = pending.popleft()
        meetings = set(product(identity(olds), identity(news or [True])))
        if meetings <= seen:
            continue
        seen |= meetings
        before, after = possible(old.root, olds), possible(new.root, news)
        for note in _NOTES:
            was, now = _values(before, note), _values(after, note)
            if was.keys() != now.keys():
                found.notes.append(((*path, note), [*was.values()], [*now.values()]))
        # The nodes at one place may come from different members of a union.
        old_cases, new_cases = _cases(old, olds), _cases(new, news)
        pairs = _paired(_variants(old, old_cases), _variants(new, new_cases))
        kinds = [dict.fromkeys(case.kind for case in each) for each in (old_cases, new_cases)]
        shared = _broad(kinds[0]) & _broad(kinds[1])
        if all(kinds) and not shared:
            found.retyped.append((path, " or ".join(kinds[0]), " or ".join(kinds[1])))
        children = list(_elements(before, after))
        for one, other in pairs or [(before, after)]:
            if "object" in shared:
                _compare_fields(found, path, one, other)
            children += _fields(one, other)
        pending += (((*path, *steps), one, other) for steps, one, other in children)
    return found


def _compare_fields(found: FieldChanges, path: Path, before: _Nodes, after: _Nodes) -> None:
    was, now = declared_keys(before), declared_keys(after)
    found.removed += [(*path, "properties", key) for key in was if key not in now]
    found.added += [(*path, "properties", key) for key in now if key not in was]


def _values(nodes: _Nodes, note: str) -> dict[str, Any]:
    return {json.dumps(node[note], sort_keys=True): node[note] for node in nodes if note in node}


def _cases(side: Side, nodes: Iterable[Node]) -> list[Case]:
    return [case for node in nodes for case in side.cases([node])]


def _broad(kinds: Iterable[str]) -> set[str]:
    return {"number" if kind == "integer" else kind for kind in kinds}


def _variants(side: Side, cases: list[Case]) -> dict[str, _Nodes]:
    """The members of a union of objects, by the constants that tell them apart."""
    variants: dict[str, _Nodes] = {}
    for case in (case for case in cases if case.kind == "object"):
        tags = {key: tag for key in declared_keys(case.nodes) if (tag := side.constant(case, key))}
        members = variants.setdefault(json.dumps(tags, sort_keys=True), [])
        members += [*case.nodes, *conditional(side.root, case.nodes)]
    return variants


def _paired(old: dict[str, _Nodes], new: dict[str, _Nodes]) -> list[tuple[_Nodes, _Nodes]]:
    """Pair the members of a union by their tags, and the rest with each other."""
    if max(len(old), len(new)) < 2:
        return []
    lost = [node for tag, nodes in old.items() if tag not in new for node in nodes]
    gained = [node for tag, nodes in new.items() if tag not in old for node in nodes]
    pairs = [(nodes, new[tag]) for tag, nodes in old.items() if tag in new]
    return [*pairs, (lost, gained)] if lost and gained else pairs


def _fields(before: _Nodes, after: _Nodes) -> Iterator[_Child]:
    for key in declared_keys(before):
        if news := _under(after, "properties", key):
            yield ("properties", key), _under(before, "properties", key), news


def _elements(before: _Nodes, after: _Nodes) -> Iterator[_Child]:
    """The items of arrays, and the values of maps."""
    patterns = dict.fromkeys(p for node in before for p in node.get("patternProperties", ()))
    places: list[tuple[Any, ...]] = [("patternProperties", pattern) for pattern in patterns]
    places += [("prefixItems", index) for index in range(leading_items(before))]
    places += [("items",), ("additionalProperties",), ("propertyNames",), ("contains",)]
    for steps in places:
        olds, news = _under(before, *steps), _under(after, *steps)
        # An array whose items lose their schema loses their fields with it.
        if olds and (news or (steps == ("items",) and "array" in _under(after, "type"))):
            yield steps, olds, news


def _under(nodes: _Nodes, keyword: str, key: Any = None) -> list[Any]:
    holders = list({id(node): node[keyword] for node in nodes if keyword in node}.values())
    if keyword == "prefixItems":
        return [holder[key] for holder in holders if key < len(holder)]
    return holders if key is None else [holder[key] for holder in holders if key in holder]
