"""Make Pydantic's strict types mean what JSON Schema's types mean.

JSON has one kind of number and no tuples. Left alone, Pydantic would refuse 2.0 as an `int`,
round a large integer in a `float` field, take `True` for `Literal[1]` and refuse a list as a tuple.
"""

import sys
from collections.abc import Callable
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import PydanticKnownError, core_schema
from toolmint._json import whole_number
from toolmint._text import cut

_VISITED = "toolmint_exact"
_CHILDREN = ("schema", "items_schema", "values_schema", "choices", "fields")


def make_exact(schema: Any, handler: GetCoreSchemaHandler) -> None:
    """Rewrite a model's core schema in place."""
    if isinstance(schema, list | tuple):
        for item in schema:
            make_exact(item, handler)
        return
    if not isinstance(schema, dict) or schema.get("metadata", {}).get(_VISITED):
        return
    kind = schema["type"]
    if kind == "definition-ref":
        try:
            target = handler.resolve_ref_schema(schema)
        except LookupError:
            return  # Still being built: whichever model started it will come back to it.
        make_exact(target, handler)
        return
    schema["metadata"] = {**schema.get("metadata", {}), _VISITED: True}
    if kind == "tuple":
        schema["strict"] = False
    elif kind == "int":
        _wrap(schema, _whole_number)
    elif kind == "float":
        _wrap(schema, _any_number)
        schema["serialization"] = core_schema.wrap_serializer_function_ser_schema(
            lambda value, dump: value if type(value) is int else dump(value),
            schema=schema["schema"],
        )
    elif kind == "literal" and not all(isinstance(value, str) for value in schema["expected"]):
        _wrap(schema, _literal(schema["expected"]))
    for key in _CHILDREN:
        child = schema.get(key)
        by_name = key in ("choices", "fields") and isinstance(child, dict)
        make_exact(list(schema[key].values()) if by_name else child, handler)
    if kind == "union":
        _prefer_models(schema)


def _wrap(schema: dict[str, Any], function: Callable[[Any, Callable[[Any], Any]], Any]) -> None:
    inner: Any = {key: value for key, value in schema.items() if key != "ref"}
    wrapper = core_schema.no_info_wrap_validator_function(
        function, inner, ref=schema.get("ref"), metadata={_VISITED: True}
    )
    schema.clear()
    schema.update(wrapper)


def _prefer_models(union: dict[str, Any]) -> None:
    """In `Card | dict[str, Any]`, try the model first: the dict would always win."""
    maps = [choice for choice in union["choices"] if _is_map(choice)]
    others = [choice for choice in union["choices"] if not _is_map(choice)]
    if maps and others:
        groups = [core_schema.union_schema(others), core_schema.union_schema(maps)]
        union.update(choices=groups, mode="left_to_right")


def _is_map(choice: Any) -> bool:
    return isinstance(choice, dict) and choice["type"] == "dict"


def _whole_number(value: Any, validate: Callable[[Any], Any]) -> Any:
    return validate(whole_number(value))


def _any_number(value: Any, validate: Callable[[Any], Any]) -> Any:
    if type(value) is not int:
        return validate(value)
    validate(min(max(value, -sys.float_info.max), sys.float_info.max))
    return value


def _literal(expected: list[Any]) -> Callable[[Any, Callable[[Any], Any]], Any]:
    options = {(each, isinstance(each, bool)): each for each in expected}
    context = {"expected": cut(" or ".join(map(repr, expected)), 1500)}

    def same_kind(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return options[value, isinstance(value, bool)]
        except (KeyError, TypeError):
            raise PydanticKnownError("literal_error", context) from None

    return same_kind
