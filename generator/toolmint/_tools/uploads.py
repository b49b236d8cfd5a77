"""Let a file in a request be base64 text, or an object that also has its name and media type."""

from typing import Any

from toolmint._schema.graph import possible
from toolmint._schema.queries import declarations

BASE64 = {
    "format": "binary",
    "contentEncoding": "base64",
    "description": "Give the bytes as base64 text.",
}

_NOTES = ("title", "description", "deprecated")


def allow_named_files(root: dict[str, Any], http: dict[str, Any]) -> None:
    """It changes the schema in place."""
    body, wire = declarations("body", [root]), http.get("body", {})
    if wire.get("types"):
        choices = wire["types"]
        has_range = any("*" in each for each in choices)
        rule = {"description": f"Such as {', '.join(choices)}."} if has_range else {"enum": choices}
        _widen(possible(root, body), {"media_type": {"type": "string", **rule}})
    for key, field in wire.get("fields", {}).items() if wire.get("as") == "multipart" else ():
        if field.get("binary"):
            nodes = possible(root, declarations(key, possible(root, body)))
            items = possible(root, [node["items"] for node in nodes if "items" in node])
            text = {"type": "string"}
            name = {"description": "Such as report.pdf. Many servers learn the format from it."}
            binary = [each for each in (*nodes, *items) if each.get("format") == "binary"]
            _widen([*binary, *(items or nodes)], {"name": text | name, "media_type": text})


def _widen(nodes: list[dict[str, Any]], more: dict[str, Any]) -> None:
    """Where none says that it holds bytes, only the part's media type has said so."""
    if any(node.get("title") == "File" and "data" in node.get("properties", ()) for node in nodes):
        return  # Two fields share the schema.
    binary = {id(each): each for each in nodes if each.get("format") == "binary"}
    for node in binary.values() or nodes[:1]:
        notes = {name: node[name] for name in _NOTES if name in node}
        if BASE64["description"] not in (text := notes.get("description", "")):
            notes["description"] = f"{text}\n\n{BASE64['description']}".strip()
        plain = {
            "type": node.get("type", "string"),
            "format": "binary",
            "contentEncoding": "base64",
        }
        file = {
            "title": "File",
            "type": "object",
            "properties": {"data": plain | {"type": "string"}, **more},
            "required": ["data"],
            "additionalProperties": False,
        }
        node.clear()
        node |= notes | {"anyOf": [plain, file]}
