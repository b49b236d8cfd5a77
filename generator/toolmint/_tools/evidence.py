"""What one object shows of itself: that it is a tool, a bare schema, or a provider's built-in."""

from typing import Any

from toolmint._schema.keywords import JSON_TYPES, type_meaning

from .arguments import (
    INPUT_KEYS,
    OUTPUT_KEYS,
    folded,
    has_typed_arguments,
    is_argument_key,
    is_object_schema,
)

_LISTS = ("tools", "toolspec", "functions", "functiondeclarations")
_TOOL_KEYS = {
    *"name title description type strict annotations icons execution tags _meta meta".split(),
    *INPUT_KEYS,
    *OUTPUT_KEYS,
}
_OF_A_PACKAGE = {"license", "repository", "homepage", "installations", "packages", "remotes"}
_SCHEMA_SIGNS = ("properties", "$ref", "allOf", "anyOf", "oneOf", "$defs", "definitions")
_OWN_TOOL_TYPES = (None, "function", "custom", "tool")
# Gemini's and Bedrock's built-ins have no type, only a key.
_BUILT_IN_KEYS = """
    cachepoint codeexecution computeruse enterprisewebsearch filesearch googlemaps googlesearch
    googlesearchretrieval retrieval systemtool urlcontext
""".split()


def lists_tools(key: str) -> bool:
    return folded(key) in _LISTS


def is_group(key: str, value: Any) -> bool:
    """A list such as `read_tools`. Its name alone would also fit a list of compilers."""
    is_list = isinstance(value, list) and folded(key).endswith(_LISTS) and bool(value)
    return is_list and all(is_bare_tool(each) or has_arguments(each) for each in value)


def is_bare_tool(value: Any) -> bool:
    is_described = isinstance(value, dict) and is_named(value) and "description" in value
    return is_described and has_only_tool_keys(value, set())


def is_package(value: dict[str, Any]) -> bool:
    """The arguments of a server's manifest are its settings."""
    has_schema = any(is_object_schema(value.get(key)) for key in INPUT_KEYS)
    return not has_schema and not _OF_A_PACKAGE.isdisjoint(value)


def is_named(value: dict[str, Any]) -> bool:
    return isinstance(value.get("name"), str)


def has_arguments(value: Any) -> bool:
    return isinstance(value, dict) and any(has_typed_arguments(*each) for each in value.items())


def speaks_of_arguments(value: dict[str, Any]) -> bool:
    """It may say that there are none, or say it in a way that cannot be read."""
    return any(map(is_argument_key, value))


def takes_nothing(value: dict[str, Any]) -> bool:
    """A server's command has empty `args` too, so the other keys must be those of a tool."""
    empty = {key for key, item in value.items() if is_argument_key(key) and item in ({}, [], None)}
    return bool(empty) and "description" in value and has_only_tool_keys(value, empty)


def has_only_tool_keys(value: dict[str, Any], others: set[str]) -> bool:
    """`others` are the keys that its fellows in a list have."""
    return value.keys() <= _TOOL_KEYS | others


def has_json_type(value: dict[str, Any]) -> bool:
    return isinstance(kind := value.get("type"), str) and type_meaning(kind) in JSON_TYPES


def is_bare_schema(value: Any) -> bool:
    if not isinstance(value, dict) or "name" in value or has_input(value):
        return False
    return has_json_type(value) or any(sign in value for sign in _SCHEMA_SIGNS)


def built_in(value: dict[str, Any]) -> str | None:
    """The kind of a tool that a provider runs itself."""
    kind = value.get("type")
    if has_input(value) or has_arguments(value):
        return None
    if kind == "custom" and ("custom" in value or "format" in value):
        return f"custom {value.get('name', '')}".strip()  # OpenAI's free-text tools.
    if isinstance(kind, str) and kind not in _OWN_TOOL_TYPES and type_meaning(kind) is None:
        carries_arguments = value.keys() & {"arguments", "parameter", "params", "properties"}
        is_described = value.keys() >= {"name", "description"} or "json_schema" in value
        return None if carries_arguments or is_described else kind
    return built_in_key(value)


def built_in_key(value: dict[str, Any]) -> str | None:
    keys = (key for key, item in value.items() if item is not None)
    return next((key for key in keys if folded(key) in _BUILT_IN_KEYS), None)


def has_input(value: dict[str, Any]) -> bool:
    return any(value.get(key) is not None for key in INPUT_KEYS)
