"""What follows once all result types are known: tags, base classes and endless aliases."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from toolmint._schema.keywords import TYPE_NAMES

from .._ir import ClassField, TypeSchema
from .._typed.scalars import ANY, NULL, members_of, union
from .._typed.symbols import AliasSymbol, ClassSymbol, Symbol, key_of, parts_of

Symbols = Mapping[str, Symbol]


class Tags(NamedTuple):
    values: tuple[str, ...]
    is_stated: bool
    """Otherwise they are only presumed, and a server may well send others."""


def settle(
    symbols: Symbols, roots: Iterable[TypeSchema], told: Mapping[tuple[str, str], Tags]
) -> None:
    classes = [each for each in symbols.values() if isinstance(each, ClassSymbol)]
    aliases = [each for each in symbols.values() if isinstance(each, AliasSymbol)]
    for alias in aliases:
        _unwind(alias, symbols)
    presumed = {
        key for key, tags in told.items() if _tell(*key, tags, symbols) and not tags.is_stated
    }
    types = [*roots, *(each.type for each in aliases)]
    types += [field.type for each in classes for field in each.fields]
    unions = {_classes_in(each, symbols) for kind in types for each in _nested(kind)}
    tags = [(members, _tag_of(members, symbols)) for members in unions if len(members) > 1]
    tagged = {(member.key, tag) for members, tag in tags for member in members} - presumed
    for each in classes:
        each.fields = [_closed(each, field, tagged, symbols) for field in each.fields]
    for each in classes:
        each.base = each.base if _may_inherit(each, symbols) else None


def expanded(kind: TypeSchema, symbols: Symbols) -> list[TypeSchema]:
    """The members of a type, with those of its aliases in their place."""
    return [each for each in _with_aliases(kind, symbols) if not _alias_of(each, symbols)]


def _with_aliases(kind: TypeSchema, symbols: Symbols) -> list[TypeSchema]:
    found, seen = list(members_of(kind)), set()
    for each in found:
        if (alias := _alias_of(each, symbols)) and alias.key not in seen:
            seen.add(alias.key)
            found += members_of(alias.type)
    return found


def _alias_of(kind: TypeSchema, symbols: Symbols) -> AliasSymbol | None:
    symbol = symbols.get(key_of(kind) or "")
    return symbol if isinstance(symbol, AliasSymbol) else None


def _tell(owner: str, key: str, tags: Tags, symbols: Symbols) -> bool:
    """Give a field of plain text a discriminator's values. Says whether there was such a field."""
    symbol = symbols[owner]
    assert isinstance(symbol, ClassSymbol)
    for index, field in enumerate(symbol.fields):
        members, known = expanded(field.type, symbols), _known_values(field, symbols)
        # The enum of a base lists the tags of all its subtypes.
        is_wider = not known or {*tags.values} < {*known}
        if field.wire_name == key and {"type": "string"} in members and is_wider:
            rest = [each for each in members if "enum" not in each]
            symbol.fields[index] = replace(
                field, type=union([{"enum": [*tags.values]}, *rest]) or ANY
            )
            return True
    return False


def _unwind(alias: AliasSymbol, symbols: Symbols) -> None:
    """Python has no union that is a member of itself, and no `None | None`."""
    if alias.reference in _with_aliases(alias.type, symbols):
        alias.type = union(expanded(alias.type, symbols)) or ANY
    if alias.type == NULL:
        alias.type = ANY


def _nested(kind: TypeSchema) -> Iterator[TypeSchema]:
    yield kind
    for member in members_of(kind):
        for part in parts_of(member):
            yield from _nested(part)


def _classes_in(kind: TypeSchema, symbols: Symbols) -> tuple[ClassSymbol, ...]:
    found = (symbols.get(key_of(each) or "") for each in expanded(kind, symbols))
    return tuple(dict.fromkeys(each for each in found if isinstance(each, ClassSymbol)))


def _known_values(field: ClassField, symbols: Symbols) -> list[Any]:
    members = expanded(field.type, symbols)
    values = [value for each in members for value in each.get("enum", ())]
    plain = {each.get("type") for each in members if "enum" not in each and each != NULL}
    return values if plain <= {TYPE_NAMES[type(value)] for value in values} else []


def _tag_of(members: tuple[ClassSymbol, ...], symbols: Symbols) -> str | None:
    """The key whose values tell the most members apart."""
    listed: dict[str, set[frozenset[str]]] = {}
    for field in (field for member in members for field in member.fields):
        if values := _known_values(field, symbols):
            listed.setdefault(field.wire_name, set()).add(frozenset(map(repr, values)))
    fit = [
        key
        for key, groups in listed.items()
        if len(groups) > 1 and all(one.isdisjoint(other) for one, other in combinations(groups, 2))
    ]
    return max(fit, key=lambda key: (len(listed[key]), -sum(map(len, listed[key]))), default=None)


def _closed(
    owner: ClassSymbol, field: ClassField, tagged: set[tuple[str, str | None]], symbols: Symbols
) -> ClassField:
    """A tag's one value makes the class what it is, and a required flag can gain no other."""
    values = _known_values(field, symbols)
    is_tag = (owner.key, field.wire_name) in tagged
    if len(values) != 1 or not (is_tag or (field.required and isinstance(values[0], bool))):
        return field
    if is_tag and isinstance(values[0], str):
        owner.tags[field.wire_name] = values
    null = NULL if NULL in expanded(field.type, symbols) else None
    return replace(field, type=union([{"enum": values}, null]) or ANY)


def _may_inherit(symbol: ClassSymbol, symbols: Symbols) -> bool:
    """mypy lets a subclass only narrow the fields of its base."""
    base = ancestor = symbols.get(symbol.base or "")
    seen = {symbol.key}
    while isinstance(ancestor, ClassSymbol):
        if ancestor.key in seen:
            return False
        seen.add(ancestor.key)
        ancestor = symbols.get(ancestor.base or "")
    own = {field.name: field for field in symbol.fields}
    return isinstance(base, ClassSymbol) and all(
        field.name in own and _narrows(own[field.name], field, symbols) for field in base.fields
    )


def _narrows(field: ClassField, inherited: ClassField, symbols: Symbols) -> bool:
    wider = expanded(inherited.type, symbols) + [NULL] * (not inherited.required)

    def fits(member: TypeSchema) -> bool:
        kinds = [{"type": TYPE_NAMES[type(value)]} for value in member.get("enum", ())]
        return member in wider or ANY in wider or bool(kinds and all(k in wider for k in kinds))

    is_same_key = field.wire_name == inherited.wire_name
    is_as_sure = field.required or not inherited.required
    return is_same_key and is_as_sure and all(map(fits, expanded(field.type, symbols)))
