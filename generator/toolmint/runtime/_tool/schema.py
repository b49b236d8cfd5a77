"""The enforced form of a schema: it alone decides whether a value is accepted."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Self, TypeVar

from toolmint._json import MAX_VIOLATIONS, NotJson, Violation, copy_json
from toolmint._paths import Choice
from toolmint._schema.equality import SHORT
from toolmint._schema.validators import Validators

T = TypeVar("T")


class Mismatch(ValueError):
    def __init__(self, violations: list[Violation]) -> None:
        super().__init__("; ".join(map(str, violations)))
        self.violations = violations


class Schema:
    """A JSON Schema that values are checked against. It is compiled on first use.

    `source` is the schema, as JSON text or a mapping. `enforce_formats` makes `format` a rule and
    not just a hint. `strict_integers` refuses 1.0 as an integer, as draft 4 does. A value may have
    `only` the keys on these paths, and none on those of `without`.
    """

    def __init__(
        self,
        source: str | Mapping[str, Any],
        *,
        enforce_formats: bool = False,
        strict_integers: bool = False,
        only: Sequence[str] | None = None,
        without: Sequence[str] = (),
    ) -> None:
        self._choice = Choice(None if only is None else tuple(only), tuple(without))
        self._text = source if isinstance(source, str) else json.dumps(dict(source))
        self._options = {"enforce_formats": enforce_formats, "strict_integers": strict_integers}

    def to_dict(self) -> dict[str, Any]:
        """Return a fresh copy of the schema."""
        schema: dict[str, Any] = json.loads(self._text)
        return schema

    def check(self, value: T) -> T:
        """Return the value if the schema accepts it, or raise `ValueError`."""
        accepted(self, value)
        return value

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _declares(self, key: str) -> bool:
        return f"{json.dumps(key, ensure_ascii=False)}:" in self._text

    @cached_property
    def _validators(self) -> Validators:
        root = self.to_dict()
        if self._text.count('"const"') + self._text.count('"enum"') > SHORT:
            from toolmint._schema.constants import merge_constants  # Few schemas need it.

            merge_constants(root, strict_integers=self._options["strict_integers"])
        return Validators(root, **self._options)


def validators_of(schema: Schema) -> Validators:
    return schema._validators


def has_strict_integers(schema: Schema) -> bool:
    return schema._options["strict_integers"]


def choice_of(schema: Schema) -> Choice:
    return schema._choice


def accepted(schema: Schema, value: object) -> Any:
    """Return a private copy of `value` if the schema accepts it, or raise `Mismatch`."""
    try:
        copy = copy_json(value)
    except NotJson as error:
        raise Mismatch([error.violation]) from None
    require_accepted(schema, copy)
    return copy


def require_accepted(schema: Schema, copy: Any) -> None:
    """For what `copy_json` has made, and so found fit for the validator."""
    if not schema._choice.is_all:
        places = islice(schema._choice.left_out_of(copy, schema._declares), MAX_VIOLATIONS)
        if unwanted := [Violation(path, "is not taken here, so leave it out") for path in places]:
            raise Mismatch(unwanted)
    if not schema._validators.accepts_at_once(copy):
        from toolmint._schema.explain import explain  # Only a refusal pays for the import.

        if violations := explain(schema._validators, copy):
            raise Mismatch(violations)
