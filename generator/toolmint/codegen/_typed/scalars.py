"""Typing-only schemas for values that need no declaration, and unions of them."""

import json
import math
from collections.abc import Iterable
from typing import Any

from toolmint._json import whole_number
from toolmint._schema.alternatives import Alternative
from toolmint._schema.keywords import TYPE_NAMES

from .._ir import TypeSchema

ANY: TypeSchema = {}
NULL: TypeSchema = {"type": "null"}

# Beyond this, floats are inexact; and at it, the bound is only JavaScript's own limit.
_MAX_BOUND = 2**53 - 1
# Python compiles `a | b | c` by recursion, and gives up at about 3,000 members.
MAX_MEMBERS = 2000
# black and mypy take minutes over a `Literal` that is several times as long.
MAX_VALUES = 10_000
_BYTES = {"format": "binary", "contentEncoding": "base64"}
_LOOSE = {float: {"type": "number"}, list: {"type": "array"}, dict: {"type": "object"}}


def union(members: Iterable[TypeSchema | None]) -> TypeSchema | None:
    """Join types. `None` is the type with no values."""
    flat = [each for member in members if member is not None for each in members_of(member)]
    if ANY in flat:
        return ANY
    if len(flat) == 1 and "enum" not in flat[0]:
        return flat[0]
    values = [value for member in flat for value in member.get("enum", ())]
    literal = {"enum": list({repr(value): value for value in values}.values())}
    if len(literal["enum"]) > MAX_VALUES:
        kinds = dict.fromkeys(TYPE_NAMES[type(value)] for value in values)
        return union([*({"type": kind} for kind in kinds), *(m for m in flat if "enum" not in m)])
    # The literal stands where its first value did. It is not written out for each of them.
    distinct = {"enum" in m or json.dumps(m): literal if "enum" in m else m for m in flat}
    result = sorted(distinct.values(), key=lambda member: member == NULL)
    if {"type": "number"} in result:
        result = [member for member in result if member.get("type") != "integer"]
    if len(result) - (NULL in result) > MAX_MEMBERS:
        return ANY
    return {"anyOf": result} if len(result) > 1 else next(iter(result), None)


def or_null(schema: TypeSchema | None, allows_null: bool) -> TypeSchema:
    """The type for a place that must have one, even if no value can stand there."""
    return union([schema, NULL if allows_null else None]) or ANY


def literals(values: Iterable[Any]) -> TypeSchema | None:
    """`Literal` takes strings, integers and booleans; other values widen to their type."""
    whole = [whole_number(value) for value in values if value is not None]
    return union(_LOOSE.get(type(value)) or {"enum": [value]} for value in whole)


def scalar(kind: str, alternative: Alternative) -> TypeSchema:
    if kind == "string" and any(_BYTES.items() <= node.items() for node in alternative):
        return {"type": kind, "format": "binary"}
    if kind == "string":
        return {"type": kind, **lengths(alternative, "minLength", "maxLength")}
    if kind == "boolean":
        return {"type": kind}
    return {"type": kind, **_bounds(alternative, is_integer=kind == "integer")}


def lengths(alternative: Alternative, least: str, most: str) -> dict[str, int]:
    low, high = _tightest(alternative, least, max), _tightest(alternative, most, min)
    return ({least: int(low)} if low else {}) | ({} if high is None else {most: int(high)})


def _bounds(alternative: Alternative, *, is_integer: bool) -> dict[str, float]:
    bounds = {}
    for name, pick, to_integer in (
        ("minimum", max, math.ceil),
        ("exclusiveMinimum", max, math.floor),
        ("maximum", min, math.floor),
        ("exclusiveMaximum", min, math.ceil),
    ):
        bound = _tightest(alternative, name, pick)
        if bound is not None:
            bounds[name] = to_integer(bound) if is_integer else bound
    return bounds


def _tightest(alternative: Alternative, name: str, pick: Any) -> float | None:
    values = [node[name] for node in alternative if abs(node.get(name, math.inf)) < _MAX_BOUND]
    tightest: float | None = pick(values, default=None)
    return tightest


def members_of(schema: TypeSchema) -> list[TypeSchema]:
    members: list[TypeSchema] = schema.get("anyOf", [schema])
    return members
