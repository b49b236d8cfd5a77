"""Compare the Python types of a description's results, each class once, whoever returns it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from toolmint._diff.changes import Change, change_of, was_and_is
from toolmint._json import pointer
from toolmint._schema.keywords import TYPE_NAMES
from toolmint._text import brief, cut

from .._ir import ClassField, TypeSchema
from .._rendering.results import annotation_of, field_type
from .._results.relations import expanded
from .._typed.scalars import ANY, members_of
from .._typed.symbols import AliasSymbol, ClassSymbol, Symbol, key_of, keys_used

_MAX_TYPE = 300


class Types:
    """One version's declarations by key, and their names. Only those in `compared` are."""

    def __init__(
        self, symbols: Mapping[str, Symbol], names: Mapping[str, str], compared: Mapping[str, str]
    ) -> None:
        self.symbols, self.names = symbols, {**names, **compared}
        self.by_name = {name: symbols[key] for key, name in compared.items()}

    def spelt(self, kind: TypeSchema) -> str:
        return annotation_of(kind, self.names)


def result_changes(old: Types, new: Types, file: str, tool: str | None) -> list[Change]:
    """A field that several classes include is reported once, for the one that declares it."""
    found: dict[tuple[str, str], Change] = {}
    for name in sorted(old.by_name.keys() & new.by_name.keys()):
        now = new.by_name[name]
        for code, place, message in _Comparison(old, new).of(name, old.by_name[name], now):
            change = replace(change_of(code, now.file or file, tool, (), message), pointer=place)
            if change.severity == "warning":  # No model is shown a result's type.
                change = replace(change, severity="notice", category="safe")
            if (code, place) not in found or place.startswith(f"{pointer(now.path)}/"):
                found[code, place] = change
    return list(found.values())


_Finding = tuple[str, str, str]
"""A code, a pointer and a message."""


class _Comparison:
    def __init__(self, old: Types, new: Types) -> None:
        self._old, self._new = old, new

    def of(self, name: str, was: Symbol, now: Symbol) -> Iterator[_Finding]:
        place = pointer(now.path)
        if isinstance(was, AliasSymbol) and isinstance(now, AliasSymbol):
            yield from self._types(name, place, was.type, now.type)
        elif isinstance(was, ClassSymbol) and isinstance(now, ClassSymbol):
            yield from self._fields(name, was, now)
            if was.base and (base := self._old.names[was.base]) not in self._bases(now):
                yield "python-name-changed", place, f"{name} is no longer a subclass of {base}"
        else:
            before, after = _meaning(was, self._old), _meaning(now, self._new)
            yield "result-changed", place, f"{name} was {before}, is now {after}"

    def _bases(self, symbol: Symbol) -> Iterator[str]:
        while isinstance(symbol, ClassSymbol) and symbol.base:
            yield self._new.names[symbol.base]
            symbol = self._new.symbols[symbol.base]

    def _fields(self, owner: str, was: ClassSymbol, now: ClassSymbol) -> Iterator[_Finding]:
        olds, news = ({each.wire_name: each for each in it.fields} for it in (was, now))
        for key, field in olds.items():
            if key in news:
                yield from self._field(f"{owner}.{field.name}", field, news[key])
            else:
                yield "field-removed", field.place, f"the field {owner}.{field.name} is gone"
        for field in (each for key, each in news.items() if key not in olds):
            yield "field-added", field.place, f"the field {owner}.{field.name} is new"

    def _field(self, name: str, was: ClassField, now: ClassField) -> Iterator[_Finding]:
        if was.name != now.name:
            yield "python-name-changed", now.place, f"the field {name} is now {now.name}"
        if now.required and not was.required and field_type(was) == field_type(now):
            yield "result-narrowed", now.place, f"{name} is now required"
        yield from self._types(name, now.place, field_type(was), field_type(now))
        if was.doc != now.doc:
            texts = ([each.doc] if each.doc else [] for each in (was, now))
            yield "description-changed", f"{now.place}/description", was_and_is(
                *texts, in_full=True
            )

    def _types(self, name: str, place: str, was: TypeSchema, now: TypeSchema) -> Iterator[_Finding]:
        old, new = self._old, self._new
        before, after = old.spelt(was), new.spelt(now)
        if before == after:
            return
        words = f"{name} was {cut(before, _MAX_TYPE)}, is now {cut(after, _MAX_TYPE)}"
        if not _is_within(now, new, was, old):
            yield "result-changed", place, words
        elif gone := [old.names[k] for k in keys_used(was) if self._is_gone(old.names[k])]:
            yield "python-name-changed", place, f"{words}, and {gone[0]} is gone"
        elif not _is_within(was, old, now, new):
            yield "result-narrowed", place, words
        elif change := _change_of_values(_values(was), _values(now)):
            yield "hint-changed", place, f"{name} {change} as known values"

    def _is_gone(self, name: str) -> bool:
        return name not in self._new.names.values()


def _meaning(symbol: Symbol, types: Types) -> str:
    return (
        cut(types.spelt(symbol.type), _MAX_TYPE) if isinstance(symbol, AliasSymbol) else "a class"
    )


def _change_of_values(old: list[object], new: list[object]) -> str:
    changes = {
        "gains": [each for each in new if each not in old],
        "loses": [each for each in old if each not in new],
    }
    return " and ".join(
        f"{verb} {brief(values, 200)}" for verb, values in changes.items() if values
    )


def _values(kind: TypeSchema) -> list[object]:
    members = members_of(kind)
    inner = [value for each in members if "items" in each for value in _values(each["items"])]
    return [*(value for each in members for value in each.get("enum", ())), *inner]


def _is_within(
    inner: TypeSchema,
    ours: Types,
    outer: TypeSchema,
    theirs: Types,
    seen: frozenset[str] = frozenset(),
) -> bool:
    """Whether code that handles every value of `outer` handles those of `inner`."""
    if (pair := f"{ours.spelt(inner)} in {theirs.spelt(outer)}") in seen:
        return True
    named = {theirs.spelt(each) for each in members_of(outer) if key_of(each)}
    # An alias that both name is compared by itself.
    rest = [each for each in members_of(inner) if ours.spelt(each) not in named]
    wider = expanded(outer, theirs.symbols)

    def fits(member: TypeSchema, other: TypeSchema) -> bool:
        if other == ANY or key_of(member) or key_of(other):
            return other == ANY or ours.spelt(member) == theirs.spelt(other)
        if "enum" in member:
            return all(
                value in other.get("enum", ()) or TYPE_NAMES[type(value)] == other.get("type")
                for value in member["enum"]
            )
        kinds = (member.get("type"), other.get("type"))
        if kinds[0] not in ("array", "object") or kinds[0] != kinds[1]:
            return kinds == ("integer", "number") or (kinds[0] == kinds[1] and bool(kinds[0]))
        held = "items" if kinds[0] == "array" else "additionalProperties"
        return _is_within(member.get(held, ANY), ours, other.get(held, ANY), theirs, seen | {pair})

    members = expanded({"anyOf": rest}, ours.symbols)
    return all(any(fits(member, other) for other in wider) for member in members)
