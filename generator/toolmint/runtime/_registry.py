"""The tools that an executor can find by name."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from ._context import CallContext
from ._definition import ToolDefinition
from ._policy import Policy


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """A tool that is ready to run.

    `handler` is a `def` or `async def` that takes the arguments, as plain JSON, and the context.
    `targets` names the frameworks that the tool is exported to; `None` means all of them.
    """

    definition: ToolDefinition[Any, Any]
    handler: Callable[[dict[str, Any], CallContext], Any]
    _: KW_ONLY
    policy: Policy = field(default_factory=Policy)
    kind: str = "function"
    tags: Sequence[str] = ()
    targets: Sequence[str] | None = None

    @property
    def name(self) -> str:
        return self.definition.name

    def json_schema(self) -> dict[str, Any]:
        """Return a fresh copy of the schema that a model is shown."""
        return self.definition._shown()

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Registry:
    """Tool specs by name, in the order they were added."""

    def __init__(self, specs: Iterable[ToolSpec] = ()) -> None:
        self._entries: dict[str, ToolSpec | Callable[[], ToolSpec]] = {}
        self._lock = threading.Lock()
        self.add(*specs)

    def add(self, *specs: ToolSpec) -> None:
        """Add all of the specs, or none of them if a name is taken."""
        self._add([(spec.name, spec) for spec in specs])

    def __getitem__(self, name: str) -> ToolSpec:
        entry = self._entries[name]
        if isinstance(entry, ToolSpec):
            return entry
        loaded = entry()
        with self._lock:
            if not isinstance(self._entries[name], ToolSpec):
                self._entries[name] = loaded
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[ToolSpec]:
        return map(self.__getitem__, self.names())

    def __len__(self) -> int:
        return len(self._entries)

    def names(self) -> list[str]:
        return list(self._entries)

    def _add_lazily(self, loaders: Mapping[str, Callable[[], ToolSpec]]) -> None:
        self._add(list(loaders.items()))

    def _add(self, entries: Sequence[tuple[str, ToolSpec | Callable[[], ToolSpec]]]) -> None:
        with self._lock:
            new: dict[str, ToolSpec | Callable[[], ToolSpec]] = {}
            for name, entry in entries:
                if name in self._entries or name in new:
                    raise ValueError(f"There is already a tool named {name!r}. Use a prefix.")
                new[name] = entry
            self._entries.update(new)
