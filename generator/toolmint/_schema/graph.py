"""Walk a schema in the enforced form, through its references."""

from collections.abc import Container, Iterable
from typing import Any

from .keywords import COMBINATORS, CONDITIONALS, KEYWORDS, Node, subschemas
from .validators import follow

EVERYWHERE = frozenset(KEYWORDS) - {"$defs"}
_OUTCOMES = CONDITIONALS - {"if"}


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
