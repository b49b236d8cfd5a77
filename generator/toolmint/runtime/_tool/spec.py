"""A tool that is ready to run, with its policy. A policy's functions judge the calls of a spec."""

import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from types import MethodType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field
from toolmint._json import Violation, copy_json, digest
from toolmint._text import listing, suggestion
from typing_extensions import TypeVar

from .._context import CallContext, fresh_id
from .definition import ToolDefinition, signature_of
from .model import Model, view

T = TypeVar("T")
CallArgsT = TypeVar("CallArgsT", bound=Model, default=Model, covariant=True)
PolicyArgsT = TypeVar("PolicyArgsT", bound=Model, default=Model, contravariant=True)

BoundValue: TypeAlias = T | Callable[[CallContext], T | Awaitable[T]]
"""The value of a bound argument or a credential, which the application supplies.

It is either the value itself, or a `def` or `async def` that gives it for each call.
"""

_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Pause = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0)]

_TOKENS: dict[int, str] = {}
_PINNED: deque[object] = deque()
_MAX_PINNED = 1000


@dataclass(frozen=True)
class Answer:
    """A result that a hook or a `reconcile` function supplies for a call.

    From `before`, it takes the place of running the tool. From `on_error` or `reconcile`, it takes
    the place of the error. Either way, it then goes through the `after` functions.
    """

    result: Any
    """What the caller gets, as if the tool had returned it."""


