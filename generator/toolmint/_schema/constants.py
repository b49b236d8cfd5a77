"""Merge the constants of a long union into an enum, so that a value is looked up, not searched."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from toolmint._json import whole_number

from .equality import SHORT, identity
from .keywords import KEYWORDS, TYPE_NAMES, Treatment, subschemas

_ADVICE = {name for name, each in KEYWORDS.items() if each.treatment is Treatment.ADVISORY}
_ADVICE -= {"format", "contentEncoding", "contentMediaType"}  # Some drafts enforce them.


def merge_constants(root: dict[str, Any], *, strict_integers: bool) -> None:
    """Rewrite a schema in place. It accepts the same values."""
    nodes = [root]
    for node in nodes:
        nodes += [child for _, child in subschemas(node) if isinstance(child, dict)]
    if any(map(_forbids_merging, nodes)):
        return
    for node in nodes:
        for name in ("anyOf", "oneOf"):
            if isinstance(branches := node.get(name), list) and len(branches) > SHORT:
                node[name] = _merged(branches, name == "oneOf", strict_integers)


def _forbids_merging(node: dict[str, Any]) -> bool:
    """A hand-written schema may point at a branch, or be of a draft that has no `const`."""
    return "Of/" in str(node.get("$ref")) or "draft-04" in str(node.get("$schema"))


def _merged(branches: list[Any], is_exclusive: bool, strict_integers: bool) -> list[Any]:
    values: dict[Hashable, Any] = {}
    others, counts = [], Counter[Hashable]()
    for branch in branches:
        listed = _values_of(branch)
        if listed is None or (strict_integers and branch.get("type") == "integer"):
            others.append(branch)
        else:
            own = {identity(value): value for value in listed}
            values |= own
            counts.update(own.keys())
    # A value that two branches list must still match twice.
    repeated = [values[key] for key in values if counts[key] > 1 and is_exclusive]
    return [*({"enum": each} for each in ([*values.values()], repeated) if each), *others] or [
        False
    ]


def _values_of(branch: Any) -> list[Any] | None:
    """All that a branch accepts, if it only lists values."""
    if not isinstance(branch, dict):
        return None
    rules = branch.keys() & KEYWORDS.keys() - _ADVICE - {"type"}
    values = [branch["const"]] if rules == {"const"} else rules == {"enum"} and branch["enum"]
    if not isinstance(values, list):
        return None
    return values if "type" not in branch or all(_is_a(branch["type"], v) for v in values) else None


def _is_a(kind: Any, value: Any) -> bool:
    own = TYPE_NAMES[type(whole_number(value))]
    return bool(kind == own or (kind, own) == ("number", "integer"))
