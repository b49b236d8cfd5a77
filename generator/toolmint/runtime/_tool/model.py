"""The base class of every generated model."""

from base64 import b64encode
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError
from toolmint._json import MAX_DEPTH, NotJson, Violation, copy_json

from .lazy_classes import LazyModel
from .scalars import make_exact
from .schema import Mismatch, Schema, accepted

T = TypeVar("T")
M = TypeVar("M", bound="Model")


class _KeepsNull:
    def __repr__(self) -> str:
        return "Nullable"


Nullable: TypeAlias = Annotated[T | None, _KeepsNull()]
"""Marks an optional field of a generated model where `None` is sent as JSON null.

In other optional fields, `None` means that the key is left out.
"""


class _AlwaysSent:
    def __repr__(self) -> str:
        return "Sent"


Sent: TypeAlias = Annotated[T, _AlwaysSent()]
"""Marks the field that tells a union's members apart in a generated model.

A model that is built in Python sends this field even if it is left to its default.
"""


def _as_base64(data: str | bytes) -> str:
    return b64encode(data).decode() if isinstance(data, bytes) else data


Base64: TypeAlias = Annotated[str | bytes, AfterValidator(_as_base64)]
"""Marks a file in a generated model. Give it `bytes`, or base64 text. It holds the text."""

_MAX_REREADS = 16
_SCALARS = frozenset({str, int, float, bool, type(None)})


class _WireReading:
    """The validation context of JSON data, as opposed to Python keywords.

    Pydantic tries every member of a union, so nested unions read the same object exponentially
    often. Reusing a result skews its choice between members, so that starts only when needed.
    """

    def __init__(self) -> None:
        self._seen: dict[tuple[type, int], tuple[int, object, Any]] = {}

    def read(self, model: type[M], data: dict[str, Any], build: ModelWrapValidatorHandler[M]) -> M:
        key = (model, id(data))
        count, _, result = self._seen.get(key, (0, None, None))
        if count < _MAX_REREADS:
            self._seen[key] = (count + 1, data, None)  # Holding `data` keeps its id its own.
            result = _read_wire(model, data, build)
            self._seen[key] = (count + 1, data, result)
        if not isinstance(result, model):
            raise ValueError(f"is not a valid {model.__name__}")
        return result


class Model(LazyModel):
    """The base class of generated models: a typed form of a JSON object that loses nothing of it.

    Use `from_wire` and `to_wire`, not Pydantic's `model_validate` and `model_dump`, wherever the
    exact JSON matters.
    """

    model_config = ConfigDict(
        strict=True,
        extra="allow",
        validate_by_name=True,
        protected_namespaces=(),
    )

    __schema__: ClassVar[Schema | None] = None

    @classmethod
    def from_wire(cls, data: object) -> Self:
        """Build a model from JSON data whose keys are the schema's names, not the Python ones.

        Raises Pydantic's `ValidationError` if the data is not valid.
        """
        return view(cls, checked(cls, data))

    def to_wire(self) -> dict[str, Any]:
        """Return the model as JSON data, with the schema's names as keys.

        A field that was left out stays out, even if it has a default.
        """
        layout, given = _layout(type(self)), self.__pydantic_fields_set__
        data, values = {}, self.__dict__
        for name, key in layout.wire_names.items():
            value = values.get(name)
            if value is None and name in layout.none_is_absent:
                continue
            if name in given:
                data[key] = wire_value(value)
            elif name in layout.mutable_defaults:
                current = wire_value(value)
                data |= {key: current} if current != layout.mutable_defaults[name] else {}
        for key, value in (self.__pydantic_extra__ or {}).items():
            data.setdefault(key, wire_value(value))
        return data

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        schema = handler(source)
        make_exact(schema, handler)
        return schema

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(data, dict):
            return build(data)
        if isinstance(info.context, _WireReading):
            return info.context.read(cls, data, build)
        layout = _layout(cls)
        absent = layout.none_is_absent_keys
        model = build({k: v for k, v in data.items() if v is not None or k not in absent})
        model.__pydantic_fields_set__ |= layout.always_sent
        if cls.__schema__ is not None:
            try:
                wire = model.to_wire()
            except RecursionError:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
            checked(cls, wire)
        return model


