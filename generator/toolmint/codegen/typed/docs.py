"""A field's docstring: its description, and the rules that its annotation does not show."""

from typing import Any

from toolmint._text import brief


def documented(text: str, nodes: list[dict[str, Any]], unused_default: list[Any]) -> str:
    items = [node["items"] for node in nodes if isinstance(node.get("items"), dict)]
    options = [node for node in nodes if "const" in node and node.get("description", text) != text]
    notes = [f"- {brief(option['const'])}: {option['description']}" for option in options]
    notes += [*_rules(nodes), *(f"Each item: {rule}" for rule in _rules(items))]
    notes += [f"The schema suggests the default {brief(each, 200)}." for each in unused_default]
    return "\n\n".join(filter(None, [text.strip(), "\n".join(notes)]))


def _rules(nodes: list[dict[str, Any]]) -> list[str]:
    rules = []
    for node in nodes:
        rules += [f"Format: {node['format']}."] if "format" in node else []
        rules += [f"Pattern: {node['pattern']}"] if "pattern" in node else []
        rules += [f"A multiple of {node['multipleOf']}."] if "multipleOf" in node else []
        rules += ["No two items are equal."] if node.get("uniqueItems") else []
        rules += ["Deprecated."] if node.get("deprecated") else []
    return list(dict.fromkeys(rules))
