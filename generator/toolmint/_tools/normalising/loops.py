"""Find references that come back to themselves without ever moving into the value."""

from typing import Any

from toolmint._documents import limits
from toolmint._json import Path
from toolmint._problems import Report
from toolmint._schema.graph import EVERYWHERE, children, reachable
from toolmint._schema.keywords import IN_PLACE
from toolmint._schema.validators import follow
from toolmint._text import brief

from .relax import mark


class _TooLong(Exception):
    pass


def break_loops(root: dict[str, Any], report: Report, path: Path) -> None:
    """JSON Schema gives such a loop no meaning, so the reference that closes it is marked."""
    lengths: dict[int, int] = {}
    trail: list[dict[str, Any]] = []

    def chain_length(node: dict[str, Any]) -> int:
        if id(node) not in lengths:
            trail.append(node)
            if len(trail) > limits.MAX_CHAIN:
                raise _TooLong
            target = follow(root, node["$ref"]) if "$ref" in node else None
            start = next((i for i, earlier in enumerate(trail) if earlier is target), None)
            if start is not None:
                _break(trail[start:], report, path)
            lengths[id(node)] = 1 + max(
                map(chain_length, children(root, node, IN_PLACE)), default=0
            )
            trail.pop()
        if lengths[id(node)] > limits.MAX_CHAIN:
            raise _TooLong
        return lengths[id(node)]

    try:
        for node in reachable(root, [root], EVERYWHERE):
            chain_length(node)
    except _TooLong:
        message = f"over {limits.MAX_CHAIN} references and combinators apply to one value in turn"
        report.add("over-limit", message, "Flatten the chain.", path)


def _break(loop: list[dict[str, Any]], report: Report, path: Path) -> None:
    only_references = all("$ref" in node for node in loop)
    construct = f"circular $ref {brief(loop[-1].pop('$ref'))}"
    remedy = "Refer back to a schema only from inside its properties or items."
    if only_references:
        report.add("bad-reference", f"{construct} never reaches a schema", remedy, path)
    else:
        report.add("not-enforced", f"{construct} judges the same value again", remedy, path)
        mark(loop[-1], construct, hides_members=True)
