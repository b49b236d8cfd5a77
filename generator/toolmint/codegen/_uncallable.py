"""Warn of an operation that no call can ever satisfy."""

from collections.abc import Iterator, Sequence

from toolmint._diff.cases import NUMERIC, Case, Side, identity
from toolmint._diff.samples import Samples
from toolmint._json import dotted
from toolmint._problems import Report
from toolmint._schema.keywords import Node
from toolmint._tools.loading import Tool

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_Keys = tuple[str, ...]


def warn_if_uncallable(tool: Tool, report: Report) -> None:
    """Finding no call proves nothing, so there must also be a required value that has no form."""
    side = Side(tool.input)
    place = _Search(side).dead_end([side.root])
    if place is not None and not any(True for _ in Samples(side).of([side.root])):
        what = f"no value of {dotted(place)} fits" if place else "nothing fits"
        message = f"the tool can never be called, since {what} its schema"
        report.add("uncallable", message, "Correct the schema with a patch, or exclude the tool.")


class _Search:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._known: dict[tuple[int, ...], _Keys | None] = {}

    def dead_end(self, nodes: Sequence[Node]) -> _Keys | None:
        """The required keys that lead to a value which cannot exist, if every form has such."""
        if (key := identity(nodes)) not in self._known:
            self._known[key] = None  # One that requires itself is left to the model.
            found: _Keys | None = ()
            for case in self._side.cases(nodes):
                if (found := next(self._dead_ends(case), None)) is None:
                    break
            self._known[key] = found
        return self._known[key]

    def _dead_ends(self, case: Case) -> Iterator[_Keys]:
        if case.kind in NUMERIC:
            (high, takes_high), (low, takes_low) = case.bound(1), case.bound(-1)
            if -low > high or (-low == high and not (takes_low and takes_high)):
                yield ()
        elif case.kind in _SIZES:
            least, most = case.sizes(_SIZES[case.kind])
            if least > most:
                yield ()
            elif case.kind == "array" and least:
                inner = self.dead_end(self._side.item_rules(case.nodes, 0))
                yield from [] if inner is None else [inner]
        for key in case.required if case.kind == "object" else ():
            if (inner := self.dead_end(self._side.member_rules(case.nodes, key))) is not None:
                yield (key, *inner)
