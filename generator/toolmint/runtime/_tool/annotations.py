"""What the annotations of a description's result classes say, at run time."""

import sys
from collections.abc import Callable
from functools import cache, partial
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from typing_extensions import TypeAliasType

from .model import Model


class ResultField(NamedTuple):
    name: str
    key: str
    members: tuple[Any, ...]
    is_required: bool
    default: Callable[[], Any]

    @property
    def is_tag(self) -> bool:
        """Other enums are open, and so have a plain type beside their values."""
        solid = [each for each in self.members if each is not NoneType]
        return bool(solid) and all(map(is_literal, solid))

    def is_unknown(self, value: Any) -> bool:
        """Whether this is an enum, and the value is none of those that it lists."""
        listed = [each for each in self.members if is_literal(each)]
        return bool(listed) and value is not None and not any(may_hold(it, value) for it in listed)


@cache
def fields_of(model: type[Model]) -> tuple[ResultField, ...]:
    return tuple(
        ResultField(
            name,
            name if field.alias is None else field.alias,
            members_of(cast(Any, field.annotation)),
            field.is_required(),
            partial(field.get_default, call_default_factory=True),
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
    return isinstance(kind, type) and issubclass(kind, Model)


def may_hold(member: Any, value: Any) -> bool:
    """Judged without looking inside a list or an object."""
    if member is Any or member is type(value) or (member is float and type(value) is int):
        return True
    if (origin := get_origin(member)) is Literal:
        return any(each == value and type(each) is type(value) for each in get_args(member))
    return origin is type(value) or (is_model(member) and isinstance(value, (dict, member)))


def is_literal(member: Any) -> bool:
    return get_origin(member) is Literal
