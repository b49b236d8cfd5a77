"""Every keyword that toolmint knows: what it holds, which drafts have it, and what is done."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any

from toolmint._json import Path

Node = dict[str, Any] | bool

JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
TYPE_NAMES = dict(zip((str, int, float, bool, list, dict, type(None)), JSON_TYPES, strict=True))
_TYPE_SPELLINGS = {
    "string": "str char",
    "integer": "int long short byte bigint int32 int64",
    "number": "float double",
    "boolean": "bool",
    "array": "list tuple set arraylist queue stack",
    "object": "dict map hashmap hashtable",
    "null": "none",
    "any": "type_unspecified",
}
_TYPE_MEANINGS = {"": "any"} | {
    spelling: meaning
    for meaning, spellings in _TYPE_SPELLINGS.items()
    for spelling in (meaning, *spellings.split())
}


class SchemaDraft(IntEnum):
    V4 = 4
    V6 = 6
    V7 = 7
    V2019 = 2019
    V2020 = 2020

    def __str__(self) -> str:
        return {2019: "2019-09", 2020: "2020-12"}.get(self.value, str(self.value))


class Treatment(Enum):
    ENFORCED = "enforced"
    MARKED = "enforced, or marked"
    ADVISORY = "advisory"
    RESOLVED = "resolved"


class Holds(Enum):
    SCHEMA = "a schema"
    SCHEMAS = "a non-empty list of schemas"
    SCHEMA_MAP = "an object whose values are schemas"
    NAMES = "a list of property names"
    NAMES_MAP = "an object whose values are lists of property names"
    NUMBER = "a number"
    POSITIVE = "a number above zero"
    COUNT = "a whole number, zero or more"
    TEXT = "text"
    FLAG = "true or false"
    LIST = "a list"
    ANYTHING = "any value"


@dataclass(frozen=True)
class Keyword:
    treatment: Treatment
    holds: Holds
    since: SchemaDraft = SchemaDraft.V4
    until: SchemaDraft = SchemaDraft.V2020


def _group(
    names: str, treatment: Treatment, holds: Holds, **drafts: SchemaDraft
) -> dict[str, Keyword]:
    return dict.fromkeys(names.split(), Keyword(treatment, holds, **drafts))


_ENFORCED, _MARKED = Treatment.ENFORCED, Treatment.MARKED
_ADVISORY, _RESOLVED = Treatment.ADVISORY, Treatment.RESOLVED

KEYWORDS = {
    **_group("type", _ENFORCED, Holds.ANYTHING),
    **_group("nullable", _ENFORCED, Holds.FLAG),
    **_group("enum", _ENFORCED, Holds.LIST),
    **_group("const", _ENFORCED, Holds.ANYTHING, since=SchemaDraft.V6),
    **_group("minimum maximum exclusiveMinimum exclusiveMaximum", _ENFORCED, Holds.NUMBER),
    **_group("multipleOf", _ENFORCED, Holds.POSITIVE),
    **_group("minLength maxLength minItems maxItems", _ENFORCED, Holds.COUNT),
    **_group("minProperties maxProperties", _ENFORCED, Holds.COUNT),
    **_group("uniqueItems", _ENFORCED, Holds.FLAG),
    **_group("items", _ENFORCED, Holds.SCHEMA),
    **_group("prefixItems", _ENFORCED, Holds.SCHEMAS, since=SchemaDraft.V2020),
    **_group("additionalItems", _ENFORCED, Holds.SCHEMA, until=SchemaDraft.V2019),
    **_group("contains propertyNames", _ENFORCED, Holds.SCHEMA, since=SchemaDraft.V6),
    **_group("minContains maxContains", _ENFORCED, Holds.COUNT, since=SchemaDraft.V2019),
    **_group("properties", _ENFORCED, Holds.SCHEMA_MAP),
    **_group("required", _ENFORCED, Holds.NAMES),
    **_group("additionalProperties", _ENFORCED, Holds.SCHEMA),
    **_group("dependencies", _ENFORCED, Holds.SCHEMA_MAP),
    **_group("dependentRequired", _ENFORCED, Holds.NAMES_MAP, since=SchemaDraft.V2019),
    **_group("dependentSchemas", _ENFORCED, Holds.SCHEMA_MAP, since=SchemaDraft.V2019),
    **_group(
        "unevaluatedItems unevaluatedProperties", _ENFORCED, Holds.SCHEMA, since=SchemaDraft.V2019
    ),
    **_group("allOf anyOf oneOf", _ENFORCED, Holds.SCHEMAS),
    **_group("not", _ENFORCED, Holds.SCHEMA),
    **_group("if then else", _ENFORCED, Holds.SCHEMA, since=SchemaDraft.V7),
    **_group("pattern $ref", _MARKED, Holds.TEXT),
    **_group("patternProperties", _MARKED, Holds.SCHEMA_MAP),
    **_group(
        "$recursiveRef", _MARKED, Holds.TEXT, since=SchemaDraft.V2019, until=SchemaDraft.V2019
    ),
    **_group("$dynamicRef", _MARKED, Holds.TEXT, since=SchemaDraft.V2020),
    **_group("title description $comment format", _ADVISORY, Holds.TEXT),
    **_group("contentEncoding contentMediaType", _ADVISORY, Holds.TEXT),
    **_group("default contentSchema", _ADVISORY, Holds.ANYTHING),
    **_group("examples", _ADVISORY, Holds.LIST),
    **_group("deprecated readOnly writeOnly", _ADVISORY, Holds.FLAG),
    **_group("$schema $id $anchor $dynamicAnchor", _RESOLVED, Holds.TEXT),
    **_group("$recursiveAnchor $vocabulary", _RESOLVED, Holds.ANYTHING),
    **_group("$defs definitions", _RESOLVED, Holds.SCHEMA_MAP),
}

_NUMBER_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
LIMITS_OF = {
    "integer": _NUMBER_LIMITS,
    "number": _NUMBER_LIMITS,
    "string": ("minLength", "maxLength", "pattern"),
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
"""The rules on each type that hold no subschema."""

COMBINATORS = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
CONDITIONALS = frozenset({"if", "then", "else", "dependentSchemas"})
IN_PLACE = COMBINATORS | CONDITIONALS | {"not"}
"""Keywords whose subschemas judge the same value as the schema that holds them."""
NOT_AT_ROOT = COMBINATORS | {"not", "enum", "const"}
"""Providers insist on a root that is a plain object."""

_NESTING = {
    name: keyword.holds
    for name, keyword in KEYWORDS.items()
    if keyword.holds in (Holds.SCHEMA, Holds.SCHEMAS, Holds.SCHEMA_MAP)
}


def is_rule(name: str) -> bool:
    """Whether the keyword can make a value invalid."""
    return name in KEYWORDS and KEYWORDS[name].treatment in (_ENFORCED, _MARKED)


def subschemas(node: dict[str, Any]) -> Iterator[tuple[Path, Any]]:
    """Yield whatever stands where a subschema belongs, with its path. Any draft, even malformed."""
    for name, value in node.items():
        holds = _NESTING.get(name)
        if holds is Holds.SCHEMA_MAP:
            if isinstance(value, dict):
                yield from (((name, key), item) for key, item in value.items())
        elif holds and isinstance(value, list):
            yield from (((name, index), item) for index, item in enumerate(value))
        elif holds:
            yield (name,), value


def map_subschemas(node: dict[str, Any], change: Callable[[Path, Any], Node]) -> dict[str, Any]:
    """Copy a well-formed schema, with each direct subschema changed."""
    result = dict(node)
    for name, value in node.items():
        holds = _NESTING.get(name)
        if holds is Holds.SCHEMA_MAP:
            result[name] = {key: change((name, key), item) for key, item in value.items()}
        elif holds and isinstance(value, list):
            result[name] = [change((name, index), item) for index, item in enumerate(value)]
        elif holds:
            result[name] = change((name,), value)
    return result


def holds_key(value: Any, key: str) -> bool:
    """Whether an object anywhere in a JSON value has this key."""
    if isinstance(value, dict):
        return key in value or any(holds_key(item, key) for item in value.values())
    return isinstance(value, list) and any(holds_key(item, key) for item in value)


def type_meaning(spelling: str) -> str | None:
    """Return the JSON type, or "any", that a type name stands for."""
    return _TYPE_MEANINGS.get(spelling.lower())
