"""Write the annotations of result types, and the request of an operation."""

from collections.abc import Mapping
from typing import Any

from .._ir import ClassField, TypeSchema
from .._typed.scalars import ANY, NULL, members_of, union
from .._typed.symbols import key_of
from .literals import literal

_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_PLAIN |= {"null": "None", "file": "bytes"}
_KEYWORDS = {"allowReserved": "allow_reserved"}


def annotation_of(kind: TypeSchema, names: Mapping[str, str]) -> str:
    members = members_of(kind)
    if {"type": "boolean"} in members:  # `bool` says all there is to say of its values.
        members = [each for each in members if {*map(type, each.get("enum", [0]))} != {bool}]
    return " | ".join(_member(each, names) for each in members)


def field_type(field: ClassField) -> TypeSchema:
    """What reading it gives: a field that may be left out is `None` then."""
    return union([field.type, None if field.required else NULL]) or ANY


def field_code(field: ClassField, names: Mapping[str, str]) -> str:
    hint = annotation_of(field_type(field), names)
    if field.wire_name != field.name:
        hint = f"Annotated[{hint}, Field(alias={literal(field.wire_name)})]"
    return f"{field.name}: {hint}" + ("" if field.required else " = None")


def _member(kind: TypeSchema, names: Mapping[str, str]) -> str:
    if key := key_of(kind):
        return names[key]
    if "enum" in kind:
        return f"Literal[{', '.join(map(literal, kind['enum']))}]"
    if kind.get("type") == "array":
        return f"list[{annotation_of(kind.get('items', ANY), names)}]"
    if kind.get("type") == "object":
        return f"dict[str, {annotation_of(kind.get('additionalProperties', ANY), names)}]"
    return _PLAIN.get(kind.get("type", ""), "Any")


def request_code(http: dict[str, Any]) -> str:
    """One line for each argument and field, as black leaves it."""

    def call(name: str, given: dict[str, Any], *positional: str) -> list[str]:
        named = (
            f"{_KEYWORDS.get(key, key)}={value_of(key, value)}"
            for key, value in given.items()
            if key not in positional
        )
        return [f"http.{name}(", *(literal(given[key]) for key in positional), *named]

    def flat(head: str, *arguments: str) -> str:
        return f"{head}{', '.join(arguments)})"

    def spread(head: str, *arguments: str, end: str = ")") -> str:
        lines = "".join(f"\n{each},".replace("\n", "\n    ") for each in arguments)
        return f"{head}{lines}\n{end}"

    def value_of(key: str, value: Any) -> str:
        if key == "body":
            return (spread if value.get("fields") else flat)(*call("Body", value, "type", "as"))
        if not (value and isinstance(value, dict)):
            return literal(value)
        kind = ("Parameter", "in") if key == "parameters" else ("Field",)
        entries = (
            f"{literal(name)}: {flat(*call(kind[0], each, *kind[1:]))}"
            for name, each in value.items()
        )
        return spread("{", *entries, end="}")

    return spread(*call("Request", http, "method", "path"))
