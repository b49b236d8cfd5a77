"""What schemas say themselves, without following references. Several of them all hold at once."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from .keywords import JSON_TYPES, Node, is_rule
from .validators import compile_schema

Nodes = Iterable[dict[str, Any]]


def accepts_nothing(node: Node) -> bool:
    """`{"not": {}}` is how zod writes a value that is left out."""
    return node is False or (isinstance(node, dict) and node.get("not") in ({}, True))


def json_types(nodes: Nodes) -> list[str]:
    """The types that are allowed, in the order that the schemas list them."""
    allowed = list(JSON_TYPES)
    for node in nodes:
        if "type" in node:
            listed = listed_types(node)
            if "number" in listed:
                listed = [*listed, "integer"]
            allowed = [kind for kind in dict.fromkeys(listed) if kind in allowed]
    return [kind for kind in allowed if kind != "integer" or "number" not in allowed]


def required_keys(nodes: Nodes) -> list[str]:
    return list(dict.fromkeys(key for node in nodes for key in node.get("required", ())))


def declared_keys(nodes: Nodes) -> list[str]:
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ())))


def is_closed(nodes: Nodes) -> bool:
    return any(
        node.get("additionalProperties") is False and not node.get("patternProperties")
        for node in nodes
    )


def allows_type(nodes: Nodes, kind: str) -> bool:
    kinds = json_types(nodes)
    return kind in kinds or (kind == "integer" and "number" in kinds)


def listed_types(node: dict[str, Any]) -> list[str]:
    return node["type"] if isinstance(node["type"], list) else [node["type"]]


def listed_values(nodes: Nodes) -> list[list[Any]]:
    """The values of each schema that has a `const` or an `enum`."""
    return [
        [n["const"]] if "const" in n else n["enum"] for n in nodes if "const" in n or "enum" in n
    ]


def named_keys(nodes: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys([*declared_keys(nodes), *required_keys(nodes)]))


def always_required(alternatives: Iterable[Nodes]) -> list[str]:
    needed = [required_keys(each) for each in alternatives]
    return [key for first in needed[:1] for key in first if all(key in keys for keys in needed)]


def declarations(key: str, nodes: Nodes) -> list[Node]:
    return [node["properties"][key] for node in nodes if key in node.get("properties", ())]


def matching_rules(key: str, node: dict[str, Any]) -> list[Node]:
    """The schemas that judge a key by its name. If there are none, `additionalProperties` does."""
    patterns = node.get("patternProperties", {}).items()
    return [rule for text, rule in patterns if _matcher(text)(key)] + declarations(key, [node])


def leading_items(nodes: Nodes) -> int:
    """How many positions have a schema of their own."""
    return max((len(node.get("prefixItems", ())) for node in nodes), default=0)


def item_rules(index: int, nodes: Nodes) -> list[Node]:
    return [[*node.get("prefixItems", ())[index:], node.get("items", True)][0] for node in nodes]


def rules_in(node: dict[str, Any]) -> dict[str, Any]:
    """The keywords that can make a value invalid."""
    return {name: value for name, value in node.items() if is_rule(name)}


def description_of(nodes: Nodes) -> str:
    return next((node["description"] for node in nodes if node.get("description")), "")


@lru_cache(1024)
def _matcher(pattern: str) -> Callable[[str], bool]:
    return compile_schema({"pattern": pattern}).is_valid