class Policy(BaseModel, Generic[PolicyArgsT]):
    """How the executor runs a tool's calls: approval, timeouts, retries, limits and caching.

    Give a toolkit a `default_policy`, and `policies` for single tools. A tool's policy replaces
    only the settings that it names. Times are in seconds. An unknown setting or a bad value raises
    Pydantic's `ValidationError`.

    In `policies`, a type checker knows the class of `call.typed` in the policy's functions. For a
    policy that is made elsewhere, name it, as in `Policy[RefundOrderArgs]`.
    """

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    confirm: (
        bool | Literal["unless_read_only"] | Callable[["Call[PolicyArgsT]"], bool | Awaitable[bool]]
    ) = False
    """Whether to ask the executor's approver before a call runs: always, unless the tool is
    read-only, or whenever a function of the `Call` returns `True`."""

    timeout: _Seconds | None = None
    """How long each attempt may take. An `async def` handler is then cancelled. A `def` handler
    cannot be, and keeps running."""

    retries: _Count = 0
    """How many more attempts may follow one that was not delivered, as after HTTP 429. A read-only
    or idempotent tool with no `once_per` also gets them after a timeout or a failure."""

    backoff: _Pause = 0.2
    """The longest pause before the first retry. It doubles for each retry, up to `max_backoff`."""

    max_backoff: _Pause = 10.0
    """The longest pause before any retry, and the longest `Retry-After` that is waited for."""

    max_concurrency: Annotated[int, Field(gt=0)] | None = None
    """How many attempts of this tool may be under way at once in this process. The rest wait."""

    once_per_run: bool = False
    """A run limit: the tool may be called once in a run, whatever its arguments."""

    once_per: (
        Annotated[Sequence[str], Field(min_length=1)] | Callable[["Call[PolicyArgsT]"], Any] | None
    ) = None
    """Lets the tool run only once for each key, across all runs and principals that share the
    store. Give the names of the arguments that make the key, or a function of the `Call` that
    returns it. The bound values are added to either. The executor must be given a `store`."""

    reconcile: Callable[["Call[PolicyArgsT]"], Answer | Awaitable[Answer | None] | None] | None = (
        None
    )
    """Finds out what came of a call that is in doubt, at once and whenever the call is repeated.
    It gets the `Call`, and returns an `Answer` if that had its effect. It raises `NotDelivered` if
    it did not and no longer can, and the call is then sent again. `None` or any other error leaves
    the call in doubt."""

    max_calls_per_run: _Count | None = None
    """A run limit: how many times the tool may be called in one run."""

    cache_ttl: _Seconds | None = None
    """Turns the cache on, and says how long a successful result answers identical calls. In a
    toolkit's `default_policy` it applies only to read-only tools."""

    cache_scope: Literal["run", "thread", "global"] = "run"
    """Which calls share cached results: those of one run, those of one thread, or all that share
    the store. Different principals, servers and credentials never share them."""

    max_result_chars: Annotated[int, Field(gt=0)] | None = None
    """The most text that a model reads of a reply. JSON loses items from its longest lists, and
    stays JSON. Hooks and a typed `call` get all of it."""

    show_failures: bool = False
    """Under LangChain, tell the model of a timeout or a failure, instead of raising it."""

    record_payloads: bool = False
    """Keep the arguments, and the result or error message, in the ledger."""

    read_only: bool | None = None
    """Declares whether the tool changes nothing, overriding its `readOnlyHint`."""

    idempotent: bool | None = None
    """Declares whether running a call twice is harmless, overriding its `idempotentHint`."""

    if not TYPE_CHECKING:

        def __class_getitem__(cls, args_type):
            return cls  # Pydantic would make a subclass, which no checkpoint could name.

    def _overridden_by(self, other: "Policy[Any]") -> Self:
        return self.model_copy(
            update={name: getattr(other, name) for name in other.model_fields_set}
        )


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """A tool that is ready to run: a definition with its handler and its policy.

    A toolkit makes these for you. Make one for a hand-written tool, and add it to a `Registry`.
    Raises `ValueError` if a bound argument has no value, or `once_per` names an unknown argument.
    """

    definition: ToolDefinition[Any, Any]
    """The tool's name, description and schemas."""

    handler: Callable[[dict[str, Any], CallContext], Any]
    """The `def` or `async def` that does the work. It takes plain JSON arguments and the context.
    """

    _: KW_ONLY
    policy: Policy[Any] = field(default_factory=Policy)
    """How the executor runs the tool's calls."""

    kind: str = "function"
    """A label for where the tool came from, such as `"generated"` or `"langchain"`."""

    tags: Sequence[str] = ()
    """The tags of the LangChain tool that is made from this spec."""

    targets: Sequence[str] | None = None
    """The frameworks that the tool is exported to, such as `"langchain"`. `None` means all."""

    bound: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """A `BoundValue` for each of the definition's bound arguments, by name."""

    credentials: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """A `BoundValue` for each of the definition's credentials. A function is asked for each
    attempt."""

    _check: Callable[[dict[str, Any]], list[Violation]] | None = field(default=None, repr=False)
    _backend: object = field(default=None, repr=False)
    """The session or function behind the handler, if that is a wrapper."""
    _executors: set[Any] = field(default_factory=set, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.tags, str) or isinstance(self.targets, str):
            raise TypeError("tags and targets are lists of names, not one name.")
        if missing := [name for name in self.definition.bound if name not in self.bound]:
            raise ValueError(f"{self.name} needs {listing(missing)} in bound=.")
        if missing := [n for n in self.definition.credentials if n not in self.credentials]:
            raise ValueError(f"{self.name} needs {listing(missing)} in credentials=.")
        if isinstance(names := self.policy.once_per, Sequence):
            known = [
                n for n in signature_of(self.definition).argument_names if n not in self.credentials
            ]
            for name in (each for each in names if each not in known):
                hint = suggestion(name, known, f"Its arguments: {listing(known)}.")
                raise ValueError(
                    f"once_per names {name!r}, which {self.name} does not take. {hint}"
                )

    @cached_property
    def _source(self) -> str | None:
        server = getattr(self._backend, "_source", None)
        fixed = {name: repr(each) for name, each in self.credentials.items() if not callable(each)}
        server = server if isinstance(server, str) else None
        return digest(server, fixed) if server or fixed else None

    @cached_property
    def _backend_token(self) -> str:
        return token_of(self.handler if self._backend is None else self._backend)

    @property
    def name(self) -> str:
        """The name that a model sees and calls."""
        return self.definition.name

    @property
    def read_only(self) -> bool:
        """Whether the policy, or else the tool's annotations, declare that it changes nothing."""
        return self._declared(self.policy.read_only, "readOnlyHint")

    @property
    def idempotent(self) -> bool:
        """Whether running a call twice is declared harmless, as it is for a read-only tool."""
        return self.read_only or self._declared(self.policy.idempotent, "idempotentHint")

    def json_schema(self) -> dict[str, Any]:
        """Return a fresh copy of the schema that a model is shown."""
        return signature_of(self.definition).shown()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _declared(self, override: bool | None, hint: str) -> bool:
        return self.definition.annotations.get(hint) is True if override is None else override


