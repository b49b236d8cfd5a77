"""The base of every generated `Toolkit`."""

# Pydantic would build a class for each `TypedTool[...]` in an annotation.
from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from pydantic import BaseModel
from toolmint._text import listing, suggestion
from toolmint._views.providers import Provider
from toolmint.runtime import (
    Executor,
    Policy,
    Registry,
    Session,
    ToolIndex,
    ToolSpec,
    default_executor,
)
from toolmint.runtime._internal import (
    add_lazily,
    find,
    fresh_id,
    hand_to,
    innermost,
    require_fit,
    session_handler,
    with_default_policy,
)

from ._export import checked_values, structured_tool
from ._tool import TypedTool

PoliciesT = TypeVar("PoliciesT", bound=Mapping[str, object])

# With `None` in its type, mypy would blame every policy for a mistake in one.
NO_POLICIES: Any = MappingProxyType({})


class BaseToolkit(Generic[PoliciesT]):
    """The base class of every generated `Toolkit`, which makes LangChain tools of a package's
    tools.

    Only generated code subclasses it. You make the package's own `Toolkit`, which has this
    constructor and these methods. Each tool is also a `TypedTool` attribute of it, under the tool's
    Python name, as in `toolkit.get_order`.

    - `session` runs the calls: your subclass of the package's `Handlers`, an `McpSession`, an
      `HttpSession`, or any other object with `execute`.
    - `executor` supplies the hooks, the approver and the store. The tools join its registry, where
      their names must be free. Without one, they use `default_executor()`.
    - `default_policy` applies to every tool.
    - `policies` has a `Policy` for single tools, by the name that a model sees. Each replaces only
      those settings of `default_policy` that it names. Its type is the package's `Policies`.
    - `bound` and `credentials` are further, required keywords in a package that has such
      arguments. They map each one's name to a value, or to a function of the `CallContext`.

    Raises `TypeError` for a session or a policy of the wrong kind. Raises `ValueError` for an
    unknown name in `policies`, `bound` or `credentials`, a missing value, a tool name that is
    taken, or a `once_per` whose executor was given no store.
    """

    _index: ClassVar[ToolIndex]

    def __init__(
        self,
        session: Session,
        *,
        executor: Executor | None = None,
        default_policy: Policy | None = None,
        policies: PoliciesT = NO_POLICIES,
        _bound: Mapping[str, object] | None = None,
        _credentials: Mapping[str, object] | None = None,
    ) -> None:
        if isinstance(session, type) or not callable(getattr(session, "execute", None)):
            raise TypeError("The session must be an instance with an execute method.")
        names = list(self._index.modules)
        self._session = session
        self._bound = checked_values("bound", _bound, self._index.bound)
        self._credentials = checked_values("credentials", _credentials, self._index.credentials)
        self._default_policy = default_policy or Policy()
        self._policies: dict[str, Any] = dict(policies or {})
        for name in self._policies.keys() - names:
            hint = suggestion(str(name), names, f"Tools: {listing(names)}.")
            raise ValueError(f"policies names {name!r}, but there is no such tool. {hint}")
        _require_clear_names(self._index, self._policies)
        if not all(isinstance(p, Policy) for p in (self._default_policy, *self._policies.values())):
            raise TypeError("Each policy must be a Policy, such as Policy(confirm=True).")
        self._tools: dict[tuple[str, Provider | None, bool], TypedTool[Any, Any]] = {}
        self.executor: Executor = executor or default_executor()
        """The executor that runs the tools' calls, and has their ledger."""
        self.registry: Registry = Registry()
        """The specs of this toolkit's tools, by the name that a model sees."""
        add_lazily(self.registry, {name: partial(self._spec, name) for name in names})
        for name in names if self._default_policy.once_per else self._policies:
            if self._default_policy.once_per or self._policies[name].once_per:
                require_fit(self.executor, self.registry[name])  # Sooner than the first call.
        if executor is not None:
            hand_to(self.registry, executor)
            add_lazily(executor.registry, {n: partial(self.registry.__getitem__, n) for n in names})

    def get_tools(self, provider: Provider | None = None) -> list[BaseTool]:
        """Return all of the tools, for `create_agent`, a `ToolNode` or `bind_tools`.

        With a `provider`, each tool shows that provider's view of its schema. Calls are turned back
        from the view before they are validated, so the session sees no difference.
        """
        return [self._tool(name, provider) for name in self._index.modules]

    def definitions(
        self, provider: Provider, *, api: Literal["responses"] | None = None
    ) -> list[dict[str, Any]]:
        """Return the tools as plain dicts for a provider's own SDK, each with that provider's view.

        Run the model's calls with `handle_tool_call`, and give it the same `provider`. OpenAI's
        dicts are for Chat Completions, or with `api="responses"` for the Responses API. Raises
        `ValueError` if `api` is given for another provider.
        """
        if api is not None and (api != "responses" or provider not in ("openai", "openai-strict")):
            raise ValueError('api can only be "responses", with "openai" or "openai-strict".')
        from ._viewed import sdk_definition  # Most programs never need views.

        return [sdk_definition(spec.definition, provider, api) for spec in self.registry]

    def handle_tool_call(
        self,
        tool_call: ToolCall | Mapping[str, Any] | BaseModel,
        config: RunnableConfig | None = None,
        *,
        provider: Provider | None = None,
    ) -> ToolMessage:
        """Run one of a model's tool calls without an agent, and return the reply for the model.

        `tool_call` is LangChain's `ToolCall`, or a function call from either of OpenAI's APIs, as a
        dict or the SDK's object. `config` carries the `thread_id` or `run_id`. Give the `provider`
        if the model was shown `definitions(provider)`.

        An error that the model can act on, such as an unknown tool or invalid arguments, comes back
        as an error `ToolMessage`. Any other `CallError`, such as `ApprovalPending`, is raised.
        """
        call = as_tool_call(tool_call)
        tool = self._tool(call["name"], provider, for_sdk=True)
        reply: ToolMessage = tool.invoke(call, config)
        return reply

    async def ahandle_tool_call(
        self,
        tool_call: ToolCall | Mapping[str, Any] | BaseModel,
        config: RunnableConfig | None = None,
        *,
        provider: Provider | None = None,
    ) -> ToolMessage:
        """Do the same as `handle_tool_call`, from async code."""
        call = as_tool_call(tool_call)
        tool = self._tool(call["name"], provider, for_sdk=True)
        reply: ToolMessage = await tool.ainvoke(call, config)
        return reply

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._index.by_module]

    if not TYPE_CHECKING:  # mypy should know only the attributes that are generated.

        def __getattr__(self, attribute):
            if attribute not in type(self)._index.by_module:
                raise AttributeError(f"The toolkit has no tool or attribute {attribute!r}.")
            return self._tool(self._index.by_module[attribute])

    def _tool(
        self, name: str, provider: Provider | None = None, *, for_sdk: bool = False
    ) -> TypedTool[Any, Any]:
        if name not in self.registry:
            return structured_tool(find(self.registry, name), executor=self.executor)
        key = (name, provider, for_sdk and provider is not None)
        if key in self._tools:
            return self._tools[key]
        if provider is None:
            tool = structured_tool(self.registry[name], executor=self.executor)
        else:
            from ._viewed import viewed_tool  # Most programs never need views.

            tool = viewed_tool(self.registry[name], self.executor, provider, for_sdk=for_sdk)
        return self._tools.setdefault(key, tool)

    def _spec(self, name: str) -> ToolSpec:
        handler = session_handler(self._session, self._index, name)
        policy = self._policies.get(name) or Policy()
        spec = ToolSpec(
            self._index.definition(name),
            handler,
            policy=policy,
            kind="generated",
            bound=self._bound,
            credentials=self._credentials,
            _backend=innermost(self._session),
        )
        return with_default_policy(spec, self._default_policy)


