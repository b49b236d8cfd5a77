"""Work out the Python type of each schema of a reply."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolmint._catalog.openapi.replies import name_in
from toolmint._json import pointer
from toolmint._schema.keywords import TYPE_NAMES

from .._ir import ClassField, TypeSchema
from .._naming import field_names, pascal_case
from .._typed.objects import documented
from .._typed.scalars import ANY, literals, members_of, or_null, union
from .._typed.symbols import AliasSymbol, ClassSymbol, Hint, Symbol, key_of
from .relations import Tags
from .spots import Spot

_HOLDING = {"array": "items", "object": "additionalProperties"}
_MAX_TITLE_WORDS, _MAX_TITLE = 4, 50
_DECLARING = {"properties", "$ref", "allOf", "anyOf", "oneOf"}


class ResultBuilder:
    """Declarations are filled in from a queue, since references lead on for hundreds of steps."""

    def __init__(self) -> None:
        self.symbols: dict[str, Symbol] = {}
        self.tags: dict[tuple[str, str], Tags] = {}
        """What discriminators say, by the key of a class and that of its field."""
        self._queue: deque[tuple[Symbol, Spot, list[Spot]]] = deque()

    def root(self, spot: Spot) -> TypeSchema:
        """The type of a tool's result. All that it uses is then in `symbols`."""
        result = self._type(spot)
        while self._queue:
            symbol, own, parts = self._queue.popleft()
            if isinstance(symbol, ClassSymbol):
                symbol.fields = self._fields(symbol, parts)
            elif isinstance(symbol, AliasSymbol):
                symbol.type = self._type(own)
        return result

    def _type(self, spot: Spot) -> TypeSchema:
        """It recurses only into what is written inside the spot, and so always ends."""
        parts = spot.inline_parts if _lone_target(spot) else spot.parts
        return _or_null(self._solid_type(spot), parts)

    def _solid_type(self, spot: Spot) -> TypeSchema | None:
        if target := _lone_target(spot):
            return self._named(target)
        parts = spot.parts
        kinds = _kinds(parts)
        if values := _values(parts):
            return _open_enum(values, kinds)
        if holder := _union_in(parts):
            return self._union(spot, holder, parts)
        if not kinds:
            return None if spot.kinds == ["null"] else ANY
        return union(self._of_kind(kind, spot, parts) for kind in kinds)

    def _union(self, spot: Spot, holder: Spot, parts: list[Spot]) -> TypeSchema | None:
        """Fields that stand beside a union are fields of each of its members."""
        shared = [each for each in parts if each.get("properties", dict)]
        lender = _lender(spot, holder)
        if lender and not shared:
            return self._named(lender)
        members = []
        for index, branch in enumerate(_leaves(holder) if shared else holder.branches):
            member = replace(branch, hint=replace(branch.hint, is_member=True))
            is_inside = not lender and branch.path[:-2] == holder.path
            target = _lone_target(member)
            if target and _keys(shared) <= _keys(target.parts):
                kind = _or_null(self._named(target), member.inline_parts)
            elif shared and _kinds(member.parts) in ([], ["object"]):
                home = replace(member, tool=spot.tool, hint=replace(spot.hint, is_member=True))
                home = home if is_inside else replace(home, path=(*spot.path, "$ref", index))
                kind = self._class(home, [*shared, *member.parts])
            elif is_inside:
                kind = self._type(member)
            else:
                continue
            members.append(kind)
            self._note_tags(kind, holder, target)
        return union(members)

    def _note_tags(self, member: TypeSchema, holder: Spot, target: Spot | None) -> None:
        """Where a discriminator maps no value to a named schema, its name is the value."""
        given, symbol = holder.get("discriminator", dict), self.symbols.get(
            key_of(members_of(member)[0]) or ""
        )
        key, mapping = given.get("propertyName"), given.get("mapping")
        if isinstance(symbol, ClassSymbol) and isinstance(key, str) and target:
            pairs = mapping.items() if isinstance(mapping, dict) else ()
            named = holder.source.named
            mapped = [tag for tag, it in pairs if named.get(name_in(str(it))) is target]
            tags = Tags(tuple(mapped or [str(target.path[-1])]), is_stated=bool(mapped))
            self.tags.setdefault((symbol.key, key), tags)

    def _named(self, target: Spot) -> TypeSchema:
        if _is_class(target):
            return _or_null(self._class(target, target.parts), target.parts)
        if target.key not in self.symbols:
            self._declare(AliasSymbol(target.key, target.hint), target, [])
        return self.symbols[target.key].reference

    def _of_kind(self, kind: str, spot: Spot, parts: list[Spot]) -> TypeSchema:
        if kind == "object" and _keys(parts):
            # Beside another type in a named schema, it leaves that name to their alias.
            if isinstance(self.symbols.get(spot.key), AliasSymbol):
                spot = replace(spot, path=(*spot.path, "type"), hint=_hint_inside(spot, "Object"))
            return self._class(spot, parts)
        keyword = _HOLDING.get(kind, "")
        holder = next((each for each in reversed(parts) if each.get(keyword, dict)), None)
        if not keyword or holder is None or "prefixItems" in holder.node:
            return {"type": kind}
        if lender := _lender(spot, holder):
            return self._named(lender)
        held = self._type(
            holder.at(keyword, hint=_hint_inside(holder, "Item" if kind == "array" else "Value"))
        )
        # .NET and Java spell a map of any values as one of bare objects.
        is_any = kind == "object" and {"type": "object"} in members_of(held)
        return {"type": kind} if is_any else {"type": kind, keyword: held}

    def _class(self, spot: Spot, parts: list[Spot]) -> TypeSchema:
        """Declare it, and the line of its bases."""
        each: Spot | None = spot
        while each and each.key not in self.symbols:
            title = each.get("title", str)
            is_short = len(title.split()) <= _MAX_TITLE_WORDS and len(title) <= _MAX_TITLE
            symbol = ClassSymbol(each.key, each.hint, title=title if is_short else "")
            self._declare(symbol, each, parts if each is spot else each.parts)
            targets = (part.target for part in each.inline_parts)
            each = next((target for target in targets if target and _is_class(target)), None)
            symbol.base = each.key if each else None
        return self.symbols[spot.key].reference

    def _declare(self, symbol: Symbol, spot: Spot, parts: list[Spot]) -> None:
        symbol.tool, symbol.file, symbol.path = spot.tool, spot.source.label, spot.path
        # A field that holds a class has the text already.
        symbol.doc = "" if spot.path[-2:-1] == ("properties",) else _description(spot)
        self.symbols[symbol.key] = symbol
        self._queue.append((symbol, spot, parts))

    def _fields(self, owner: ClassSymbol, parts: list[Spot]) -> list[ClassField]:
        """Of two declarations of a key, the one that refines the other holds."""
        declared: dict[str, list[Spot]] = {}
        for part in parts:
            is_own = part.path[: len(owner.path)] == owner.path and part.tool == owner.tool
            path = owner.hint.path if is_own else part.hint.path
            for key in part.get("properties", dict):
                hint = Hint((*path, pascal_case(key) or "Value"), owner=owner.key if is_own else "")
                declared.setdefault(key, []).append(part.at("properties", key, hint=hint))
        required = _required(parts)
        fields = []
        for key, name in field_names(declared).items():
            spot = next((each for each in declared[key][::-1] if each.has_shape), declared[key][0])
            is_secret = any(each.node.get("writeOnly") is True for each in spot.parts)
            is_required = key in required and not is_secret
            kind = self._refined(spot, declared[key], owner) or self._type(spot)
            doc, place = _field_doc(spot), pointer(spot.path)
            fields.append(ClassField(name, key, kind, is_required, False, None, doc, place=place))
        return fields

    def _refined(self, last: Spot, every: list[Spot], owner: ClassSymbol) -> TypeSchema | None:
        """An object to which a class adds fields keeps those that it had."""
        if len(every) == 1 or last.hint.owner != owner.key or not all(map(_is_object, every)):
            return None
        parts = [part for each in every for part in each.parts]
        if _keys(parts) == _keys(last.parts):
            return None
        return _or_null(self._class(last, parts), last.parts)