def checked(model: type[Model], data: object) -> Any:
    """A private copy of the JSON data, if the model's schema accepts it."""
    try:
        return copy_json(data) if model.__schema__ is None else accepted(model.__schema__, data)
    except NotJson as error:
        raise _validation_error(model, [error.violation]) from None
    except Mismatch as error:
        raise _validation_error(model, error.violations) from None


def view(model: type[M], data: Any) -> M:
    """Build the typed view of JSON data that the model's schema has already accepted."""
    if model.__schema__ is None or not isinstance(data, dict):
        return model.model_validate(data, context=_WireReading())
    try:
        return model.model_validate(data, context=_WireReading())
    except ValidationError:
        pass
    # A key that only some branches of a root union declare may hold anything in the others.
    # Such a value is no instance of the field's type, so it is kept as an undeclared key.
    layout = _layout(model)
    misfits = {k for k, v in data.items() if v is None and k in layout.none_is_absent_keys}
    try:
        instance = model.model_validate(_without(data, misfits), context=_WireReading())
    except ValidationError as error:
        misfits |= {str(step) for detail in error.errors() for step in detail["loc"][:1]}
        instance = model.model_validate(_without(data, misfits), context=_WireReading())
    return _with_extras(instance, data, misfits)


def wire_value(value: Any) -> Any:
    """Replace the models and tuples in a value with dicts and lists."""
    if type(value) in _SCALARS:  # Asking Pydantic's metaclass is slow.
        return value
    if isinstance(value, Model):
        return value.to_wire()
    if isinstance(value, list | tuple):
        return [wire_value(item) for item in value]
    if isinstance(value, dict):
        return {key: wire_value(item) for key, item in value.items()}
    return value


class _Layout(NamedTuple):
    wire_names: dict[str, str]
    python_only_names: frozenset[str]
    none_is_absent: frozenset[str]
    none_is_absent_keys: frozenset[str]
    always_sent: frozenset[str]
    mutable_defaults: dict[str, Any]


@cache
def _layout(model: type[Model]) -> _Layout:
    model.model_rebuild()
    fields = model.model_fields
    wire_names = {name: name if f.alias is None else f.alias for name, f in fields.items()}
    none_is_absent = frozenset(
        name
        for name, field in fields.items()
        if not field.is_required() and not any(isinstance(m, _KeepsNull) for m in field.metadata)
    )
    return _Layout(
        wire_names,
        python_only_names=frozenset(wire_names) - frozenset(wire_names.values()),
        none_is_absent=none_is_absent,
        none_is_absent_keys=none_is_absent | {wire_names[name] for name in none_is_absent},
        always_sent=frozenset(
            name
            for name, field in fields.items()
            if any(isinstance(m, _AlwaysSent) for m in field.metadata)
        ),
        mutable_defaults={
            name: field.default
            for name, field in fields.items()
            if isinstance(field.default, list | dict)
        },
    )


def _read_wire(model: type[M], data: dict[str, Any], build: ModelWrapValidatorHandler[M]) -> M:
    layout = _layout(model)
    # On the wire, a field's Python spelling is just another undeclared key.
    undeclared = data.keys() & layout.python_only_names
    for key, value in data.items():
        if value is None and key in layout.none_is_absent_keys and key not in undeclared:
            raise _validation_error(model, [Violation((key,), "must not be null")])
    if not undeclared:
        return build(data)
    if model.model_config["extra"] == "forbid":
        raise _validation_error(model, [Violation((min(undeclared),), "is not an allowed key")])
    return _with_extras(build(_without(data, undeclared)), data, undeclared)


def _without(data: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}


def _with_extras(instance: M, data: dict[str, Any], keys: set[str]) -> M:
    extras = {key: value for key, value in data.items() if key in keys}
    instance.__pydantic_extra__ = {**(instance.__pydantic_extra__ or {}), **extras}
    return instance


def _validation_error(model: type[Model], violations: list[Violation]) -> ValidationError:
    details = [
        InitErrorDetails(
            type=PydanticCustomError("json_schema", "{reason}", {"reason": message}),
            loc=path,
            input=None,
        )
        for path, message in violations
    ]
    return ValidationError.from_exception_data(model.__name__, details, hide_input=True)
