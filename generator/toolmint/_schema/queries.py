"""Questions about a schema in the enforced form: what its nodes say, and where they lead."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import lru_cache
from typing import Any

from .keywords import COMBINATORS, CONDITIONALS, JSON_TYPES, KEYWORDS, Node, is_rule, subschemas
from .validators import compile_schema, follow

Nodes = Iterable[dict[str, Any]]

EVERYWHERE = frozenset(KEYWORDS) - {"$defs"}
_OUTCOMES = CONDITIONALS - {"if"}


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


def included(root: Node, node: dict[str, Any]) -> list[Node]:
    """What a schema includes: the target of its reference, and its `allOf`."""
    return [*([follow(root, node["$ref"])] if "$ref" in node else []), *node.get("allOf", ())]


def children(root: Node, node: dict[str, Any], through: Container[str]) -> list[dict[str, Any]]:
    """The target of the node's reference, and its subschemas under the given keywords."""
    found = [follow(root, node["$ref"])] if "$ref" in node else []
    found += [child for _, child in subschemas({k: node[k] for k in node if k in through})]
    return [child for child in found if isinstance(child, dict)]


def reachable(root: Node, starts: Iterable[Node], through: Container[str]) -> list[dict[str, Any]]:
    """The starts and everything below them, each once, parents first."""
    found: dict[int, dict[str, Any]] = {}
    pending = [node for node in starts if isinstance(node, dict)][::-1]
    while pending:
        node = pending.pop()
        if id(node) not in found:
            found[id(node)] = node
            pending += reversed(children(root, node, through))
    return list(found.values())


def certain(root: Node, starts: Iterable[Node]) -> list[dict[str, Any]]:
    """The schemas that are sure to judge a value that the starts judge."""
    return reachable(root, starts, ("allOf",))


def possible(root: Node, starts: Iterable[Node]) -> list[dict[str, Any]]:
    """Those, and the ones that do so only in some branch or under some condition."""
    return reachable(root, starts, COMBINATORS | _OUTCOMES)


def conditional(root: Node, nodes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The schemas that the nodes' own conditions may bring in."""
    having = (node for node in nodes if node.keys() & _OUTCOMES)
    return possible(root, [child for node in having for child in children(root, node, _OUTCOMES)])
