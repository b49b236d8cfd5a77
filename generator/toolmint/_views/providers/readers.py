"""Turn a value that was written for a rebuilt view back into what the source schema means."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolmint._schema.alternatives import Alternative
from toolmint._schema.queries import declarations, required_keys
from toolmint._schema.validators import Node, Validators
from toolmint._schema.values import NotJson, Unreadable, copy_json


class Judge(NamedTuple):
    accepts: Callable[[Node, Any], bool]
    keeps_optional_nulls: bool


@dataclass(eq=False)
class Reader:
    """Reads one place. Whatever it does not recognise passes on, for the schema to judge."""

    alternatives: list[Alternative]
    is_text: bool = False
    takes_anything: bool = False
    takes_strings: bool = False
    keeps_null: bool = False
    labels: dict[str, Any] = field(default_factory=dict)
    """The enum values that are shown as strings."""
    item: "Reader | None" = None
    objects: "list[ObjectReader]" = field(default_factory=list)
    repeats: "Reader | None" = None
    """For text at a cycle: the outer place, whose view the model may have imitated."""

    def read_call(self, arguments: Any, validators: Validators, is_strict: bool) -> Any:
        judge = Judge(validators.accepts, keeps_optional_nulls=True)
        restored = self.read(arguments, judge)
        if not is_strict or self.accepts(restored, judge):
            return restored
        # A null that its own field allows may still be refused from further out.
        spare = self.read(arguments, judge._replace(keeps_optional_nulls=False))
        return spare if self.accepts(spare, judge) else restored

    def read(self, value: Any, judge: Judge) -> Any:
        if isinstance(value, str):
            return self._parsed(value, judge) if self.is_text else self.labels.get(value, value)
        if isinstance(value, list) and self.item is not None:
            return [self.item.read(each, judge) for each in value]
        if isinstance(value, dict) and self.objects:
            fitting = [each for each in self.objects if each.fits(value)] or self.objects
            for each in sorted(fitting, key=lambda each: len(each.keys.keys() ^ value.keys())):
                if (result := each.read(value, judge))[1] or len(fitting) == 1:
                    return result[0]
            return fitting[0].read(value, judge)[0]
        return value

    def accepts(self, value: Any, judge: Judge) -> bool:
        return any(_accepts(each, value, judge) for each in self.alternatives)

    def _parsed(self, text: str, judge: Judge) -> Any:
        try:
            value = copy_json(json.loads(text))
        except (ValueError, RecursionError) as error:
            return text if self.takes_strings else Unreadable(f"is not valid JSON text: {error}")
        if self.repeats is None or isinstance(value, str) or self.accepts(value, judge):
            return value
        return self.repeats.read(value, judge)


@dataclass(eq=False)
class ObjectReader:
    alternatives: list[Alternative]
    tags: dict[str, str]
    keys: dict[str, str] = field(default_factory=dict)
    """From the names in the view to those in the source."""
    fields: dict[str, Reader] = field(default_factory=dict)
    fillers: set[str] = field(default_factory=set)
    """The source keys for which the view takes null to mean left out."""
    overflow: str | None = None
    """The view's field for undeclared keys."""

    def fits(self, value: dict[str, Any]) -> bool:
        shown = {key: name for name, key in self.keys.items()}
        return all(value.get(shown.get(key, key), tag) == tag for key, tag in self.tags.items())

    def read(self, value: dict[str, Any], judge: Judge) -> tuple[dict[str, Any], bool]:
        """Return the object, and whether the schema accepts it."""
        result, nulls = {}, []
        for name, item in value.items():
            key = self.keys.get(name, name)
            key = name if key in value else key  # With both spellings given, neither is lost.
            if item is None and key in self.fillers:
                nulls.append(key)
            result[key] = self.fields[key].read(item, judge) if key in self.fields else item
        if self.overflow is not None:
            _spread(result, self.overflow)
        candidates = [
            (each, {k: v for k, v in result.items() if k not in nulls or keeps(k, each, judge)})
            for keeps in [self._allows_null] * judge.keeps_optional_nulls + [self._needs_null]
            for each in self.alternatives
        ]
        if len(nulls) > 1 and judge.keeps_optional_nulls and not _accepts(*candidates[0], judge):
            candidates += [
                (each, _toggled(found, key, result))
                for each, found in candidates
                for key in nulls
                if self._allows_null(key, each, judge)
            ]
        by_size = sorted(candidates, key=lambda candidate: -len(candidate[1]))
        accepted = (found for each, found in by_size if _accepts(each, found, judge))
        return next(((found, True) for found in accepted), (candidates[0][1], False))

    def _allows_null(self, key: str, alternative: Alternative, judge: Judge) -> bool:
        """Where anything goes, a real null is the text `null`, so a bare one is a filler."""
        rules = declarations(key, alternative)
        if key not in required_keys(alternative) and (not rules or self.fields[key].takes_anything):
            return False
        return all(judge.accepts(rule, None) for rule in rules)

    def _needs_null(self, key: str, alternative: Alternative, judge: Judge) -> bool:
        return key in required_keys(alternative) and self._allows_null(key, alternative, judge)


def _toggled(found: dict[str, Any], key: str, whole: dict[str, Any]) -> dict[str, Any]:
    """Rules between keys may need one null and refuse another."""
    return {k: v for k, v in whole.items() if (k in found) != (k == key)}


def _spread(result: dict[str, Any], overflow: str) -> None:
    text = result.pop(overflow, None)
    try:
        more = (
            {} if text is None else copy_json(json.loads(text) if isinstance(text, str) else text)
        )
    except (ValueError, RecursionError):
        more = None
    if isinstance(more, dict) and not more.keys() & result.keys():
        result |= more
    else:
        result[overflow] = Unreadable("must be the JSON text of an object with only further keys")


def _accepts(alternative: Alternative, value: Any, judge: Judge) -> bool:
    try:
        copy_json(value)
    except NotJson:
        return False
    return all(judge.accepts(node, value) for node in alternative if node)
