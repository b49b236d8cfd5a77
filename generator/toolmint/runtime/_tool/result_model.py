"""The classes of an API's results, which trust no server.

A reply is read by the annotations alone. Pydantic would refuse all of it for one bad field, and
would first build a validator for every class that the reply could ever hold.
"""

import sys
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NamedTuple,
    Self,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema
from toolmint._json import Path, Violation, dotted, whole_number
from toolmint._text import brief, cut
from typing_extensions import TypeAliasType

from .._errors import ToolResultInvalid
from .model import Model, wire_value

_is_building: ContextVar[bool] = ContextVar("is_building", default=False)


class ResultModel(Model):
    """The base class of what an OpenAPI operation returns.

    Servers break their own descriptions, and by then the call has had its effect. So a reply
    always becomes a model, and a field that is missing or of the wrong type raises
    `ToolResultInvalid` only when it is read. The constructor checks every field.
    """

    @classmethod
    def from_wire(cls, data: object) -> Self:
        """Read a JSON object as a reply is read.

        Raises Pydantic's `ValidationError` only if the data is no JSON object.
        """
        copy = cls._checked(data)
        return _instance(cls, copy) if isinstance(copy, dict) else cls.model_validate(copy)

    def to_wire(self) -> dict[str, Any]:
        """Return the whole reply as JSON data, with what is undeclared or does not fit."""
        given, values = self.__pydantic_fields_set__, self.__dict__
        fields = fields_of(type(self))
        data = {f.key: values[f.name] for f in fields if f.name in given and f.name in values}
        rest = {k: v for k, v in (self.__pydantic_extra__ or {}).items() if k not in data}
        return {key: wire_value(value) for key, value in (data | rest).items()}

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        # A large API's classes reach hundreds of others, too deeply for one validator.
        if _is_building.get():
            return core_schema.no_info_plain_validator_function(
                lambda value: cls.model_validate(value),
                json_schema_input_schema=core_schema.dict_schema(),
                serialization=core_schema.wrap_serializer_function_ser_schema(
                    _dumped, schema=core_schema.any_schema()
                ),
            )
        token = _is_building.set(True)
        try:
            return super().__get_pydantic_core_schema__(source, handler)
        finally:
            _is_building.reset(token)

    if not TYPE_CHECKING:  # mypy should know only the fields.

        @classmethod
        def model_construct(cls, _fields_set=None, **values):
            # LangGraph falls back on this for a saved model that the constructor refuses.
            return _instance(cls, _as_sent(cls, values))

        def __getattr__(self, name):
            for field in fields_of(type(self)):
                if field.name == name:
                    raise ToolResultInvalid(_fault(self, field), self.to_wire())
            return super().__getattr__(name)


class ResultField(NamedTuple):
    name: str
    key: str
    members: tuple[Any, ...]
    is_required: bool

    @property
    def is_tag(self) -> bool:
        """Other enums are open, and so have a plain type beside their values."""
        solid = [each for each in self.members if each is not NoneType]
        return bool(solid) and all(map(_is_literal, solid))


class _Rank(NamedTuple):
    """How well a value fits a member of a union. The lowest is chosen, and of equals the first."""

    missing_tags: int = 0
    is_invalid: int = False
    is_map: int = False
    minus_known_values: int = 0
    faults: int = 0
    undeclared_keys: int = 0


class Misfit(ValueError):
    def __init__(self, members: Sequence[Any], value: Any) -> None:
        self.members, self.value = members, value
        self.path: Path = ()

    def __str__(self) -> str:
        expected = cut(" | ".join(map(_spelt, self.members)), 200)
        return f"should be {expected}, but {brief(self.value, 200)} came"


@cache
def fields_of(model: type[ResultModel]) -> tuple[ResultField, ...]:
    return tuple(
        ResultField(
            name,
            name if field.alias is None else field.alias,
            members_of(cast(Any, field.annotation)),
            field.is_required(),
        )
        for name, field in model.model_fields.items()
    )


@cache
def members_of(kind: Any) -> tuple[Any, ...]:
    """The types of which a value must have one, with unions and aliases taken apart."""
    if isinstance(kind, TypeAliasType):  # It holds itself, so its value is text.
        holder = type("Holder", (), {"__annotations__": {"value": kind.__value__}})
        scope = vars(sys.modules[str(kind.__module__)])
        return members_of(get_type_hints(holder, scope, scope)["value"])
    if get_origin(kind) in (Union, UnionType):
        return tuple(member for each in get_args(kind) for member in members_of(each))
    return (NoneType if kind is None else kind,)


def is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, ResultModel)


def read(members: Sequence[Any], value: Any) -> Any:
    """The typed form of a JSON value. Raises `Misfit`, but never for a field of a model."""
    if not isinstance(value, dict | list):
        for candidate in (value, whole_number(value)):
            if any(may_hold(each, candidate) for each in members):
                return candidate
        raise Misfit(members, value)
    fitting = [each for each in members if may_hold(each, value)]
    if len(fitting) > 1:
        ranks = [(rank, each) for each in fitting if (rank := _rank(each, value)) is not None]
        fitting = [each for _, each in sorted(ranks, key=lambda pair: pair[0])]
    if not fitting:
        raise Misfit(members, value)
    if is_model(kind := fitting[0]):
        assert isinstance(value, dict)
        return _instance(kind, value)
    if kind is Any:
        return value
    inner = members_of(get_args(kind)[-1])
    if isinstance(value, list):
        return [_read_at(index, inner, item) for index, item in enumerate(value)]
    return {key: _read_at(key, inner, item) for key, item in value.items()}


