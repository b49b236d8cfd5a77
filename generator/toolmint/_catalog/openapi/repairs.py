"""Mistakes in a description's schemas that no value could meet, and that have one plain meaning."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Node = dict[str, Any]

_BETWEEN_SLASHES = re.compile(r"/(\^.*)/([gimsu]*)", re.DOTALL)


def _object_of_array(node: Node) -> Node | None:
    parts = node["allOf"] if isinstance(node["allOf"], list) else []
    is_array = any(isinstance(part, dict) and part.get("type") == "array" for part in parts)
    if not (is_array and node.get("type") == "object" and not node.get("properties")):
        return None
    return {name: value for name, value in node.items() if name not in ("type", "properties")}


def _pattern_in_slashes(node: Node) -> Node | None:
    if not (found := _BETWEEN_SLASHES.fullmatch(str(node["pattern"]))):
        return None
    flags = "".join(flag for flag in "ims" if flag in found[2])
    return node | {"pattern": f"(?{flags}){found[1]}" if flags else found[1]}


def _unquoted_values(node: Node) -> Node | None:
    def quoted(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, int | float) else value

    if node.get("type") != "string" or not isinstance(node["enum"], list):
        return None
    if not any(isinstance(value, int | float) for value in node["enum"]):
        return None
    default = {"default": quoted(node["default"])} if "default" in node else {}
    return node | default | {"enum": [*map(quoted, node["enum"])]}


class Repair(NamedTuple):
    keyword: str
    mended: Callable[[Node], Node | None]
    message: str
    remedy: str


REPAIRS = (
    Repair(
        "allOf",
        _object_of_array,
        "an object that is all of an array was read as that array",
        "Remove the type.",
    ),
    Repair(
        "pattern", _pattern_in_slashes, "the pattern was read without its slashes", "Remove them."
    ),
    Repair("enum", _unquoted_values, "values among text were read as text", "Quote them."),
)


def repairs_of(node: Node) -> Iterator[tuple[Repair, Node]]:
    """Each that applies, with the schema as it is afterwards."""
    for repair in REPAIRS:
        if repair.keyword in node and (mended := repair.mended(node)) is not None:
            yield repair, (node := mended)
