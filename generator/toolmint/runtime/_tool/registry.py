"""The tools that an executor can find by name."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from toolmint._text import brief, cut, listing, suggestion

from .._waiting.forking import fork_safe_lock
from .definition import ToolDefinition
from .schema import Schema
from .spec import ToolSpec, add_holders


class Registry:
    """A collection of `ToolSpec`s by name, in the order they were added.

    `registry[name]` returns a spec or raises `KeyError`, `name in registry` and `len` work, and
    iterating gives the specs. Raises `ValueError` if two of `specs` have the same name.
    """

    def __init__(self, specs: Iterable[ToolSpec] = ()) -> None:
        self._entries: dict[str, ToolSpec | Callable[[], ToolSpec]] = {}
        self._lock, self._executors = fork_safe_lock(), set[Any]()
        self.add(*specs)

    def add(self, *specs: ToolSpec) -> None:
        """Add the specs. If a name is already taken, add none of them and raise `ValueError`."""
        self._add([(spec.name, spec) for spec in specs])

    def __getitem__(self, name: str) -> ToolSpec:
        entry = self._entries[name]
        if isinstance(entry, ToolSpec):
            return entry
        loaded = entry()
        add_holders(loaded, self._executors)
        with self._lock:
            if not isinstance(self._entries[name], ToolSpec):
                self._entries[name] = loaded
        return self[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __iter__(self) -> Iterator[ToolSpec]:
        return map(self.__getitem__, self.names())

    def __len__(self) -> int:
        return len(self._entries)

    def names(self) -> list[str]:
        """Return the tools' names, in the order they were added."""
        return list(self._entries)

    def _add(self, entries: Sequence[tuple[str, ToolSpec | Callable[[], ToolSpec]]]) -> None:
        with self._lock:
            new: dict[str, ToolSpec | Callable[[], ToolSpec]] = {}
            for name, entry in entries:
                if name in self._entries or name in new:
                    raise ValueError(f"There is already a tool named {name!r}. Use a prefix.")
                new[name] = entry
            self._entries.update(new)
        for entry in new.values():
            if isinstance(entry, ToolSpec):
                add_holders(entry, self._executors)


def add_lazily(registry: Registry, loaders: Mapping[str, Callable[[], ToolSpec]]) -> None:
    registry._add(list(loaders.items()))


def loaded_specs(registry: Registry) -> list[ToolSpec]:
    return [entry for entry in list(registry._entries.values()) if isinstance(entry, ToolSpec)]


def hand_to(registry: Registry, executor: object) -> None:
    """From now on its tools, and those that are added, belong to this executor."""
    if len(registry._executors) < 2:
        registry._executors = {*registry._executors, executor}
    for spec in loaded_specs(registry):
        add_holders(spec, [executor])


def executors_of(registry: Registry) -> Set[Any]:
    return registry._executors


def find(registry: Registry, name: str) -> ToolSpec:
    """An unknown tool gets a stand-in, so that error hooks and the ledger see the call."""
    if name in registry:
        return registry[name]
    name = cut(str(name), 200)
    hint = suggestion(name, registry.names(), f"Tools: {listing(registry.names()) or 'none'}.")
    message = f"There is no tool named {brief(name)}. {hint}"
    definition: ToolDefinition[Any, Any] = ToolDefinition(
        name=name, description=message, input_schema=Schema({})
    )
    return MissingTool(definition, lambda arguments, context: None, kind="missing")


class MissingTool(ToolSpec):
    """Its description says what is wrong."""
