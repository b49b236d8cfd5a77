"""What makes two calls the same call, in code that may run again from its start."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import Context
from copy import copy
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, NamedTuple, Self
from uuid import UUID

from toolmint._json import NotJson, copy_json, digest

from ._state.memory import MemoryStore
from ._state.store import Store
from ._waiting.forking import fork_safe_lock

_LOCK = fork_safe_lock()


class Identity(NamedTuple):
    run: str
    """The thread in a graph, and elsewhere the run."""
    origin: str | None
    """In a graph, the message or the node that made the call."""
    call: str
    tool: str


class Origin(NamedTuple):
    """What a graph knows of a model's call."""

    message: str | None = None
    is_saved: bool = False
    """The message has these very arguments, so no replay can change them."""
    is_alone: bool = False
    """The graph's task was made for this call, and for nothing else."""
    older_message: str | None = None
    older_arguments: object = None


NO_ORIGIN = Origin()


class Effect(Enum):
    """What has come of a request or an inner write that a handler began."""

    NONE = auto()
    REPLY = auto()
    """A request succeeded. It would be sent again if the handler were."""
    INNER_WRITE = auto()
    """It would be replayed if the handler ran again."""
    UNKNOWN = auto()


class Sharing(IntEnum):
    """Who else may be given a result, going by what was used to get it."""

    ANYONE = 0
    SAME_PRINCIPAL = 1
    NOBODY = 2


class Writes:
    """The writes of one run of a scope, and those of earlier runs that it has yet to repeat."""

    def __init__(self) -> None:
        self.made: set[str] = set()
        self.missing: dict[str, float] = {}
        """Each with the seconds that the earlier run took to come to it."""
        self.listed: set[str] = set()
        self.page = 0


class Scope(ABC):
    """A graph's task, or a handler."""

    replays = False
    """Whether calls made here now must come out the same when the code runs again."""
    keeps_refusals = False
    """Even a refusal that might pass must come again, since the code goes on from it."""
    is_retry = False
    """The graphs that it starts begin anew, whatever they have saved."""
    takes_over = False
    """It runs in the stead of whichever run last had its `place`."""
    starts_anew = False
    """It has just taken over, so its graphs have none of that run's checkpoints."""
    is_fresh = False
    """It looks for what has happened, so each call in it is new, and none is cached."""
    part_of: "Scope | None" = None
    """For one with no claim of its own: the code whose writes its writes also are."""
    started_at = 0.0

    def __init__(self, loose_reads: dict[str, Store]) -> None:
        self.loose_reads = loose_reads
        """The claims of reads that no write or question has followed, and so need no replay."""
        self.made: dict[str, int] = {}
        """How many of each call there have been."""
        self._callers: dict[str, list[str]] = {}
        self._writes: Writes | None = None

    @property
    @abstractmethod
    def id(self) -> str:
        """The same each time that the code runs."""

    @property
    def run_key(self) -> str:
        """Runs that share this must make the same writes."""
        return self.id

    @property
    def place(self) -> str:
        """Where its writes are listed."""
        return self.id

    @property
    @abstractmethod
    def owner(self) -> str:
        """Tells it from a scope with the same `id` in an unrelated part of the program."""

    @property
    def writes(self) -> Writes:
        with _LOCK:
            self._writes = self._writes or Writes()
        return self._writes

    def number(self, tool: str, arguments: object) -> tuple[str, str] | None:
        """For a call that has no id: one to show, and one to know it by on every run."""
        if self.is_fresh:
            return None
        try:
            call = digest(tool, copy_json(arguments))
        except NotJson:
            return None
        with _LOCK:
            number = self.made.get(call, 0)
            self.made[call] = number + 1
        return digest(self.run_key, call, number), digest(self.id, call, number)

    def caller(self, call: str, backend: str) -> str:
        """Sessions may be made anew on each run, so they are known by their order."""
        backends = self._callers.setdefault(call, [])
        if backend not in backends:
            backends.append(backend)
        return digest(self.owner, backends.index(backend))


class Task(Scope):
    """One run of a graph's task. Its methods get the `Invocation` of a call that it makes."""

    replays = True
    run_id: str
    """Names this invocation of the graph."""
    is_saved: bool
    """The outermost graph has a checkpointer."""
    outlasts_process: bool
    """That checkpointer is not in memory."""
    has_checkpoints: bool
    """Its own graph has one."""
    parent: "Task | None"
    """The task that started its graph."""
    is_resumed: bool
    doubts: dict[str, str]
    """The claims that this invocation has seen fall into doubt, by their tool and arguments."""

    @abstractmethod
    async def enter(self, call: Any) -> None:
        """Refuse the call if the graph has been resumed wrongly."""

    @abstractmethod
    async def require_same_bound(self, call: Any, values: Mapping[str, Any]) -> None: ...

    @abstractmethod
    async def before_write(self, call: Any) -> None:
        """Return once a crash could no longer make the graph forget the call."""

    @abstractmethod
    def note_write(self, call: Any) -> None:
        """Its handler is about to start."""


