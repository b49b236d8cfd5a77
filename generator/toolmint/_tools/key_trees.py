"""The paths that a schema or a type has, to check those of a setting and to list them."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from toolmint._schema.graph import reachable
from toolmint._schema.keywords import COMBINATORS, CONDITIONALS, Node
from toolmint._schema.queries import declarations, json_types, listed_values, named_keys

from .shape import Shape

_SAME_KEYS = (COMBINATORS | CONDITIONALS | {"items", "prefixItems"}) - {"if"}


class KeyTree(Protocol):
    """The keys that a value may have, whichever member of a union it is, or its items do."""

    def children(self) -> Mapping[str, "KeyTree"]: ...

    def takes_any_key(self) -> bool:
        """Whether it may be a map, whose keys nothing declares."""


@dataclass(frozen=True)
class SchemaTree:
    root: dict[str, Any]
    nodes: Sequence[Node]

    def children(self) -> Mapping[str, KeyTree]:
        parts = reachable(self.root, self.nodes, _SAME_KEYS)
        return {key: SchemaTree(self.root, declarations(key, parts)) for key in named_keys(parts)}

    def takes_any_key(self) -> bool:
        parts = reachable(self.root, self.nodes, _SAME_KEYS)
        if values := [
            it for each in parts if isinstance(it := each.get("additionalProperties"), dict)
        ]:
            # A path that names a key of the values was not meant for a key of the map.
            return not SchemaTree(self.root, values).children()
        if listed_values(parts):
            return False
        kinds = {kind for each in parts if "type" in each for kind in json_types([each])}
        is_open = not any(each.get("additionalProperties") is False for each in parts)
        return is_open and not named_keys(parts) and ("object" in kinds or kinds <= {"array"})


def checked(shape: Shape, setting: str, tree: KeyTree, *, needs_declaring: bool = False) -> Shape:
    """Move the setting's paths that lead nowhere to `misses`.

    With `needs_declaring`, a first key counts only if it is declared, even where any is allowed.
    """
    paths = getattr(shape, setting) or ()
    nearest = {path: _nearest(path, tree, needs_declaring) for path in paths}
    missed = {path: other for path, other in nearest.items() if other != path}
    if not missed:
        return shape
    kept: dict[str, Any] = {setting: tuple(path for path in paths if path not in missed)}
    return replace(shape, **kept, misses=shape.misses | {setting: missed})


def _nearest(path: str, tree: KeyTree, needs_declaring: bool = False) -> str:
    """The path itself if the tree has it, or else the most similar one, or nothing."""
    children = tree.children()
    if path in children:
        return path
    leads = [key for key in children if path.startswith(f"{key}.")]
    found = [(key, _nearest(path[len(key) + 1 :], children[key])) for key in leads]
    if any(f"{key}.{rest}" == path for key, rest in found):
        return path
    if not leads and not needs_declaring and tree.takes_any_key():
        return path
    first, dot, rest = path.partition(".")
    for key in [] if leads else difflib.get_close_matches(first, children, 1):
        found = [(key, _nearest(rest, children[key]) if dot else "")]
    return next((f"{key}.{rest}" if rest else key for key, rest in found), "")


def paths_in(tree: KeyTree, most: int, under: str = "") -> Iterator[str]:
    """Whole levels while they hold no more than `most`. One that goes on ends in `.*`."""
    levels = [_under(tree, under)]
    count = len(levels[0])
    while deeper := [
        (f"{path}.{key}", child)
        for path, each in levels[-1]
        for key, child in each.children().items()
    ]:
        if (count := count + len(deeper)) > most:
            levels[-1] = [(path + ".*" * bool(it.children()), it) for path, it in levels[-1]]
            break
        levels.append(deeper)
    yield from sorted(path for level in levels for path, _ in level)


def _under(tree: KeyTree, path: str, start: str = "") -> list[tuple[str, KeyTree]]:
    children = tree.children().items()
    if not path:
        return [(start + key, child) for key, child in children]
    leads = ((key, child) for key, child in children if f"{path}.".startswith(f"{key}."))
    return [
        each
        for key, child in leads
        for each in _under(child, path[len(key) + 1 :], f"{start}{key}.")
    ]