def with_default_policy(spec: ToolSpec, default: Policy) -> ToolSpec:
    """Apply a toolkit's default to the settings that this tool's policy does not name."""
    merged = replace(spec, policy=default._overridden_by(spec.policy))
    if merged.read_only:
        return merged
    # A cached write would be reported, and never made.
    own_cache = Policy(cache_ttl=spec.policy.cache_ttl)
    return replace(merged, policy=merged.policy._overridden_by(own_cache))


def own_violations(spec: ToolSpec, arguments: dict[str, Any]) -> list[Violation]:
    """By rules beyond the schema, such as an imported tool's own validators."""
    return [] if spec._check is None else spec._check(copy_json(arguments))


def holders_of(spec: ToolSpec) -> Set[Any]:
    """The executors whose registries hold it. Two are enough to know that it has no single one."""
    return spec._executors


def add_holders(spec: ToolSpec, executors: Iterable[object]) -> None:
    for executor in executors:
        if len(spec._executors) < 2:
            spec._executors.add(executor)


def source_of(spec: ToolSpec) -> str | None:
    """Stands for the server and the fixed credentials that results come from, if known."""
    return spec._source


def server_behind(spec: ToolSpec) -> Callable[[CallContext], Any] | str | None:
    """The address of the tool's `HttpSession`, or a function that gives that of each call."""
    server = (
        getattr(spec._backend, "__dict__", {}).get("_address") if spec.definition.http else None
    )
    return server if isinstance(server, str) or callable(server) else None


def backend_token(spec: ToolSpec) -> str:
    """Stands for the session or function that runs the tool."""
    return spec._backend_token


def runs_on(spec: ToolSpec, session: object) -> bool:
    return spec._backend is session


def token_of(backend: object) -> str:
    """The same for one object, and never for another, even one that gets its address."""
    if isinstance(backend, MethodType):  # It is made anew at each look.
        return token_of(backend.__self__) + token_of(backend.__func__)
    if id(backend) not in _TOKENS:
        try:
            weakref.finalize(backend, _TOKENS.pop, id(backend), None)
        except TypeError:  # It takes no weak references, so the latest few are kept alive.
            _PINNED.append(backend)
            if len(_PINNED) > _MAX_PINNED:
                _TOKENS.pop(id(_PINNED.popleft()), None)
    return _TOKENS.setdefault(id(backend), fresh_id())


@dataclass(frozen=True, kw_only=True)
class Call(Generic[CallArgsT]):
    """A call as hooks and a policy's functions see it."""

    spec: ToolSpec
    """The tool that is called."""

    args: dict[str, Any]
    """A copy of the arguments as plain JSON, with the bound ones. It is empty if they were invalid.
    """

    context: CallContext
    """The call's ids and principal."""

    in_doubt_since: datetime | None = None
    """For `reconcile`: when its handler ended, or its worker was taken for dead, in UTC."""

    @property
    def name(self) -> str:
        """The tool's name."""
        return self.spec.name

    @property
    def typed(self) -> CallArgsT:
        """The arguments as the tool's `Args` model, which leaves out the bound ones.

        Raises `AttributeError` if the tool was not generated, and Pydantic's `ValidationError` if
        the arguments were invalid.
        """
        definition = self.spec.definition
        if (model := definition.args_model) is None:
            raise AttributeError(f"The tool {self.name} was not generated, so it has no model.")
        own = {key: value for key, value in self.args.items() if key not in definition.bound}
        typed: CallArgsT = view(model, own)
        return typed
