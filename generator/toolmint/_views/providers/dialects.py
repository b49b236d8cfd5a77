"""Join the branches that one place allows, in the spelling that the provider needs."""

from typing import Any

ViewSchema = dict[str, Any]
_NULL: ViewSchema = {"type": "null"}


def strict_union(branches: list[ViewSchema], takes_null: bool) -> ViewSchema:
    if len(branches) == 1 and "$ref" not in branches[0]:
        (form,) = branches
        if not takes_null:
            return form
        values = {"enum": [*form["enum"], None]} if "enum" in form else {}
        return form | {"type": [form["type"], "null"]} | values
    return (
        {"anyOf": [*branches, *([dict(_NULL)] if takes_null else [])]} if branches else dict(_NULL)
    )


def openapi_union(branches: list[ViewSchema], takes_null: bool) -> ViewSchema:
    branches = [form | {"nullable": True} for form in branches] if takes_null else branches
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def gemini_adapter_union(
    branches: list[ViewSchema], takes_null: bool, is_argument: bool
) -> ViewSchema:
    """A property, spelt so that it survives LangChain's Gemini adapter.

    That adapter requires each key of a nested object unless it has a default, and below the top
    level forgets both defaults and `nullable`. It leaves the branches of an `anyOf` alone.
    """
    if len(branches) > 1:
        return openapi_union(branches, takes_null)
    (form,) = branches
    optional = [key for key in form.get("properties", ()) if key not in form.get("required", ())]
    if not is_argument:
        return {"anyOf": [openapi_union(branches, takes_null)]} if optional or takes_null else form
    for key in optional:
        form["properties"][key]["default"] = None
    return {"anyOf": [form, dict(_NULL)]} if takes_null else form
