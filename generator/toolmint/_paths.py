"""Choose parts of a value by paths: keys joined by dots, which pass through lists.

A key may hold dots itself, so a path is never split, only matched against the keys that are there.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from toolmint._json import Path


def below(paths: Collection[str], key: str) -> tuple[str, ...]:
    """What is left of the paths that lead into this key."""
    return tuple(path[len(key) + 1 :] for path in paths if path.startswith(f"{key}."))


class Choice(NamedTuple):
    """Which keys a tool takes, in one object and below it."""

    only: tuple[str, ...] | None = None
    """`None` for all of them."""
    without: tuple[str, ...] = ()

    @property
    def is_all(self) -> bool:
        return self.only is None and not self.without

    def leaves_out(self, key: str) -> bool:
        if key in self.without:
            return True
        return self.only is not None and key not in self.only and not below(self.only, key)

    def inside(self, key: str) -> "Choice":
        is_whole = self.only is None or key in self.only
        return Choice(None if is_whole else below(self.only or (), key), below(self.without, key))

    def left_out_of(
        self, value: Any, is_declared: Callable[[str], bool], path: Path = ()
    ) -> Iterator[Path]:
        """Where a value has a key that is left out, or an undeclared one that could pass for it."""
        if self.is_all:
            return
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.left_out_of(item, is_declared, (*path, index))
        elif isinstance(value, dict):
            for key, item in value.items():
                if self.leaves_out(key) or (self._has_lookalike(key) and not is_declared(key)):
                    yield (*path, key)
                else:
                    yield from self.inside(key).left_out_of(item, is_declared, (*path, key))

    def _has_lookalike(self, key: str) -> bool:
        """Many servers ignore case, and in a form `expand[0]` is a value for `expand`."""
        stem = key.partition("[")[0].casefold()
        is_alike = any(f"{each.casefold()}.".startswith(f"{stem}.") for each in self.without)
        return is_alike and not below(self.without, key)

    def kept_of(self, value: Any) -> Any:
        if isinstance(value, list) and not self.is_all:
            return [self.kept_of(item) for item in value]
        if isinstance(value, dict) and not self.is_all:
            keys = (key for key in value if not self.leaves_out(key))
            return {key: self.inside(key).kept_of(value[key]) for key in keys}
        return value


def has_any(value: Any, paths: Collection[str]) -> bool:
    """Whether one of the paths leads to something in the value, or into an empty list."""
    if isinstance(value, list):
        return any(has_any(item, paths) for item in value) if value else bool(paths)
    if not (paths and isinstance(value, dict)):
        return False
    return any(key in paths or has_any(item, below(paths, key)) for key, item in value.items())
