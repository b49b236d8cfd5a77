"""Divide a package's result types between `models` and the modules of its tools."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from toolmint._problems import Report
from toolmint._tools.entries import Entry
from toolmint._tools.key_trees import KeyTree, checked
from toolmint._tools.shape import Shape

from .._ir import Alias, Class, Declaration, Results, TypeSchema
from .._typed.builder import name_variants
from .._typed.symbols import (
    RESERVED,
    AliasSymbol,
    ClassSymbol,
    Hint,
    Symbol,
    choose_names,
    in_order_of_use,
    key_of,
    keys_used,
    uses,
)
from .builder import ResultBuilder
from .key_trees import TypeTree
from .naming import shared_names
from .relations import settle
from .spots import Spot, sources_of

_ROOT = "Result"


@dataclass(frozen=True)
class ToolResult:
    """Its own classes get their names only after those of the tool's arguments have theirs."""

    root: Symbol
    symbols: Mapping[str, Symbol]
    """The tool's own, and the bases of those."""
    imported: Mapping[str, str]

    def named(self, name: str, doc: str, taken: Collection[str]) -> Results:
        ordered = [each for each in in_order_of_use([self.root], self.symbols) if each.tool]
        aliases = _aliases(self.imported, {name, *taken})
        names = choose_names(ordered, {name, *taken, *aliases.values()} - {_ROOT})
        names[self.root.key] = name
        found = [_frozen(each, names[each.key], self.symbols) for each in ordered]
        found[-1] = replace(found[-1], doc=self.root.doc or doc)
        return Results(tuple(found), self.imported, aliases)


@dataclass(frozen=True)
class PackageResults:
    tools: Mapping[str, ToolResult]
    """By source name."""
    models: tuple[Declaration, ...]
    symbols: Mapping[str, Symbol]
    """Those of `models` and of the tools, by key."""

    @cached_property
    def names(self) -> dict[str, str]:
        """Those in `models`, by key."""
        return {each.key: each.name for each in self.models}

    def key_tree(self, tool: str) -> KeyTree | None:
        if tool not in self.tools:
            return None
        root = self.tools[tool].root
        return TypeTree(
            self.symbols, [root.type if isinstance(root, AliasSymbol) else root.reference]
        )

    def with_checked_paths(self, tool: str, shape: Shape) -> Shape:
        tree = self.key_tree(tool) if shape.result else None
        return checked(shape, "result", tree) if tree else shape


def results_of(entries: Sequence[Entry], report: Report) -> PackageResults:
    builder, sources = ResultBuilder(), sources_of(entries, report)
    roots: dict[str, TypeSchema] = {}
    for entry in entries:
        if entry.operation and isinstance(node := entry.body.get("outputSchema"), dict):
            spot = Spot(node, sources[entry.name], entry.name, ("outputSchema",), Hint((_ROOT,)))
            roots[entry.name] = builder.root(spot)
    symbols = builder.symbols
    settle(symbols, roots.values(), builder.tags)
    reached = in_order_of_use(
        (symbols[k] for each in roots.values() for k in keys_used(each)), symbols
    )
    shared = {each.key: each for each in reached if not each.tool}
    names = shared_names(shared.values())
    own: dict[str, list[Symbol]] = {}
    for symbol in reached:
        own.setdefault(symbol.tool, []).append(symbol)
    tools = {
        tool: _tool_result(tool, root, own.get(tool, []), symbols, names)
        for tool, root in roots.items()
    }
    models = (_frozen(each, names[each.key], symbols) for each in _in_reading_order(shared, names))
    return PackageResults(tools, tuple(models), symbols)


def _aliases(imported: Mapping[str, str], taken: Collection[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    busy = {*taken, *RESERVED}
    for key, name in imported.items():
        while name in busy or (name != imported[key] and name in imported.values()):
            name += "Model"
        busy.add(names.setdefault(key, name))
    return names


def _tool_result(
    tool: str,
    kind: TypeSchema,
    own: list[Symbol],
    symbols: Mapping[str, Symbol],
    names: Mapping[str, str],
) -> ToolResult:
    root = next((each for each in own if each.key == key_of(kind)), None)
    if root is None:
        root = AliasSymbol("root", Hint((_ROOT,)), tool=tool, path=("outputSchema",), type=kind)
        own = [*own, root]
    root.fixed_name = _ROOT
    _hint_at_names(each for each in own if isinstance(each, ClassSymbol) and each is not root)
    bases = [symbols[each.base] for each in own if isinstance(each, ClassSymbol) and each.base]
    used = sorted({key for each in own for key in uses(each, symbols)} & names.keys())
    return ToolResult(
        root, {each.key: each for each in (*own, *bases)}, {k: names[k] for k in used}
    )


def _hint_at_names(classes: Iterable[ClassSymbol]) -> None:
    """By a title or a tag, as the classes of arguments are named."""
    unions: dict[Hint, list[ClassSymbol]] = {}
    for each in classes:
        if each.title:
            each.hint = each.hint.called(each.title)
        else:
            unions.setdefault(each.hint, []).append(each)
    for members in unions.values():
        name_variants(members, is_whole_union=False)


def _in_reading_order(shared: Mapping[str, Symbol], names: Mapping[str, str]) -> list[Symbol]:
    """Classes and then aliases, by name, so that a new one moves no other.

    Only a base, and what an alias holds, must come before its use.
    """

    def needs(symbol: Symbol, symbols: Mapping[str, Symbol]) -> list[str]:
        if isinstance(symbol, ClassSymbol):
            return [symbol.base] if symbol.base else []
        return uses(symbol, symbols)

    by_name = sorted(shared.values(), key=lambda it: (isinstance(it, AliasSymbol), names[it.key]))
    return in_order_of_use(by_name, shared, needs)


def _frozen(symbol: Symbol, name: str, symbols: Mapping[str, Symbol]) -> Declaration:
    if isinstance(symbol, AliasSymbol):
        return Alias(symbol.key, name, symbol.doc, symbol.type, None)
    assert isinstance(symbol, ClassSymbol)
    fields = tuple(symbol.own_fields(symbols))
    return Class(symbol.key, name, symbol.doc, fields, False, None, symbol.base or "")
