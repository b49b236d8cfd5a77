"""The paths that a description's result has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolmint._tools.key_trees import KeyTree

from .._ir import TypeSchema
from .._typed.scalars import ANY
from .._typed.symbols import ClassSymbol, Symbol, key_of
from .relations import expanded


@dataclass(frozen=True)
class TypeTree:
    symbols: Mapping[str, Symbol]
    types: Sequence[TypeSchema]

    def children(self) -> Mapping[str, KeyTree]:
        found: dict[str, list[TypeSchema]] = {}
        for symbol in (self.symbols.get(key_of(each) or "") for each in self._members()):
            for field in symbol.fields if isinstance(symbol, ClassSymbol) else ():
                found.setdefault(field.wire_name, []).append(field.type)
        return {key: TypeTree(self.symbols, types) for key, types in found.items()}

    def takes_any_key(self) -> bool:
        return any(each == ANY or each.get("type") == "object" for each in self._members())

    def _members(self) -> list[TypeSchema]:
        """Those of its unions, and of the items of its lists."""
        found: list[TypeSchema] = []
        pending = list(self.types)
        for kind in pending:
            for member in expanded(kind, self.symbols):
                if member not in found:
                    found.append(member)
                    pending += [member.get("items", ANY)] * (member.get("type") == "array")
        return found
