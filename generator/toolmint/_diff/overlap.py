"""Prove that two schemas have no value in common."""

from collections.abc import Sequence

from toolmint._schema.keywords import Node

from .cases import NUMERIC, Case, Side

_MAX_DEPTH = 3


def is_apart(side: Side, case: Case, other: Side, nodes: Sequence[Node], depth: int = 0) -> bool:
    """Whether no value of the case is accepted by all of the other side's nodes."""
    if (values := side.values(case)) is not None:
        return not any(other.accepts(nodes, value) for value in values)
    return all(_cases_apart(side, case, other, each, depth) for each in other.cases(nodes))


def _cases_apart(side: Side, case: Case, other: Side, rival: Case, depth: int) -> bool:
    are_numbers = case.kind in NUMERIC and rival.kind in NUMERIC
    if case.kind != rival.kind and not are_numbers:
        return True
    if (values := other.values(rival)) is not None:
        return not any(side.accepts(case.nodes, value) for value in values)
    if are_numbers:
        return _is_below(case, rival) or _is_below(rival, case)
    if case.kind != "object" or depth == _MAX_DEPTH:
        return False
    return any(
        all(
            is_apart(side, member, other, other.member_rules(rival.nodes, key), depth + 1)
            for member in side.cases(side.member_rules(case.nodes, key))
        )
        for key in dict.fromkeys([*case.required, *rival.required])
    )


def _is_below(lower: Case, upper: Case) -> bool:
    (top, has_top), (bottom, has_bottom) = lower.bound(1), upper.bound(-1)
    return top < -bottom or (top == -bottom and not (has_top and has_bottom))
