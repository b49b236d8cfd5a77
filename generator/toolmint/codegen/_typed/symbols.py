"""Classes and aliases while they are being worked out, and the choice of their names.

A name is as little of the declaration's path as makes it unique in its module.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

from toolmint._json import Path

from .._ir import ClassField, TypeSchema
from .._naming import fingerprint, pascal_case, singular

RESERVED = frozenset("""
    Annotated Any Config ConfigDict DEFINITION Executor False Field Handler Literal Model None
    Nullable Policy SCHEMA Schema ToolDefinition True TypeAlias TypeAliasType TypedTool
    AfterValidator Base64 ResultModel Sent
    AttributeError BaseException ConnectionError Ellipsis Exception ImportError IndexError KeyError
    LookupError MemoryError NameError NotImplemented OSError PermissionError ReferenceError
    RuntimeError SyntaxError SystemError TimeoutError TypeError ValueError Warning
""".split())


@dataclass(frozen=True)
class Hint:
    """What to call a type: the path to it, of which only as much is used as makes it unique."""

    path: tuple[str, ...]
    is_given: bool = False
    """The last step is a title or a definition's name, and not a property's."""
    owner: str = ""
    """The key of the class whose field leads to the type."""
    is_member: bool = False
    """It is one of a union's, in a description's result."""

    def called(self, name: str) -> Self:
        is_class_name = name.isascii() and name.isalnum() and name[0].isupper()
        spelled = name if is_class_name else pascal_case(name)
        return self.ending_in(spelled, is_given=True) if spelled else self

    def ending_in(self, name: str, *, is_given: bool = False) -> Self:
        return replace(self, path=(*self.path[:-1], name), is_given=is_given)

    def item(self) -> Self:
        return self.ending_in(singular(self.path[-1]))

    def part(self, role: str = "") -> Self:
        return self.ending_in(self.path[-1] + role)


@dataclass(eq=False)
class Symbol:
    key: str
    hint: Hint
    doc: str = ""
    fixed_name: str | None = None
    # Where the schema of a description's result is written. A named one belongs to no tool.
    file: str = ""
    tool: str = ""
    path: Path = ()

    @property
    def reference(self) -> TypeSchema:
        return {"$ref": f"#/$defs/{self.key}"}


@dataclass(eq=False)
class ClassSymbol(Symbol):
    fields: list[ClassField] = field(default_factory=list)
    closed: bool = False
    tags: dict[str, list[str]] = field(default_factory=dict)
    """The required keys that take only fixed strings, with those strings."""
    keys: dict[str, str] = field(default_factory=dict)
    """Wire names to Python names, known before `fields` is complete."""
    schema_constant: str | None = None
    unshown_rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By wire name, the rules that a field's annotation leaves out."""
    needs_telling_apart: bool = False
    """It is in a union with no required tag."""
    title: str = ""
    base: str | None = None
    """The key of the class that it extends. `fields` has the inherited ones too."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """What to call the types of some keys."""

    def hint_for(self, key: str) -> Hint:
        name = self.renamed.get(key) or pascal_case(key) or "Value"
        return Hint((*self.hint.path, name), owner=self.key)

    def own_fields(self, symbols: Mapping[str, Symbol]) -> list[ClassField]:
        base = symbols.get(self.base or "")
        inherited = base.fields if isinstance(base, ClassSymbol) else []
        return [each for each in self.fields if each not in inherited]


@dataclass(eq=False)
class AliasSymbol(Symbol):
    type: TypeSchema = field(default_factory=dict)
    discriminator: str | None = None


def key_of(schema: TypeSchema) -> str | None:
    reference: str | None = schema.get("$ref")
    return reference and reference.rpartition("/")[2]


def parts_of(schema: TypeSchema) -> list[TypeSchema]:
    """The types directly inside a union, list, tuple or map."""
    held: list[Any] = [schema.get("items"), schema.get("additionalProperties")]
    held += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
    return [part for part in held if isinstance(part, dict)]


def keys_used(schema: TypeSchema) -> list[str]:
    key = key_of(schema)
    return [key] if key else [each for part in parts_of(schema) for each in keys_used(part)]


def uses(symbol: Symbol, symbols: Mapping[str, Symbol]) -> list[str]:
    """The keys that its declaration names."""
    if isinstance(symbol, AliasSymbol):
        return keys_used(symbol.type)
    assert isinstance(symbol, ClassSymbol)
    keys = [key for field in symbol.own_fields(symbols) for key in keys_used(field.type)]
    return [symbol.base, *keys] if symbol.base else keys


def in_order_of_use(
    roots: Iterable[Symbol],
    symbols: Mapping[str, Symbol],
    needs: Callable[[Symbol, Mapping[str, Symbol]], list[str]] = uses,
) -> list[Symbol]:
    """Each declaration comes after those it needs, as far as cycles allow."""
    ordered, seen = [], set()
    pending = [(root, False) for root in reversed([*roots])]
    while pending:
        symbol, is_ready = pending.pop()
        if is_ready:
            ordered.append(symbol)
        elif symbol not in seen:
            seen.add(symbol)
            pending.append((symbol, True))
            keys = reversed(needs(symbol, symbols))
            pending += [(symbols[key], False) for key in keys if key in symbols]
    return ordered


def choose_names(symbols: list[Symbol], taken: Collection[str]) -> dict[str, str]:
    """Map each symbol's key to its name."""
    names = {each.key: each.fixed_name for each in symbols if each.fixed_name}
    names |= {name: name for name in taken}
    unnamed = [each for each in symbols if not each.fixed_name]
    _award({each: each.hint.path[-1] for each in unnamed if each.hint.is_given}, names)
    # Outer declarations choose first, so that inner ones can be named after them.
    for depth in sorted({len(each.hint.path) for each in unnamed}):
        level = [each for each in unnamed if len(each.hint.path) == depth]
        namesakes = defaultdict(list)
        for each in (each for each in level if isinstance(each, ClassSymbol)):
            namesakes[each.hint.owner, each.hint.path].append(each)
        labels = {k: v for members in namesakes.values() for k, v in distinctions(members).items()}
        waiting = {
            each: _candidates(each, labels.get(each.key, ""), number, names)
            for number, each in enumerate(level, 1)
        }
        while waiting := {each: rest for each, rest in waiting.items() if each.key not in names}:
            _award({each: next(rest) for each, rest in waiting.items()}, names)
    return names


