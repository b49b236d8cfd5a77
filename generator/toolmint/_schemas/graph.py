"""Walk a schema in the enforced form, through its references."""

from collections.abc import Container, Iterable
from typing import Any

from .keywords import KEYWORDS, subschemas
from .validators import Node, follow

EVERYWHERE = frozenset(KEYWORDS) - {"$defs"}


def children(
    root: dict[str, Any], node: dict[str, Any], through: Container[str]
) -> list[dict[str, Any]]:
    """The target of the node's reference, and its subschemas under the given keywords."""
    found = [follow(root, node["$ref"])] if "$ref" in node else []
    found += [child for steps, child in subschemas(node) if steps[0] in through]
    return [child for child in found if isinstance(child, dict)]


def reachable(
    root: dict[str, Any], starts: Iterable[Node], through: Container[str]
) -> list[dict[str, Any]]:
    """The starts and everything below them, each once, parents first."""
    found: dict[int, dict[str, Any]] = {}
    pending = [node for node in starts if isinstance(node, dict)][::-1]
    while pending:
        node = pending.pop()
        if id(node) not in found:
            found[id(node)] = node
            pending += reversed(children(root, node, through))
    return list(found.values())
