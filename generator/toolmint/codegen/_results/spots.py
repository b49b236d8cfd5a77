"""Read the schemas of replies. Nothing enforces them, so what is malformed just says nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from toolmint._catalog.openapi.replies import SHAPE, name_in
from toolmint._catalog.openapi.schemas import stated_types
from toolmint._documents.limits import MAX_CHAIN
from toolmint._json import Path, pointer
from toolmint._problems import Report
from toolmint._schema.keywords import JSON_TYPES
from toolmint._text import brief
from toolmint._tools.entries import Entry

from .._typed.symbols import Hint
from .chains import past_the_limit
from .naming import class_name

_KINDS = (*JSON_TYPES, "file")


class Source(NamedTuple):
    """One description, with its named schemas as the package knows them."""

    label: str
    named: Mapping[str, "Spot"]


@dataclass(frozen=True, eq=False)
class Spot:
    """A schema and where it is written, which alone decides the name of its class."""

    node: dict[str, Any]
    source: Source
    tool: str
    """Empty inside a named schema."""
    path: Path
    hint: Hint

    @cached_property
    def key(self) -> str:
        return quote(self.tool + pointer(self.path), safe="")

    def get(self, keyword: str, kind: type) -> Any:
        value = self.node.get(keyword)
        return value if isinstance(value, kind) else kind()

    def at(self, *steps: str | int, hint: Hint | None = None) -> Self:
        node: Any = self.node
        for step in steps:
            node = node[step]
        node = node if isinstance(node, dict) else {}
        return type(self)(node, self.source, self.tool, (*self.path, *steps), hint or self.hint)

    def each(self, keyword: str) -> list[Self]:
        if keyword not in self.node:
            return []
        return [self.at(keyword, index) for index in range(len(self.get(keyword, list)))]

    @cached_property
    def target(self) -> "Spot | None":
        reference = self.get("$ref", str)
        return self.source.named.get(name_in(reference)) if reference else None

    @cached_property
    def included(self) -> list[Self]:
        """Its `allOf`, and the member of a union that has only one besides null."""
        members = self._members
        return [*self.each("allOf"), *(members if len(members) == 1 else ())]

    @cached_property
    def inline_parts(self) -> list[Self]:
        """Itself, and all that it includes without a reference."""
        return [self, *(part for each in self.included for part in each.inline_parts)]

    @cached_property
    def parts(self) -> list["Spot"]:
        """All that hold for the same value. What is included comes before what includes it."""
        found: list[Spot] = []
        seen: set[str] = set()
        pending: list[tuple[Spot, bool]] = [(self, False)]
        while pending:
            spot, is_ready = pending.pop()
            if is_ready:
                found.append(spot)
            elif spot.key not in seen:
                seen.add(spot.key)
                included = [*filter(None, [spot.target]), *spot.included]
                pending += [(spot, True), *((each, False) for each in reversed(included))]
        return found

    @property
    def branches(self) -> list[Self]:
        """Those of its union, unless they only add rules to a type that is given beside them."""
        members = self._members
        return members if len(members) > 1 and all(each.has_shape for each in members) else []

    @cached_property
    def _members(self) -> list[Self]:
        return [each for each in self.each("oneOf") or self.each("anyOf") if not each._is_null]

    @property
    def _is_null(self) -> bool:
        """OpenAPI 3.0 has no type for null, so some write a member that is only `nullable`."""
        return self.kinds == ["null"] or (self.node.get("nullable") is True and not self.has_shape)

    @property
    def has_shape(self) -> bool:
        return not SHAPE.isdisjoint(self.node)

    @cached_property
    def kinds(self) -> list[str]:
        return [kind for kind in stated_types(self.node) if kind in _KINDS]

    @property
    def values(self) -> list[Any]:
        return [self.node["const"]] if "const" in self.node else self.get("enum", list)

    @property
    def may_be_null(self) -> bool:
        others = (*self.each("oneOf"), *self.each("anyOf"))
        is_member = any(each._is_null for each in others)
        is_listed = "null" in self.kinds or None in self.values
        return self.node.get("nullable") is True or is_listed or is_member


def sources_of(entries: Iterable[Entry], report: Report) -> dict[str, Source]:
    """By tool. Descriptions that refer to one schema in a common file share it."""
    tables: dict[int, list[Entry]] = {}
    for entry in entries:
        if entry.operation:
            tables.setdefault(id(entry.operation.named), []).append(entry)
    sources: dict[str, Source] = {}
    by_origin: dict[object, Spot] = {}
    taken: set[str] = set()
    for group in sorted(tables.values(), key=lambda group: group[0].label):
        first, named = group[0], dict[str, Spot]()
        assert first.operation is not None
        source, schemas = Source(first.label, named), first.operation.named
        corrected = _corrections(group, report)
        nodes = {name: each.schema for name, each in schemas.items()} | corrected
        for name in past_the_limit(nodes):
            nodes[name] = {}
            message = (
                f"{brief(name)} starts a chain of over {MAX_CHAIN} schemas, so it is not typed"
            )
            report.at(first.label).add("untyped-result", message, "Flatten the chain.")
        for name, node in nodes.items():
            origin = (schemas[name].origin if name in schemas else None) or object()
            if name in corrected or origin not in by_origin:
                own = name
                while own in taken:
                    own = f"{first.file.name.partition('.')[0] if first.file else 'other'}.{own}"
                path, hint = ("outputSchema", "$defs", own), Hint((class_name(own),))
                by_origin[origin] = Spot(
                    node if isinstance(node, dict) else {}, source, "", path, hint
                )
            named[name] = by_origin[origin]
        taken |= {str(spot.path[-1]) for spot in named.values()}
        sources |= dict.fromkeys((entry.name for entry in group), source)
    return sources


def _corrections(entries: list[Entry], report: Report) -> dict[str, Any]:
    """A named schema has one class, so a patch of it holds for every tool."""
    found: dict[str, tuple[str, Any]] = {}
    for entry in entries:
        for name, schema in entry.operation.corrected.items() if entry.operation else ():
            tool, known = found.setdefault(name, (entry.name, schema))
            if known != schema:
                message = f"the patches of {tool} change the result schema {brief(name)} otherwise"
                remedy = "Patch it under one tool: that holds for all."
                report.at(entry.label, entry.name).add("bad-patch", message, remedy)
    return {name: schema for name, (_, schema) in found.items()}
