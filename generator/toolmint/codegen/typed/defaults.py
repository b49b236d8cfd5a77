"""Find defaults that Pydantic could never finish building.

A default that is a model gets that model's own defaults, and so on, perhaps for ever.
"""

import math
from dataclasses import replace
from typing import Any

from ..ir import Field, TypeSchema
from . import docs
from .symbols import AliasSymbol, ClassSymbol, Symbol, key_of, parts_of

_MAX_MODELS = 10_000


def drop_endless_defaults(symbols: dict[str, Symbol]) -> None:
    """Such a field becomes optional, and its docstring keeps the default."""
    counter, endless = _Counter(symbols), []
    for model in (each for each in symbols.values() if isinstance(each, ClassSymbol)):
        for index, field in enumerate(model.fields):
            if field.default and counter.in_default(model, field) > _MAX_MODELS:
                endless.append((model, index, field, field.default.value))
    for model, index, field, value in endless:
        doc = docs.documented(field.doc, [], [value])
        model.fields[index] = replace(field, default=None, doc=doc)


class _Counter:
    """Counts the models that building a value makes."""

    def __init__(self, symbols: dict[str, Symbol]) -> None:
        self._symbols = symbols
        self._known: dict[tuple[str, str], float] = {}

    def in_default(self, model: ClassSymbol, field: Field) -> float:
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
