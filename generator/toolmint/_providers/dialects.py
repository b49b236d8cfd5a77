"""Join the forms that one place allows, in the spelling that the provider needs."""

from typing import Any

Form = dict[str, Any]
_NULL: Form = {"type": "null"}


def strict_union(forms: list[Form], takes_null: bool) -> Form:
    if len(forms) == 1 and "$ref" not in forms[0]:
        (form,) = forms
        if not takes_null:
            return form
        values = {"enum": [*form["enum"], None]} if "enum" in form else {}
        return form | {"type": [form["type"], "null"]} | values
    return {"anyOf": [*forms, *([dict(_NULL)] if takes_null else [])]} if forms else dict(_NULL)


def openapi_union(forms: list[Form], takes_null: bool) -> Form:
    forms = [form | {"nullable": True} for form in forms] if takes_null else forms
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def gemini_adapter_union(forms: list[Form], takes_null: bool, is_argument: bool) -> Form:
    """A property, spelt so that it survives LangChain's Gemini adapter.

    That adapter requires each key of a nested object unless it has a default, and below the top
    level forgets both defaults and `nullable`. It leaves the branches of an `anyOf` alone.
    """
    if len(forms) > 1:
        return openapi_union(forms, takes_null)
    (form,) = forms
    optional = [key for key in form.get("properties", ()) if key not in form.get("required", ())]
    if not is_argument:
        return {"anyOf": [openapi_union(forms, takes_null)]} if optional or takes_null else form
    for key in optional:
        form["properties"][key]["default"] = None
    return {"anyOf": [form, dict(_NULL)]} if takes_null else form
