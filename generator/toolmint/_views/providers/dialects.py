"""Join the branches that one place allows, in the spelling that the provider needs."""

from typing import Any

Shown = dict[str, Any]
"""A schema as a provider is shown it."""
_NULL: Shown = {"type": "null"}


def strict_union(branches: list[Shown], takes_null: bool) -> Shown:
    if len(branches) == 1 and "$ref" not in branches[0]:
        (schema,) = branches
        if not takes_null:
            return schema
        values = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return schema | {"type": [schema["type"], "null"]} | values
    return (
        {"anyOf": [*branches, *([dict(_NULL)] if takes_null else [])]} if branches else dict(_NULL)
    )


def openapi_union(branches: list[Shown], takes_null: bool) -> Shown:
    branches = [schema | {"nullable": True} for schema in branches] if takes_null else branches
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def gemini_adapter_union(branches: list[Shown], takes_null: bool, is_argument: bool) -> Shown:
    """A property, spelt so that it survives LangChain's Gemini adapter.

    That adapter requires each key of a nested object unless it has a default, and below the top
    level forgets both defaults and `nullable`. It leaves the branches of an `anyOf` alone.
    """
    if len(branches) > 1:
        return openapi_union(branches, takes_null)
    (schema,) = branches
    optional = [
        key for key in schema.get("properties", ()) if key not in schema.get("required", ())
    ]
    if not is_argument:
        return (
            {"anyOf": [openapi_union(branches, takes_null)]} if optional or takes_null else schema
        )
    for key in optional:
        schema["properties"][key]["default"] = None
    return {"anyOf": [schema, dict(_NULL)]} if takes_null else schema


def is_beyond_gemini(count: int, takes_null: bool, *, is_item: bool) -> bool:
    """It has no bare null, and its adapter no union of items."""
    return (is_item and (count > 1 or takes_null)) or (count == 0 and takes_null)