def _or_null(kind: TypeSchema | None, parts: list[Spot]) -> TypeSchema:
    return or_null(kind, any(each.may_be_null for each in parts))


def _leaves(holder: Spot) -> list[Spot]:
    """Its members, with those of a member that is itself a union in its place."""
    found, seen, pending = [], {holder.key}, holder.branches[::-1]
    while pending:
        member = pending.pop()
        inner = _union_in(member.parts)
        if inner is None or _keys(member.parts):
            found.append(member)
        elif inner.key not in seen:
            seen.add(inner.key)
            pending += inner.branches[::-1]
    return found


def _lone_target(spot: Spot) -> Spot | None:
    """The named schema that it refers to, if it adds nothing that a type could show."""
    parts = spot.inline_parts
    targets = [target for each in parts if (target := each.target)]
    adds = any(
        each.get("properties", dict) or each.get("items", dict) or each.values or each.branches
        for each in parts
    )
    if adds or len(targets) != 1:
        return None
    if not (required := _required(parts)):
        return targets[0]
    included = targets[0].parts
    return None if required & _keys(included) - _required(included) else targets[0]


def _required(parts: list[Spot]) -> set[str]:
    return {str(key) for part in parts for key in part.get("required", list)}


def _is_class(spot: Spot) -> bool:
    return _is_object(spot) and not _lone_target(spot)


