"""Read a reply by the annotations of its type alone.

Pydantic would refuse all of it for one bad field, and would first build a validator for every
class that the reply could ever hold.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import NoneType
from typing import (
    Any,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
)

from toolmint._json import Path, whole_number
from toolmint._text import brief, cut

from .annotations import ResultField, fields_of, is_literal, is_model, may_hold, members_of
from .model import Model


class _Rank(NamedTuple):
    """How well a value fits a member of a union. Only those of the lowest rank are read."""

    missing_tags: int = 0
    is_invalid: int = False
    is_map: int = False
    minus_known_values: int = 0
    faults: int = 0
    undeclared_keys: int = 0


class Misfit(ValueError):
    def __init__(self, members: Sequence[Any], value: Any) -> None:
        self.members, self.value = members, value
        self.path: Path = ()

    def __str__(self) -> str:
        expected = cut(" | ".join(map(_spelt, self.members)), 200)
        return f"should be {expected}, but {brief(self.value, 200)} came"


def read(members: Sequence[Any], value: Any) -> Any:
    """The typed form of a JSON value. Raises `Misfit`, but never for a field of a model."""
    return Reading().value(members, value)


class Reading:
    def __init__(self, *, by_name: bool = False) -> None:
        """`by_name` reads what `model_dump` gave, which has the Python name of every field."""
        self._by_name = by_name
        # Without these, nested unions would be tried exponentially often.
        self._chosen: dict[tuple[int, ...], Any] = {}

    def value(self, members: Sequence[Any], value: Any) -> Any:
        if not isinstance(value, dict | list):
            for candidate in (value, whole_number(value)):
                if any(may_hold(each, candidate) for each in members):
                    return candidate
            raise Misfit(members, value)
        fitting = [each for each in members if may_hold(each, value)]
        if len(fitting) > 1:
            ranks = [
                (rank, each) for each in fitting if (rank := self._rank(each, value)) is not None
            ]
            best = min((rank for rank, _ in ranks), default=None)
            fitting = [each for rank, each in ranks if rank == best]
        if len(fitting) == 1:
            return self._as(fitting[0], value)
        if (key := (id(value), *map(id, fitting))) not in self._chosen:
            self._chosen[key] = min(self._each(fitting, value), key=_oddities, default=None)
        if self._chosen[key] is None:
            raise Misfit(members, value)
        return self._chosen[key]

    def instance(self, model: Any, data: dict[str, Any]) -> Any:
        """A field that cannot be read gets no value, and what came for it stays with the extras."""
        values, given, extras = {}, set(), dict(data)
        for field in fields_of(model):
            key = self._key(field, data)
            is_left_out = key not in data or (self._by_name and data[key] is None)
            if is_left_out and not field.is_required:
                values[field.name] = field.default()
                extras.pop(key, None)
            elif key in data:
                with suppress(Misfit):
                    values[field.name] = self.value(field.members, data[key])
                    given.add(field.name)
                    del extras[key]
        instance = object.__new__(model)
        instance.__setstate__(
            {
                "__dict__": values,
                "__pydantic_fields_set__": given,
                "__pydantic_extra__": extras,
                "__pydantic_private__": None,
            }
        )
        instance.model_post_init(None)
        return instance

    def _each(self, members: Sequence[Any], value: Any) -> Iterator[Any]:
        for member in members:
            with suppress(Misfit):
                yield self._as(member, value)

    def _as(self, member: Any, value: Any) -> Any:
        if member is Any:
            return value
        if is_model(member):
            return self.instance(member, value)
        inner = members_of(get_args(member)[-1])
        if isinstance(value, list):
            return [self._at(index, inner, item) for index, item in enumerate(value)]
        return {key: self._at(key, inner, item) for key, item in value.items()}

    def _at(self, step: str | int, members: Sequence[Any], value: Any) -> Any:
        try:
            return self.value(members, value)
        except Misfit as misfit:
            misfit.path = (step, *misfit.path)
            raise

    def _rank(self, member: Any, value: Any) -> _Rank | None:
        """`None` if the value has another member's tag."""
        if not is_model(member):
            inner = members_of(get_args(member)[-1] if get_args(member) else Any)
            items = value.values() if isinstance(value, dict) else value
            own = _Rank(is_map=isinstance(value, dict))
            return _Rank(
                *map(sum, zip(own, *(self._best_rank(inner, item) for item in items), strict=True))
            )
        missing_tags = known = unknown = faults = declared = 0
        for field in fields_of(member):
            if (key := self._key(field, value)) not in value:
                missing_tags += field.is_required and field.is_tag
                faults += field.is_required
                continue
            declared += 1
            fitting = [each for each in field.members if may_hold(each, whole_number(value[key]))]
            if not fitting and field.is_tag:
                return None
            faults += not fitting
            known += any(map(is_literal, fitting))
            unknown += field.is_unknown(value[key])
        return _Rank(
            missing_tags, bool(faults or unknown), False, -known, faults, len(value) - declared
        )

    def _best_rank(self, members: Sequence[Any], value: Any) -> _Rank:
        """It looks no deeper than a class's own keys."""
        fitting = [each for each in members if may_hold(each, whole_number(value))]
        ranks = (self._rank(each, value) if is_model(each) else _Rank() for each in fitting)
        return min((rank for rank in ranks if rank is not None), default=_Rank(missing_tags=1))

    def _key(self, field: ResultField, data: dict[str, Any]) -> str:
        return field.name if self._by_name and field.name in data else field.key


def _oddities(value: Any) -> int:
    """How much of a typed value, at any depth, is not as its classes describe it."""
    if isinstance(value, dict | list):
        return sum(map(_oddities, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, Model):
        return 0
    held, fields = value.__dict__, fields_of(type(value))
    own = sum(each.name not in held or each.is_unknown(held[each.name]) for each in fields)
    return own + len(value.__pydantic_extra__ or ()) + _oddities(held)


def _spelt(member: Any) -> str:
    if (origin := get_origin(member)) is Literal:
        return " | ".join(map(brief, get_args(member)))
    return "None" if member is NoneType else (origin or member).__name__
