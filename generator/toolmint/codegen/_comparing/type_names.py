"""Walk two versions of a tool's module side by side, for the names that callers lose."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from toolmint._diff.changes import Change
from toolmint._json import Path, pointer
from toolmint._text import brief

from .._ir import Alias, Class, Declaration, TypeSchema
from .._jobs import ToolModule
from .._typed.symbols import key_of

Lost = tuple[Path, str]
"""The place in the tool's entry, and what became of the name there."""
_Use = tuple[Path, Declaration]
"""A declaration, and the steps to it through lists, tuples and maps."""


def changed_names(old: ToolModule, new: ToolModule, known: Sequence[Change]) -> list[Lost]:
    return list(_Walk(_ModuleNames(old), _ModuleNames(new), known).run())


class _ModuleNames:
    def __init__(self, module: ToolModule) -> None:
        self.by_key = {each.key: each for each in module.declarations}
        self.by_name = {each.name: each for each in module.declarations}
        exports = module.exports
        whole, part = self.by_name[exports.handler_type], self.by_name[exports.args_type]
        assert isinstance(whole, Class) and isinstance(part, Class)
        if whole is not part:  # Binding splits the class, and is reported as such.
            self.by_key[whole.key] = replace(part, key=whole.key, fields=part.fields + whole.fields)
        self.roots = {"inputSchema": self.by_key[whole.key]}
        if module.tool.output:
            self.roots["outputSchema"] = self.by_name[exports.result_type]

    def uses(self, schema: TypeSchema) -> list[_Use]:
        """The classes and aliases that a type names, looking through the aliases."""
        found: dict[str, _Use] = {}
        pending: deque[tuple[Path, TypeSchema]] = deque([((), schema)])
        while pending:
            steps, each = pending.popleft()
            if (key := key_of(each)) and key not in found:
                found[key] = steps, (declaration := self.by_key[key])
                pending += [(steps, declaration.type)] if isinstance(declaration, Alias) else []
            pending += [(steps, member) for member in each.get("anyOf", ())]
            for index, slot in enumerate(each.get("prefixItems", ())):
                pending.append(((*steps, "prefixItems", index), slot))
            for keyword in ("items", "additionalProperties"):
                if isinstance(each.get(keyword), dict):
                    pending.append(((*steps, keyword), each[keyword]))
        return list(found.values())


class _Walk:
    def __init__(self, old: _ModuleNames, new: _ModuleNames, known: Sequence[Change]) -> None:
        self._old, self._new = old, new
        self._broken = [f"{each.pointer}/" for each in known if each.severity == "error"]
        self._pending: deque[tuple[Path, TypeSchema, TypeSchema]] = deque()
        self._seen: set[tuple[str, str | None]] = set()

    def run(self) -> Iterator[Lost]:
        for side, root in self._old.roots.items():
            if other := self._new.roots.get(side):
                self._pending.append(((side,), {"$ref": root.key}, {"$ref": other.key}))
        while self._pending:
            yield from self._types(*self._pending.popleft())

    def _types(self, path: Path, old: TypeSchema, new: TypeSchema) -> Iterator[Lost]:
        olds = self._old.uses(old)
        successors = _successors(olds, self._new.uses(new))
        for steps, was in olds:
            now, place = successors.get(was.key), (*path, *steps)
            if (pair := (was.key, now.key if now else None)) in self._seen:
                continue
            self._seen.add(pair)
            kind = "class" if isinstance(was, Class) else "alias"
            if now is None:
                # An alias of that name is no stand-in for a class, which has fields.
                is_kept = isinstance(self._new.by_name.get(was.name), Class | type(was))
                if not is_kept and not self._is_reported(path):
                    yield place, f"the {kind} {was.name} is gone"
                continue
            if was.name != now.name:
                yield place, f"the {kind} {was.name} is now {now.name}"
            if isinstance(was, Class) and isinstance(now, Class):
                yield from self._fields(place, was, now)

    def _fields(self, path: Path, old: Class, new: Class) -> Iterator[Lost]:
        by_key = {each.wire_name: each for each in new.fields}
        keys = {each.name: each.wire_name for each in new.fields}
        for was in old.fields:
            now, place = by_key.get(was.wire_name), (*path, "properties", was.wire_name)
            if now:
                self._pending.append((place, was.type, now.type))
            if (now and now.name == was.name) or (not now and self._is_reported(place)):
                continue
            message = f"the field {old.name}.{was.name} is {f'now {now.name}' if now else 'gone'}"
            if was.name in keys:
                message += f", and {was.name} now stands for the key {brief(keys[was.name])}"
            yield place, message

    def _is_reported(self, path: Path) -> bool:
        """A shared definition's change is reported at only one of the paths to its field."""
        side, field = pointer(path[:1]), f"{pointer(path[-2:])}/"
        return any(each.startswith(side) and field in each for each in self._broken)


def _successors(olds: list[_Use], news: list[_Use]) -> dict[str, Declaration]:
    """Pair the members of two unions by what they hold, since it is their names that may differ."""
    is_ambiguous = len(olds) > 1 or len(news) > 1
    features = {id(each): _features(each) for _, each in (*olds, *news)} if is_ambiguous else {}

    def likeness(pair: tuple[_Use, _Use]) -> tuple[float, bool]:
        (_, was), (_, now) = pair
        one, other = features.get(id(was), set()), features.get(id(now), set())
        return len(one & other) / (len(one | other) or 1), was.name == now.name

    found: dict[str, Declaration] = {}
    taken = set()
    pairs = sorted(filter(_may_be_one, product(olds, news)), key=likeness, reverse=True)
    for (_, was), (_, now) in pairs:
        if was.key not in found and now.key not in taken:
            found[was.key] = now
            taken.add(now.key)
    return found


def _may_be_one(pair: tuple[_Use, _Use]) -> bool:
    (old_steps, was), (new_steps, now) = pair
    if type(was) is not type(now):
        return False
    if was.name == now.name:
        return True
    one, other = _tags(was), _tags(now)
    return old_steps == new_steps and all(one[key] == other[key] for key in one.keys() & other)


def _tags(declaration: Declaration) -> dict[str, object]:
    fields = declaration.fields if isinstance(declaration, Class) else ()
    return {f.wire_name: f.type["enum"] for f in fields if len(f.type.get("enum", ())) == 1}


def _features(declaration: Declaration) -> set[str]:
    if isinstance(declaration, Alias):
        return set(map(repr, declaration.type.get("enum", ())))
    kinds = ((f.wire_name, f.type.get("type"), f.type.get("enum")) for f in declaration.fields)
    return {feature for kind in kinds for feature in (kind[0], repr(kind))}