def _require_clear_names(index: ToolIndex, policies: Mapping[str, Policy]) -> None:
    """A vendor's new tool can take an old one's name, and must not take its policy unasked."""
    sources = {name: source for source, name in index.by_source.items()}
    for loser, names in index.contested.items():
        for name in (each for each in names if each in policies and loser not in policies):
            raise ValueError(
                f"policies names {name!r}, which is now the tool {sources[name]!r}, but may have "
                f"been {sources[loser]!r}, which is now {loser!r}. Give each of the two a policy, "
                "or choose their names under renames."
            )


def as_tool_call(given: Mapping[str, Any] | BaseModel) -> ToolCall:
    """From LangChain's form, or that of one of OpenAI's two APIs."""
    call = given.model_dump() if isinstance(given, BaseModel) else given
    if "args" in call:
        call_id, name, args = call.get("id"), call["name"], call["args"]
    else:
        function = call.get("function") or call
        if "name" not in function or "arguments" not in function:
            raise ValueError(
                "A tool call has a name and args, or is a function call of one of OpenAI's APIs."
            )
        # An item of the Responses API has an id too, but its reply must name the call_id.
        call_id, name = call.get("call_id") or call.get("id"), function["name"]
        is_whole = call.get("status") in (None, "completed")
        args = _parsed(function["arguments"]) if is_whole else str(function["arguments"])
    return ToolCall(type="tool_call", id=call_id or fresh_id(), name=name, args=args)


def _parsed(arguments: Any) -> Any:
    """Text that is not JSON stays text, which the executor refuses with a message for the model."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments
