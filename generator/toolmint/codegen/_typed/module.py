"""Collect the declarations of one module, named and in the order they are written."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from toolmint._schema.keywords import map_subschemas
from toolmint._schema.queries import json_types

from .._ir import Alias, Class, ClassField, Declaration, TypeSchema
from .builder import TypeBuilder
from .objects import documented, is_class
from .scalars import or_null
from .symbols import (
    AliasSymbol,
    ClassSymbol,
    Hint,
    Symbol,
    choose_names,
    in_order_of_use,
    key_of,
    parts_of,
)

_MAX_MODELS = 10_000

_ROOT = "Result"


class Declarations:
    def __init__(self, key_prefix: str = "T") -> None:
        self._key_prefix = key_prefix
        self._symbols: dict[str, Symbol] = {}
        self._roots: list[Symbol] = []

    def add_model(
        self,
        schema: dict[str, Any],
        name: str,
        stem: str,
        doc: str,
        schema_constant: str,
        renamed: Mapping[str, str],
    ) -> None:
        """Declare a class that checks itself against the schema. `stem` qualifies nested names.

        `renamed` says what to call the types of some keys.
        """
        model = TypeBuilder(schema, self._symbols, self._key_prefix).objects.root_class(
            name, Hint((stem,)), renamed
        )
        model.doc, model.schema_constant = doc, schema_constant
        model.closed = False  # The schema refuses undeclared keys, with a better message.
        self._roots.append(model)

    def add_type(self, schema: dict[str, Any], name: str, doc: str, schema_constant: str) -> None:
        """Declare a model if the schema is one kind of object, and otherwise an alias."""
        types = TypeBuilder(schema, self._symbols, self._key_prefix)
        options = types.alternatives.of([schema])
        layouts = {tuple(id(node) for node in each if node.get("properties")) for each in options}
        if len(layouts) == 1 and all(json_types(o) == ["object"] and is_class(o) for o in options):
            self.add_model(schema, name, name, doc, schema_constant, {})
            return
        result = or_null(types.type_of([schema], Hint((name,)), 0), types.allows_null([schema]))
        alias = self._symbols.get(key_of(result) or "")
        if not isinstance(alias, AliasSymbol):
            alias = types.new_alias(Hint((name,)))
            alias.type = result
        alias.fixed_name, alias.doc = name, doc
        self._roots.append(alias)

    def finish(self, taken: Collection[str] = ()) -> tuple[Declaration, ...]:
        drop_endless_defaults(self._symbols)
        ordered = in_order_of_use(self._roots, self._symbols)
        names = choose_names(ordered, taken)
        return tuple(_frozen(symbol, names[symbol.key]) for symbol in ordered)


def _telling(field: ClassField, owner: ClassSymbol) -> ClassField:
    """Let a field show which member of a union its class is, on the way out and on the way in."""
    is_tag = field.default is not None and field.type == {"enum": [field.default.value]}
    return replace(field, is_tag=is_tag, rules=owner.unshown_rules.get(field.wire_name) or None)


def _frozen(symbol: Symbol, name: str) -> Declaration:
    if isinstance(symbol, AliasSymbol):
        return Alias(symbol.key, name, symbol.doc, symbol.type, symbol.discriminator)
    assert isinstance(symbol, ClassSymbol)
    fields = tuple(symbol.fields)
    if symbol.needs_telling_apart:
        fields = tuple(_telling(field, symbol) for field in fields)
    return Class(symbol.key, name, symbol.doc, fields, symbol.closed, symbol.schema_constant)


def drop_endless_defaults(symbols: dict[str, Symbol]) -> None:
    """Drop defaults that Pydantic could never finish building. The field's docstring keeps them.

    A default that is a model gets that model's own defaults, and so on, perhaps for ever.
    """
    counter, endless = _Counter(symbols), []
    for model in (each for each in symbols.values() if isinstance(each, ClassSymbol)):
        for index, field in enumerate(model.fields):
            if field.default and counter.in_default(model, field) > _MAX_MODELS:
                endless.append((model, index, field, field.default.value))
    for model, index, field, value in endless:
        doc = documented(field.doc, [], [value])
        model.fields[index] = replace(field, default=None, doc=doc)


class _Counter:
    """Counts the models that building a value makes."""

    def __init__(self, symbols: dict[str, Symbol]) -> None:
        self._symbols = symbols
        self._known: dict[tuple[str, str], float] = {}

    def in_default(self, model: ClassSymbol, field: ClassField) -> float:
        if not (field.default and field.default.needs_parsing):
            return 0
        if (key := (model.key, field.name)) not in self._known:
            self._known[key] = math.inf  # Meeting it again on the way means that it never ends.
            self._known[key] = self._in_value(field.default.value, field.type, frozenset())
        return self._known[key]

    def _in_value(self, value: Any, kind: TypeSchema, aliases: frozenset[str]) -> float:
        if not isinstance(value, dict | list):
            return 0
        symbol = self._symbols.get(key_of(kind) or "")
        if isinstance(symbol, ClassSymbol):
            return self._in_model(value, symbol) if isinstance(value, dict) else 0
        if isinstance(symbol, AliasSymbol):
            is_new = symbol.key not in aliases
            return self._in_value(value, symbol.type, aliases | {symbol.key}) if is_new else 0
        if "anyOf" in kind:
            return sum(self._in_value(value, each, aliases) for each in kind["anyOf"])
        items = value.values() if isinstance(value, dict) else value
        return sum(self._in_value(i, part, frozenset()) for i in items for part in parts_of(kind))

    def _in_model(self, value: dict[str, Any], model: ClassSymbol) -> float:
        return 1 + sum(
            (
                self._in_value(value[field.wire_name], field.type, frozenset())
                if field.wire_name in value
                else self.in_default(model, field)
            )
            for field in model.fields
        )


def inferred_declarations(
    schema: dict[str, Any], name: str, doc: str, schema_constant: str, taken: Collection[str]
) -> list[Declaration]:
    """Typed apart from the arguments, a recording cannot rename their classes."""
    module = Declarations(key_prefix="R")
    module.add_type(schema, _ROOT, doc, schema_constant)
    found = module.finish({name, *taken} - {_ROOT})
    return [replace(each, name=name) if each.name == _ROOT else each for each in found]


def undescribed(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema without its text, which the classes already hold."""
    node = map_subschemas(schema, lambda _, n: undescribed(n) if isinstance(n, dict) else n)
    return {name: value for name, value in node.items() if name not in ("title", "description")}
