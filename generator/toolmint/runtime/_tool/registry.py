"""The tools that an executor can find by name."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from toolmint._schema.values import Violation

from .._context import CallContext
from .._waiting.forking import ForkSafeLock
from .definition import ToolDefinition
from .policy import Policy


class Home:
    """The executor that a spec or a registry was given to."""

    _SEVERAL = object()

    def __init__(self) -> None:
        self._executor: Any = None

    def join(self, executor: object) -> None:
        if executor is not None:
            is_first = self._executor is None or self._executor is executor
            self._executor = executor if is_first else self._SEVERAL

    def inherit(self, other: "Home") -> None:
        self.join(other._executor)

    def executor(self, tool: str) -> Any:
        if self._executor is self._SEVERAL:
            raise ValueError(
                f"The tool {tool} was given to several executors, so it is not clear whose hooks "
                "and limits apply. Pass executor=."
            )
        return self._executor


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
    _check: Callable[[dict[str, Any]], list[Violation]] | None = field(default=None, repr=False)
    """Rules beyond the schema, such as an imported tool's own validators."""
    _home: Home = field(default_factory=Home, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.tags, str) or isinstance(self.targets, str):
            raise TypeError("tags and targets are lists of names, not one name.")

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def read_only(self) -> bool:
        """Whether the policy, or else the tool's annotations, declare that it changes nothing."""
        return self._declared(self.policy.read_only, "readOnlyHint")

    @property
    def idempotent(self) -> bool:
        """Whether running a call twice is declared harmless, as it is for a read-only tool."""
        return self.read_only or self._declared(self.policy.idempotent, "idempotentHint")

    @property
    def _is_gated(self) -> bool:
        confirm = self.policy.confirm
        return confirm is True or (confirm == "unless_read_only" and not self.read_only)

    def json_schema(self) -> dict[str, Any]:
        """Return a fresh copy of the schema that a model is shown."""
        return self.definition._shown()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _declared(self, override: bool | None, hint: str) -> bool:
        return self.definition.annotations.get(hint) is True if override is None else override

    def _under(self, default: Policy) -> Self:
        """Apply a toolkit's default to the settings that this tool's policy does not name."""
        merged = replace(self, policy=default._overridden_by(self.policy))
        if merged.idempotent:
            return merged
        return replace(
            merged, policy=merged.policy._overridden_by(Policy(retries=self.policy.retries))
        )


class Registry:
    """Tool specs by name, in the order they were added."""

    def __init__(self, specs: Iterable[ToolSpec] = ()) -> None:
        self._entries: dict[str, ToolSpec | Callable[[], ToolSpec]] = {}
        self._lock, self._home = ForkSafeLock(), Home()
        self.add(*specs)

    def add(self, *specs: ToolSpec) -> None:
        """Add all of the specs, or none of them if a name is taken."""
        self._add([(spec.name, spec) for spec in specs])

    def __getitem__(self, name: str) -> ToolSpec:
        entry = self._entries[name]
        if isinstance(entry, ToolSpec):
            return entry
        loaded = entry()
        loaded._home.inherit(self._home)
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
        return list(self._entries)

    def _join(self, executor: object) -> None:
        self._home.join(executor)
        self._pass_home_on(list(self._entries.values()))

    def _pass_home_on(self, entries: Iterable[object]) -> None:
        for entry in entries:
            if isinstance(entry, ToolSpec):
                entry._home.inherit(self._home)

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
        self._pass_home_on(new.values())
