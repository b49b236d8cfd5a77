"""What a tool is, apart from how it runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from pydantic import create_model
from toolmint._contract import CONTRACT
from toolmint._credentials import names_a_credential
from toolmint._json import copy_json, digest
from typing_extensions import TypeVar

from .model import Model
from .schema import Schema, validators_of

ArgsT = TypeVar("ArgsT", bound=Model, default=Any)
ResultT = TypeVar("ResultT", default=Any)


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolDefinition(Generic[ArgsT, ResultT]):
    """What a tool is, apart from how it runs: its name, description and schemas.

    Each generated module has one as `DEFINITION`. For a hand-written tool, `name`, `description`
    and `input_schema` are enough. Raises `RuntimeError` if the tool must be generated again for
    this toolmint, and `ValueError` if the name of a bound argument says that it is a credential.
    """

    name: str
    """The name that a model sees and calls."""

    input_schema: Schema
    """Decides which calls run. It covers all arguments, the bound ones too."""

    description: str = ""
    """What a model is told about the tool."""

    source_name: str = ""
    """The tool's name in its source, which is the name that a session gets. It defaults to `name`.
    """

    shown_schema: str | None = field(default=None, repr=False)
    """The schema that a model is shown, as JSON text. It defaults to `caller_schema`, or else
    `input_schema`."""

    output_schema: Schema | None = None
    """The schema that results are checked against, if there is one."""

    args_model: type[ArgsT] | None = None
    """The model of the arguments that a caller supplies, which a typed `call` takes."""

    result_type: Any = Any
    """The type that a typed `call` returns."""

    annotations: Mapping[str, Any] = field(default_factory=dict)
    """MCP's hints about the tool, such as `readOnlyHint` and `idempotentHint`."""

    bound: Sequence[str] = ()
    """The names of the bound arguments, which the application supplies and a caller may not send.
    """

    credentials: Sequence[str] = ()
    """The names of the arguments that are added only as the call leaves. A caller may not send
    them either."""

    reserved: Sequence[str] = ()
    """Further names that a caller may not send, though this tool gets no value for them."""

    caller_schema: Schema | None = None
    """The input schema without the bound arguments and credentials, if there are any."""

    handler_model: type[Model] | None = None
    """The model that a handler gets if there are bound arguments or credentials."""

    http: str | None = field(default=None, repr=False)
    """JSON text that tells an `HttpSession` how to send the arguments, for an OpenAPI operation."""

    inferred_result: bool = False
    """Whether `output_schema` was inferred from recordings, and not declared by the server. It then
    also describes JSON that comes as text."""

    contract: int = CONTRACT
    """The version of the interface between generated code and the runtime that the tool needs."""

    def __post_init__(self) -> None:
        if self.contract > CONTRACT:
            raise RuntimeError(
                f"The tool {self.name} was generated for contract {self.contract}, but this "
                f"toolmint supports up to {CONTRACT}. Upgrade toolmint, or generate it again."
            )
        if self.contract == 1 and self.http and self.annotations.get("idempotentHint"):
            raise RuntimeError(
                f"The tool {self.name} was generated when PUT and DELETE were presumed idempotent, "
                "so it could be sent twice. Run `toolmint generate` again."
            )
        for name in filter(names_a_credential, self.bound):
            raise ValueError(
                f"The tool {self.name} binds {name!r}, which would put a credential in questions, "
                "traces and keys. Move it from `bound` to `credentials`, and generate again."
            )
        if not self.source_name:
            object.__setattr__(self, "source_name", self.name)

    @cached_property
    def _signature(self) -> "Signature":
        return Signature(self)


def signature_of(definition: ToolDefinition[Any, Any]) -> "Signature":
    return definition._signature


class Signature:
    """What follows from a definition about its arguments and its result."""

    def __init__(self, tool: ToolDefinition[Any, Any]) -> None:
        self._tool = tool

    @cached_property
    def refuses_keys(self) -> bool:
        return bool(self.supplied or self._tool.reserved)

    @cached_property
    def supplied(self) -> tuple[str, ...]:
        """The arguments that come from the application."""
        return (*self._tool.bound, *self._tool.credentials)

    @property
    def for_callers(self) -> Schema:
        return self._tool.caller_schema or self._tool.input_schema

    @cached_property
    def required(self) -> list[str]:
        return list(self._tool.input_schema.to_dict().get("required", ()))

    @cached_property
    def argument_names(self) -> list[str]:
        from toolmint._schema import graph, queries  # Few programs need them.

        root = self._tool.input_schema.to_dict()
        return queries.named_keys(graph.possible(root, [root]))

    def is_kept_from_callers(self, key: object) -> bool:
        """A server that ignores case, or a handler's `model_dump`, could mistake a lookalike."""
        if key in self.supplied or key in self._tool.reserved:
            return True
        is_alike = isinstance(key, str) and _folded(key) in self._lookalikes
        return is_alike and key not in self.argument_names

    @cached_property
    def _lookalikes(self) -> set[str]:
        fields = self._tool.handler_model.model_fields if self._tool.handler_model else {}
        in_python = [name for name, each in fields.items() if each.alias in self.supplied]
        return {_folded(name) for name in (*self.supplied, *self._tool.reserved, *in_python)}

    def may_take(self, name: str, value: Any) -> bool:
        """Whether some branch of the schema takes this value for the argument."""
        from toolmint._schema import graph, queries

        validators = validators_of(self._tool.input_schema)
        rules = queries.declarations(name, graph.possible(validators.root, [validators.root]))
        return not rules or any(validators.accepts(rule, value) for rule in rules)

    def with_defaults(self, arguments: Any) -> Any:
        """The arguments as the tool will take them, where the schema says what it fills in."""
        from toolmint._schema import graph, queries

        root = validators_of(self._tool.input_schema).root

        def filled(value: Any, rules: list[Any]) -> Any:
            nodes = graph.possible(root, rules)
            if isinstance(value, list):
                return [filled(each, queries.item_rules(i, nodes)) for i, each in enumerate(value)]
            if not isinstance(value, dict):
                return value
            whole = dict(value)
            for key in queries.declared_keys(nodes):
                own = graph.possible(root, queries.declarations(key, nodes))
                defaults = [node["default"] for node in own if node.get("default") is not None]
                if whole.get(key) is not None:
                    whole[key] = filled(whole[key], own)
                elif defaults and defaults.count(defaults[0]) == len(defaults):
                    whole[key] = defaults[0]
            return whole

        return copy_json(filled(arguments, [root]))

    def shown(self) -> dict[str, Any]:
        text = self._tool.shown_schema
        shown = json.loads(text) if text else self.for_callers.to_dict()
        # LangChain mistakes a schema without these two for a single string argument.
        return {"type": "object", "properties": {}} | shown

    @cached_property
    def fingerprint(self) -> str:
        # An inferred schema says nothing of the tool, and must not change its stored keys.
        declared = None if self._tool.inferred_result else self._tool.output_schema
        schemas = filter(None, (self._tool.input_schema, declared))
        operation = (
            [] if self._tool.http is None else [self._tool.http]
        )  # Other tools keep their stored keys.
        return digest(self._tool.source_name, [schema.to_dict() for schema in schemas], *operation)

    @cached_property
    def result_holder(self) -> type[Model]:
        """A model with one field, so that a result of any type is read as exactly as a model."""
        return create_model("Result", __base__=Model, value=(self._tool.result_type, ...))


def _folded(key: str) -> str:
    return key.casefold().replace("_", "").replace("-", "")