class CallScope(Scope):
    spec: Any = None
    """The tool's `ToolSpec`, for a session that needs more than its name."""
    arguments: object = None
    """As they were sent, with the bound ones."""
    sent: object = None
    """As the handler gets them, but for the credentials."""
    sent_key: str | None = None
    """The idempotency key of its first request, which a wrapper or a header may have chosen."""
    has_other_key = False
    """One of its requests has had a key that is not the call's own."""
    store_key: Callable[[str | None], object] | None = None
    """Writes that into its claim, with the `sent_key`."""
    principal: str | None = None
    """Set only where it is part of the call's identity."""
    adopted_id: str | None = None
    """Its id, once that is known. It may be the key of a claim that an earlier rule made."""
    owner = ""
    variables: Context | None = None
    """In a graph, those of its task, which LangGraph's stream needs."""
    blocked_loop: object = None
    """The event loop that cannot run until this sync call has ended."""
    attached: tuple[Any, dict[str, Any]] | None = None
    """A session's result, and the artifact that goes with it."""
    server: str | None = None
    """Where the tool's session sends this call, if it has several servers and a key needs it."""
    was_in_doubt = False
    """An earlier attempt may have had its effect, or may still be at work."""
    is_partial = False
    """An earlier run paused after an inner write."""
    is_withdrawn = False
    """The tool's session was cancelled before anything had left."""
    sharing = Sharing.ANYONE
    is_wrapped = False
    """A session was used that is not the tool's own, so the tool does not say which server."""

    def __init__(
        self,
        identity: Identity,
        parent: "CallScope | None",
        within: Scope | None,
        task: Task | None,
        origin: Origin,
        outer_principal: str | None,
    ) -> None:
        super().__init__(within.loose_reads if within else {})
        self.identity, self.parent, self.within, self.task = identity, parent, within, task
        self.is_retry = task is not None and (task.is_retry or task.starts_anew)
        self.origin, self.outer_principal = origin, outer_principal
        self.effects: dict[object, Effect] = {}
        """In the order that the handler began them."""

    @property
    def id(self) -> str:
        return self.adopted_id or self.id_of(self.identity, self.arguments, self.principal)

    def as_key(self, digits: str) -> str:
        """In the form that the tool's backend takes."""
        http = self.spec and self.spec.definition.http
        return str(UUID(digits, version=4)) if http and http.idempotency_format else digits

    def id_of(self, identity: Identity, arguments: object, principal: str | None) -> str:
        whose = (principal,) if principal else ()
        return digest((*identity, *whose), self.parent and self.parent.id, arguments)

    @property
    def outer(self) -> list["CallScope"]:
        """The calls that this one was made in, innermost first."""
        return [self.parent, *self.parent.outer] if self.parent else []

    @property
    def enclosing(self) -> list[Scope]:
        """The code that would make this call again: innermost first, and up to a handler."""
        scopes, scope = [], self.within
        while scope is not None and scope.replays:
            scopes.append(scope)
            if not isinstance(scope, Task):
                scope = scope.part_of
                continue
            is_in_handler = self.parent is not None and scope.parent is self.parent.task
            scope = self.parent if is_in_handler else scope.parent
        return scopes

    @property
    def is_lookup(self) -> bool:
        """A `reconcile` function made this call."""
        return any(scope.is_fresh for scope in self.outer)

    @property
    def has_inner_write(self) -> bool:
        return Effect.INNER_WRITE in [*self.effects.values()]

    @cached_property
    def scratch(self) -> MemoryStore:
        """The state of a run that ends with its outermost call. Most calls need none."""
        return self.parent.scratch if self.parent else MemoryStore()

    def for_retry(self, made: Mapping[str, int]) -> Self:
        """Its calls are repeats of the last attempt's, which may still be running."""
        scope = copy(self)
        scope._callers, scope._writes, scope.effects, scope.made = {}, None, {}, dict(made)
        scope.started_at, scope.is_retry = time.monotonic(), True
        return scope

    def narrow(self, sharing: Sharing) -> None:
        for scope in (self, *self.outer):
            scope.sharing = max(scope.sharing, sharing)
