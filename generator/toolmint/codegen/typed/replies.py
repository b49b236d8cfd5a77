"""The types of operations' results. They are large, and many operations of one API share one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from toolmint._schema.keywords import map_subschemas
from toolmint._tools.normalising.normalise import Enforced

from ..ir import Declaration
from .module import Declarations

_ROOT = "Result"


class ReplyTypes:
    """Typed apart from the arguments, whose classes then have the first choice of names."""

    def __init__(self, schema_constant: str) -> None:
        self._schema_constant = schema_constant
        self._declared: dict[tuple[int, frozenset[str]], tuple[Declaration, ...]] = {}
        self._bare: dict[int, tuple[Enforced, Enforced]] = {}

    def bare(self, output: Enforced) -> Enforced:
        """The schema without its text, which the classes already hold."""
        if id(output) not in self._bare:  # Holding `output` keeps its id its own.
            self._bare[id(output)] = output, replace(output, schema=_undescribed(output.schema))
        return self._bare[id(output)][1]

    def declarations(
        self, output: Enforced, name: str, doc: str, taken: Collection[str]
    ) -> list[Declaration]:
        self.bare(output)
        found = self._named(output, frozenset())
        if any(each.name in (name, *taken) and each.name != _ROOT for each in found):
            found = self._named(output, frozenset({name, *taken} - {_ROOT}))
        return [replace(each, name=name, doc=doc) if each.name == _ROOT else each for each in found]

    def _named(self, output: Enforced, taken: frozenset[str]) -> tuple[Declaration, ...]:
        if (key := (id(output), taken)) not in self._declared:
            module = Declarations(key_prefix="R")
            module.add_type(output.schema, _ROOT, "", self._schema_constant)
            self._declared[key] = module.finish(taken)
        return self._declared[key]


def _undescribed(schema: dict[str, Any]) -> dict[str, Any]:
    node = map_subschemas(schema, lambda _, n: _undescribed(n) if isinstance(n, dict) else n)
    return {name: value for name, value in node.items() if name not in ("title", "description")}