def may_hold(member: Any, value: Any) -> bool:
    """Judged without looking inside a list or an object."""
    if member is Any or member is type(value) or (member is float and type(value) is int):
        return True
    if (origin := get_origin(member)) is Literal:
        return any(each == value and type(each) is type(value) for each in get_args(member))
    return origin is type(value) or (type(value) is dict and is_model(member))


def faults_in(value: Any, path: Path = ()) -> list[Violation]:
    """Every field of a typed result that would raise when it is read."""
    if isinstance(value, ResultModel):
        fields = fields_of(type(value))
        own = [
            Violation(path, _fault(value, each))
            for each in fields
            if each.name not in value.__dict__
        ]
        held = {each.key: value.__dict__.get(each.name) for each in fields}
        return own + faults_in(held, path)
    if not isinstance(value, dict | list):
        return []
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [fault for step, item in items for fault in faults_in(item, (*path, step))]


def _read_at(step: str | int, members: Sequence[Any], value: Any) -> Any:
    try:
        return read(members, value)
    except Misfit as misfit:
        misfit.path = (step, *misfit.path)
        raise


def _instance(model: Any, data: dict[str, Any]) -> Any:
    """A field that cannot be read gets no value, and what came for it stays with the extras."""
    values, given, extras = {}, set(), dict(data)
    for field in fields_of(model):
        if field.key in data:
            try:
                values[field.name] = read(field.members, data[field.key])
            except Misfit:
                continue
            given.add(field.name)
            del extras[field.key]
        elif not field.is_required:
            values[field.name] = None
    instance = object.__new__(model)
    instance.__setstate__(
        {
            "__dict__": values,
            "__pydantic_fields_set__": given,
            "__pydantic_extra__": extras,
            "__pydantic_private__": None,
        }
    )
    return instance


def _rank(member: Any, value: Any) -> _Rank | None:
    """`None` if the value has another member's tag."""
    if not is_model(member):
        inner = members_of(get_args(member)[-1] if get_args(member) else Any)
        items = value.values() if isinstance(value, dict) else value
        own = _Rank(is_map=isinstance(value, dict))
        return _Rank(*map(sum, zip(own, *(_best_rank(inner, item) for item in items), strict=True)))
    missing_tags = known = unknown = faults = declared = 0
    for field in fields_of(member):
        if field.key not in value:
            missing_tags += field.is_required and field.is_tag
            faults += field.is_required
            continue
        declared += 1
        fitting = [each for each in field.members if may_hold(each, whole_number(value[field.key]))]
        if not fitting and field.is_tag:
            return None
        faults += not fitting
        known += any(map(_is_literal, fitting))
        unknown += any(map(_is_literal, field.members)) and fitting in ([str], [int])
    return _Rank(
        missing_tags, bool(faults or unknown), False, -known, faults, len(value) - declared
    )


def _best_rank(members: Sequence[Any], value: Any) -> _Rank:
    """It looks no deeper than a class's own keys, so nested unions cost no more than their size."""
    fitting = [each for each in members if may_hold(each, whole_number(value))]
    ranks = (_rank(each, value) if is_model(each) else _Rank() for each in fitting)
    return min((rank for rank in ranks if rank is not None), default=_Rank(missing_tags=1))


def _is_literal(member: Any) -> bool:
    return get_origin(member) is Literal


def _fault(instance: ResultModel, field: ResultField) -> str:
    owner, extras = type(instance).__name__, instance.__pydantic_extra__ or {}
    try:
        if field.key in extras:
            read(field.members, extras[field.key])
    except Misfit as misfit:
        return f"{owner}.{dotted((field.name, *misfit.path))} {misfit}"
    return f"{owner}.{field.name} is required, but no {brief(field.key)} came"


def _as_sent(model: type[ResultModel], values: dict[str, Any]) -> dict[str, Any]:
    """What `model_dump` gave, with the keys of the wire again."""

    def restored(members: Sequence[Any], value: Any) -> Any:
        if not isinstance(value, dict | list):
            return wire_value(value)
        fitting = [each for each in members if may_hold(each, value) and each is not Any]
        if models := list(filter(is_model, fitting)):
            assert isinstance(value, dict)
            names = {each: {field.name for field in fields_of(each)} for each in models}
            return _as_sent(min(models, key=lambda each: len(names[each] ^ {*value})), value)
        inner = [member for each in fitting for member in members_of(get_args(each)[-1])]
        if isinstance(value, list):
            return [restored(inner, item) for item in value]
        return {key: restored(inner, item) for key, item in value.items()}

    fields, data = {each.name: each for each in fields_of(model)}, {}
    for name, value in values.items():
        if name not in fields:
            data[name] = wire_value(value)
        elif value is not None or fields[name].is_required:
            data[fields[name].key] = restored(fields[name].members, value)
    return data


def _dumped(value: Any, dump: core_schema.SerializerFunctionWrapHandler) -> Any:
    if isinstance(value, ResultModel):
        value.model_rebuild()  # Reading a reply builds no serializer.
    return dump(value)


def _spelt(member: Any) -> str:
    if (origin := get_origin(member)) is Literal:
        return " | ".join(map(brief, get_args(member)))
    return "None" if member is NoneType else (origin or member).__name__
