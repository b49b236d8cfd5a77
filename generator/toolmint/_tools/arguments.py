"""The ways in which a tool declares its arguments: as a schema, a list or a map."""

from collections.abc import Iterator
from typing import Any

from toolmint._json import Path
from toolmint._schema.keywords import KEYWORDS, type_meaning

INPUT_KEYS = """
    inputSchema input_schema parameters parametersJsonSchema parameters_json_schema schema
    args_schema
""".split()
OUTPUT_KEYS = "outputSchema output_schema responseJsonSchema response_json_schema response".split()

_OTHER_KEYS = {
    stem + ending
    for stem in "args arguments input inputs parameter parameters params".split()
    for ending in ("", "schema", "definitions")
}
_ARGUMENT_WORDS = ("arg", "param", "input", "schema", "propert", "fields")
NEVER_ARGUMENTS = {*OUTPUT_KEYS, *"$schema _meta annotations input_examples meta returns".split()}
NEVER_ARGUMENTS |= {"example", "examples", "output", "responses"}
_DECLARING = ("properties", "patternProperties", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf")
_ABOUT_ANY_KEY = "additionalProperties unevaluatedProperties propertyNames not if then else".split()
_SIGNS = {"enum": list, "$ref": str, "anyOf": list, "oneOf": list, "required": bool}
_SIGNS |= {"optional": bool, "description": str, "desc": str}

Declared = dict[str, tuple[Path, dict[str, Any]]]
"""Each argument of a list or a map by its name, with the step to it."""


def folded(key: str) -> str:
    return key.replace("_", "").replace("-", "").lower()


def is_argument_key(key: str) -> bool:
    return key in INPUT_KEYS or folded(key) in _OTHER_KEYS


def declares_arguments(schema: Any) -> bool:
    return isinstance(schema, dict) and any(schema.get(key) for key in _DECLARING)


def is_object_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.keys() == {"json"}:  # Bedrock
        return is_object_schema(value["json"])
    if isinstance(kind := value.get("type"), str):
        return type_meaning(kind) == "object"
    fields = value.get("properties")
    if isinstance(fields, dict):
        return all(map(_may_be_a_schema, fields.values()))
    return isinstance(value.get("$ref"), str) or any(
        isinstance(value.get(key), list) for key in ("allOf", "anyOf", "oneOf")
    )


def is_typed(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return _has_type(value) or any(
        k in value for k in ("enum", "$ref", "anyOf", "oneOf", "properties")
    )


def may_hold_arguments(key: str, value: Any) -> bool:
    """Much looser than what can be read, so that nothing is lost in silence."""
    if key in NEVER_ARGUMENTS or ("version" in key.lower() and isinstance(value, str)):
        return False
    if isinstance(value, dict) and isinstance(value.get("properties"), dict):
        return bool(value["properties"])
    if is_typed(value) and value.keys() <= {"type", "properties", "required"}:
        return False
    named_so = any(word in key.lower() for word in _ARGUMENT_WORDS)
    return named_so and isinstance(value, dict | list | str) and bool(value)


def hidden_arguments(value: Any, depth: int = 2) -> bool:
    """Whether there is a schema with properties, or a list of typed names, at or below it."""
    if isinstance(value, list):
        return any("type" in each for _, each in (declared_one_by_one(value) or {}).values())
    if not isinstance(value, dict) or (is_object_schema(value) and value.get("properties")):
        return isinstance(value, dict)
    members = (item for key, item in value.items() if key not in NEVER_ARGUMENTS)
    return depth > 0 and any(hidden_arguments(item, depth - 1) for item in members)


def declared_one_by_one(value: Any) -> Declared | None:
    """`None` unless it is a list of named arguments, or a map that cannot be meant as a schema."""
    if isinstance(value, list):
        names = [each.get("name") if isinstance(each, dict) else None for each in value]
        if not all(name and isinstance(name, str) for name in names) or len({*names}) < len(names):
            return None
        return {
            each["name"]: ((n,), _flagged(_without(each, "name"))) for n, each in enumerate(value)
        }
    if not isinstance(value, dict):
        return None
    rest = _without(value, "required") if isinstance(value.get("required"), list) else value
    if all(key in _ABOUT_ANY_KEY or key.startswith(("x-", "$")) for key in rest):
        return None
    if len(rest) == 1 and any(key == "json" or "schema" in key.lower() for key in rest):
        return None  # A wrapper, more likely than an argument.
    if all(map(_is_argument, rest.values())):
        return {key: ((key,), _flagged(each)) for key, each in rest.items()}
    are_types = all(each and isinstance(each, str) and type_meaning(each) for each in rest.values())
    if are_types and "type" not in rest and rest.keys() - KEYWORDS.keys():
        return {key: ((key,), {"type": each}) for key, each in rest.items()}
    return None


def has_typed_arguments(key: str, value: Any) -> bool:
    """Whether this member shows that its object is a tool. A prompt's arguments have no types."""
    if not is_argument_key(key):
        return False
    if folded(key) in ("inputschema", "argsschema", "parametersjsonschema"):
        return isinstance(value, dict)
    declared = [each for _, each in (declared_one_by_one(value) or {}).values()]
    are_typed = ("type" in it or is_typed(it) or is_typed(it.get("schema")) for it in declared)
    return is_object_schema(value) or any(are_typed)


def flags_apply_to(member: tuple[str, Any]) -> bool:
    return is_argument_key(member[0]) and bool(declared_one_by_one(member[1]))


def flags_in(body: dict[str, Any]) -> Iterator[str]:
    """How the tool's arguments, if they are given one by one, say that they may be left out."""
    for key in filter(is_argument_key, body):
        for _, each in (declared_one_by_one(body[key]) or {}).values():
            yield from (
                flag for flag in ("optional", "required") if isinstance(each.get(flag), bool)
            )


def as_schema(
    declared: Declared, listed: list[Any] | None, usually_required: bool
) -> dict[str, Any]:
    """`listed` is a `required` that stands beside the arguments."""
    properties, required = {}, list(listed or ())
    for name, (_, given) in declared.items():
        rule = dict(given)
        is_required = usually_required and listed is None and "default" not in rule
        if isinstance(rule.get("optional"), bool):
            is_required = not rule.pop("optional")
        if isinstance(rule.get("required"), bool):
            is_required = rule.pop("required")
        if isinstance(rule.get("desc"), str):
            rule.setdefault("description", rule.pop("desc"))
        properties[name] = (
            rule.pop("schema") | rule if isinstance(rule.get("schema"), dict) else rule
        )
        if is_required and name not in required:
            required.append(name)
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return schema


def _may_be_a_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, bool)
    return not value or not value.keys().isdisjoint(KEYWORDS)


def _flagged(argument: dict[str, Any]) -> dict[str, Any]:
    spellings = {"isrequired": "required", "isoptional": "optional"}
    return {spellings.get(folded(key), key): value for key, value in argument.items()}


def _has_type(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    return isinstance(kind, list) or (isinstance(kind, str) and type_meaning(kind) is not None)


def _is_argument(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    signs = {"type": str | list, **_SIGNS}
    return any(isinstance(value.get(key), kind) for key, kind in signs.items())


def _without(value: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: item for name, item in value.items() if name != key}