def _award(wishes: dict[Symbol, str], names: dict[str, str]) -> None:
    """A free name goes to its only claimant, or to a union over its members."""
    taken = {*RESERVED, *names.values()}
    claims = defaultdict(list)
    for symbol, wish in wishes.items():
        claims[_as_class_name(wish)].append(symbol)
    for name, claimants in claims.items():
        unions = [each for each in claimants if not isinstance(each, ClassSymbol)]
        winners = claimants if len(claimants) == 1 else unions
        if len(winners) == 1 and name not in taken:
            names[winners[0].key] = name


def _candidates(symbol: Symbol, label: str, number: int, names: dict[str, str]) -> Iterator[str]:
    hint = symbol.hint
    yield hint.path[-1]
    own = hint.path[-1] + label
    yield own
    if symbol.tool and len(hint.path) == 1:  # A description's result that is one of several.
        yield from (f"{own}Object", f"{own}Object{number}")
    owner = names.get(hint.owner) or "".join(hint.path[:-1])
    yield owner.removesuffix("Args") + own
    yield owner + own
    for attempt in count():
        # Only members of one union, with no title and nothing in their fields to tell them apart.
        yield own + fingerprint(f"{hint.path}{symbol.key}{attempt}").capitalize()


def distinctions(members: list[ClassSymbol]) -> dict[str, str]:
    """By key, name each member of a union by the fewest features that the other members lack."""
    if len(members) == 1:
        return {members[0].key: ""}
    features = {each.key: _features(each) for each in members}
    holders = defaultdict(set)
    for key, own in features.items():
        for feature in own:
            holders[feature].add(key)
    everyone = set(features)
    return {key: _distinction(own, everyone, holders) for key, own in features.items()}


def _distinction(features: dict[str, str], alike: set[str], holders: Mapping[str, set[str]]) -> str:
    """`alike` are the members that the labels so far fit, this one among them."""
    labels: list[str] = []
    while features and len(labels) < 2:
        sharing = {feature: holders[feature] & alike for feature in features}
        rarest = min(features, key=lambda feature: len(sharing[feature]))
        if len(sharing[rarest]) == len(alike):
            break
        labels.append(features[rarest])
        alike = sharing[rarest]
    return f"With{'And'.join(labels)}" if labels else ""


def _features(symbol: ClassSymbol) -> dict[str, str]:
    """Map each feature to its label: first the keys, required ones leading, then their types."""
    fields = sorted(symbol.fields, key=lambda field: not field.required)
    keys = {field.name: pascal_case(field.name) for field in fields}
    types = {}
    for each in fields:
        value = next(iter(each.type.get("enum", ())), "")
        label = pascal_case(f"{each.type.get('type', '')} {each.name} {value}")
        types[json.dumps([each.name, each.type, each.required])] = label
    return keys | types


def _as_class_name(name: str) -> str:
    """Starting with a capital also keeps it apart from every field name."""
    return name if name[:1].isupper() and name.isidentifier() and len(name) > 1 else f"Type{name}"
