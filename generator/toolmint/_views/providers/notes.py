"""What a view says in descriptions, and what it reports as lost."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from toolmint._json import digest
from toolmint._text import brief

from .rules import Rules

JSON_TEXT = "Write this as JSON text"


class Loss(NamedTuple):
    code: str
    node: dict[str, Any]
    message: str


def noted(text: str, notes: Collection[str]) -> dict[str, str]:
    """The `description` entry of a schema, if there is anything to say."""
    if not notes:
        return {"description": text} if text else {}
    joined = "\n".join(dict.fromkeys(filter(None, [text, *notes])))
    return {"description": joined} if joined else {}


def annotated(schema: dict[str, Any], *notes: str) -> dict[str, Any]:
    return schema | noted(schema.get("description", ""), notes)


def rule_note(keyword: str, value: Any) -> str:
    return f"{keyword}: {value if keyword == 'pattern' else brief(value, 1000)}"


def name_note(key: str) -> str:
    return f"Stands for the key {brief(key, 1000)}."


def safe_names(keys: Collection[str], rules: Rules) -> dict[str, str]:
    """Map each key that the provider forbids to a name that no other key has."""
    names: dict[str, str] = {}
    for key in sorted(key for key in keys if not rules.property_name.fullmatch(key)):
        name = re.sub(r"[^A-Za-z0-9_]+", "_", key).strip("_")[:56]
        name = name if name[:1].isalpha() else f"key_{name}"[:56]
        if name in keys or name in names.values() or not key.isascii():
            name = f"{name.rstrip('_')}_{digest(key)[:6]}"
        names[key] = name
    return names
