"""A snapshot is a server's `tools/list` result in a fixed order, or its OpenAPI description."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolmint._documents.files import read_documents
from toolmint._problems import Report
from toolmint._tools.entries import find_entries

_FIRST_KEYS = ("name", "$schema", "title", "type", "description", "inputSchema", "outputSchema")
_SETS = ("required", "enum")
# JSON takes these as they are. YAML refuses them, or reads them as line breaks.
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Tools = Sequence[dict[str, Any]]


def saved_tools(path: Path, report: Report) -> Tools | None:
    """The tools in a snapshot, or in a list saved some other way. `None` if there are none."""
    documents = read_documents(path, report) if os.path.exists(path) else None
    match documents:
        case [{"tools": list(tools)}] if all(isinstance(tool, dict) for tool in tools):
            return tools
    return [entry.body for entry in find_entries(documents or [], path, report)] or None


def is_same(old: Tools, new: Tools) -> bool:
    return sorted(map(_fingerprint, old)) == sorted(map(_fingerprint, new))


def snapshot_text(tools: Tools, saved: Tools) -> str:
    """A tool that is only in another order, as some servers have it each time, stays as saved."""
    known = {_fingerprint(tool): tool for tool in saved}
    kept = [known.get(_fingerprint(tool), tool) for tool in tools]
    ordered = sorted(map(_ordered, kept), key=lambda tool: (tool["name"], _fingerprint(tool)))
    return json.dumps({"tools": ordered}, indent=2, ensure_ascii=False) + "\n"


def description_text(description: dict[str, Any]) -> str:
    """JSON that is also YAML. The order is the server's, as it is that of the arguments."""
    text = json.dumps(description, indent=2, ensure_ascii=False) + "\n"
    return _NOT_FOR_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _ordered(value: Any, are_fields: bool = False) -> Any:
    """Fields keep the server's order, which is the one that a model and a reader see."""
    if isinstance(value, list):
        return [_ordered(item) for item in value]
    if not isinstance(value, dict):
        return value
    first = [key for key in _FIRST_KEYS if key in value]
    keys = value if are_fields else [*first, *sorted(value.keys() - first)]
    return {key: _ordered(value[key], key == "properties" and not are_fields) for key in keys}


def _fingerprint(tool: dict[str, Any]) -> str:
    def without_order(node: dict[str, Any]) -> dict[str, Any]:
        lists = (key for key in _SETS if isinstance(node.get(key), list))
        return node | {key: sorted(node[key], key=json.dumps) for key in lists}

    text = json.dumps(tool, sort_keys=True)
    return json.dumps(json.loads(text, object_hook=without_order))
