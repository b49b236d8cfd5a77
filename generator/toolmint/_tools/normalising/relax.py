"""Make up for constructs that cannot be enforced, so that a tool accepts more and never less.

Leaving a construct out widens its own subschema. Under `not`, `oneOf`, `if` and `maxContains`
a wider subschema would narrow the whole, so those are loosened in turn.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from toolmint._documents import limits
from toolmint._json import Path
from toolmint._problems import Report
from toolmint._schema.graph import EVERYWHERE, children, reachable
from toolmint._schema.keywords import IN_PLACE, Node, map_subschemas
from toolmint._schema.queries import description_of
from toolmint._schema.validators import follow
from toolmint._text import brief

# No source can hold this key, since it is not valid Unicode.
_MARKS = "\ud800"


class _Mark(NamedTuple):
    construct: str
    hides_members: bool
    """The construct may have declared keys or items, which `unevaluated*` would now refuse."""


def mark(node: dict[str, Any], construct: str, *, hides_members: bool) -> None:
    """Record that a construct was left out of this node."""
    node[_MARKS] = [*node.get(_MARKS, ()), _Mark(construct, hides_members)]


def relaxed(root: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the loosened schema with notes in its descriptions, and the root's own notes."""
    nodes = reachable(root, [root], EVERYWHERE)
    if not any(_MARKS in node for node in nodes):
        return root, ()
    relaxer = _Relaxer(root, nodes)
    return relaxer.field(root), relaxer.notes(root)


class _Relaxer:
    def __init__(self, root: dict[str, Any], nodes: list[dict[str, Any]]) -> None:
        self._root = root
        parents = defaultdict(list)
        for node in nodes:
            for child in children(root, node, EVERYWHERE):
                parents[id(child)].append(node)
        self._inexact: set[int] = set()
        pending = [node for node in nodes if _MARKS in node]
        while pending:
            node = pending.pop()
            if id(node) not in self._inexact:
                self._inexact.add(id(node))
                pending += parents[id(node)]

    def field(self, node: dict[str, Any]) -> dict[str, Any]:
        result = self._loosened(node)
        if notes := self.notes(node):
            # Beside a reference, this description is shown in place of the target's.
            text = description_of(reachable(self._root, [node], ()))
            result["description"] = " ".join([text, *notes]).lstrip()
        return result

    def notes(self, node: dict[str, Any]) -> tuple[str, ...]:
        """The notes for a field: all marks below it that no field of its own will show."""
        if id(node) not in self._inexact:
            return ()
        own = reachable(self._root, [node], EVERYWHERE - {"properties"})
        dropped = [part["not"] for part in own if "not" in part]
        marked = own + reachable(self._root, dropped, EVERYWHERE)
        constructs = dict.fromkeys(m.construct for part in marked for m in part.get(_MARKS, ()))
        return tuple(f"(schema construct not translated: {each})" for each in constructs)

    def _child(self, steps: Path, node: Node) -> Node:
        if isinstance(node, bool):
            return node
        return self.field(node) if steps[0] == "properties" else self._loosened(node)

    def _loosened(self, source: dict[str, Any]) -> dict[str, Any]:
        node = map_subschemas(source, self._child)
        node.pop(_MARKS, None)
        extra: list[dict[str, Any]] = []
        if id(source.get("not")) in self._inexact:
            del node["not"]
        if id(source.get("contains")) in self._inexact:
            node.pop("maxContains", None)
        if id(source.get("if")) in self._inexact:
            passed = {"allOf": [node.pop("if"), node.pop("then", True)]}
            extra.append({"anyOf": [passed, node.pop("else", True)]})
        if any(id(branch) in self._inexact for branch in source.get("oneOf", ())):
            branches = node.pop("oneOf")
            pairs = zip(source["oneOf"], branches, strict=True)
            exact = [branch for original, branch in pairs if id(original) not in self._inexact]
            extra.append({"anyOf": branches})
            if len(exact) > 1:
                extra.append({"anyOf": [{"oneOf": exact}, {"not": {"anyOf": exact}}]})
        if extra and "anyOf" not in node:
            node.update(extra.pop(0))
        if extra:
            node["allOf"] = [*node.get("allOf", ()), *extra]
        for keyword in ("unevaluatedProperties", "unevaluatedItems"):
            if keyword in node and self._hides_members(source):
                del node[keyword]
        return node

    def _hides_members(self, node: dict[str, Any]) -> bool:
        parts = reachable(self._root, [node], IN_PLACE)
        return any(mark.hides_members for part in parts for mark in part.get(_MARKS, ()))


class _TooLong(Exception):
    pass


def break_loops(root: dict[str, Any], report: Report, path: Path) -> None:
    """Find references that come back to themselves without ever moving into the value.

    JSON Schema gives such a loop no meaning, so the reference that closes it is marked.
    """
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