def _is_object(spot: Spot) -> bool:
    """One kind of object, with fields."""
    parts = spot.parts
    has_fields = _kinds(parts) == ["object"] and bool(_keys(parts))
    return has_fields and not (_values(parts) or _union_in(parts))


def _lender(spot: Spot, part: Spot) -> Spot | None:
    """The named schema through which it has this part. `None` if the part is its own."""
    own = spot.inline_parts
    if any(each.key == part.key for each in own):
        return None
    targets = filter(None, (each.target for each in own))
    return next(target for target in targets if any(each.key == part.key for each in target.parts))


def _hint_inside(holder: Spot, step: str) -> Hint:
    """Directly in a named schema it is a step of its own, or its name could be another schema's."""
    if len(holder.hint.path) == 1 and not holder.tool:
        return replace(holder.hint, path=(*holder.hint.path, step))
    return holder.hint.item() if step == "Item" else holder.hint.part(step)


def _keys(parts: Sequence[Spot]) -> set[str]:
    return {key for each in parts for key in each.get("properties", dict)}


def _kinds(parts: list[Spot]) -> list[str]:
    """The last `type`, or else what the other keywords imply."""
    stated = [each.kinds for each in reversed(parts) if "type" in each.node]
    stated += [each.kinds for each in reversed(parts)]
    return [kind for kind in dict.fromkeys(next(filter(None, stated), ())) if kind != "null"]


def _values(parts: list[Spot]) -> list[Any]:
    values = next((each.values for each in reversed(parts) if each.values), [])
    is_plain = not any(isinstance(value, dict | list) for value in values)
    return [value for value in values if value is not None] if is_plain else []


def _open_enum(values: list[Any], kinds: list[str]) -> TypeSchema | None:
    """Servers add values, so the plain type stands beside the known ones."""
    kinds = [kind for kind in kinds if kind not in ("array", "object")]
    kinds = kinds or [TYPE_NAMES[type(value)] for value in values]
    known = literals(value for value in values if TYPE_NAMES[type(value)] in kinds)
    return union([known, *({"type": kind} for kind in kinds)])


def _union_in(parts: list[Spot]) -> Spot | None:
    """A base that lists its subtypes is no union for a subtype, which has made that choice."""
    keys, has_fields = {each.key for each in parts}, bool(_keys(parts))
    for part in reversed(parts):
        branches = part.branches
        is_chosen = any(each.target and each.target.key in keys for each in branches)
        declares = any(_DECLARING & each.node.keys() for each in branches)
        if branches and not (has_fields and (is_chosen or not declares)):
            return part
    return None


def _description(spot: Spot) -> str:
    return next(filter(None, (each.get("description", str) for each in spot.inline_parts)), "")


def _field_doc(spot: Spot) -> str:
    notes: dict[str, Any] = {"deprecated": spot.node.get("deprecated") is True}
    if name := spot.get("format", str):
        notes["format"] = name
    return documented(_description(spot), [notes], [])
