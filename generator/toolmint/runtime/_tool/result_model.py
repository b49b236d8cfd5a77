"""The base class of an API's results, which trusts no server."""

from contextvars import ContextVar
from typing import (
    TYPE_CHECKING,
    Any,
    Self,
)

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationInfo, field_validator
from pydantic_core import CoreSchema, core_schema
from toolmint._json import Path, Violation, dotted
from toolmint._text import brief

from .._errors import ToolResultInvalid
from .annotations import ResultField, fields_of
from .model import Model, checked, wire_value
from .reading import Misfit, Reading, read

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
        copy = checked(cls, data)
        return Reading().instance(cls, copy) if isinstance(copy, dict) else cls.model_validate(copy)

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
                serialization=core_schema.plain_serializer_function_ser_schema(
                    _dumped, info_arg=True, return_schema=core_schema.any_schema()
                ),
            )
        token = _is_building.set(True)
        try:
            return super().__get_pydantic_core_schema__(source, handler)
        finally:
            _is_building.reset(token)

    @field_validator("*", mode="before")
    @classmethod
    def _choose_members(cls, value: Any, info: ValidationInfo) -> Any:
        """Of a union's members, Pydantic would take the first that allows the value."""
        if not isinstance(value, dict | list):
            return value
        field = next(each for each in fields_of(cls) if each.name == info.field_name)
        typed = Reading(by_name=True).value(field.members, value)
        if faults := sorted({*faults_in(typed)} - {*faults_in(value)}, key=str):
            raise ValueError(str(faults[0]))
        return typed

    if not TYPE_CHECKING:  # mypy should know only the fields.

        @classmethod
        def model_construct(cls, _fields_set=None, **values):
            # LangGraph falls back on this for a saved model that the constructor refuses.
            return Reading(by_name=True).instance(cls, values)

        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            for field in (each for each in fields_of(type(self)) if each.name == name):
                self.__pydantic_extra__.pop(field.key, None)

        def __getattr__(self, name):
            for field in fields_of(type(self)):
                if field.name == name:
                    raise ToolResultInvalid(_fault(self, field), self.to_wire())
            return super().__getattr__(name)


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


def _fault(instance: ResultModel, field: ResultField) -> str:
    owner, extras = type(instance).__name__, instance.__pydantic_extra__ or {}
    try:
        if field.key in extras:
            read(field.members, extras[field.key])
    except Misfit as misfit:
        return f"{owner}.{dotted((field.name, *misfit.path))} {misfit}"
    return f"{owner}.{field.name} is required, but no {brief(field.key)} came"


def _dumped(value: Any, info: Any) -> Any:
    if not isinstance(value, ResultModel):  # It is another member of a union.
        return value
    return value.model_dump(
        mode=info.mode,
        include=info.include,
        exclude=info.exclude,
        by_alias=info.by_alias,
        exclude_unset=info.exclude_unset,
        exclude_defaults=info.exclude_defaults,
        exclude_none=info.exclude_none,
    )
