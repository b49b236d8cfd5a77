"""Turn a value that was written for a rebuilt view back into what the source schema means."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolmint._json import NotJson, Unreadable, copy_json
from toolmint._schema.alternatives import Alternative
from toolmint._schema.keywords import Node


class Judge(NamedTuple):
    accepts: Callable[[Node, Any], bool]
    keeps_nulls: bool = False
    """Reads a bare null as null wherever the key takes one, as calls in older stores were read."""


@dataclass(eq=False)
class Reader:
    """Reads one place. Whatever it does not recognise passes on, for the schema to judge."""

    alternatives: list[Alternative]
    is_text: bool = False
    takes_strings: bool = False
    labels: dict[str, Any] = field(default_factory=dict)
    """The enum values that are shown as strings."""
    item: "Reader | None" = None
    objects: "list[ObjectReader]" = field(default_factory=list)
    repeats: "Reader | None" = None
    """For text at a cycle: the outer place, whose view the model may have imitated."""

    def read(self, value: Any, judge: Judge) -> Any:
        if isinstance(value, str):
            return self._parsed(value, judge) if self.is_text else self.labels.get(value, value)
        if isinstance(value, list) and self.item is not None:
            return [self.item.read(each, judge) for each in value]
        if isinstance(value, dict) and self.objects:
            fitting = [each for each in self.objects if each.fits(value)] or self.objects
            if len(fitting) > 1:
                for each in sorted(fitting, key=lambda each: len(each.keys.keys() ^ value.keys())):
                    result = each.read(value, judge)
                    if any(_accepts(option, result, judge) for option in each.alternatives):
                        return result
            return fitting[0].read(value, judge)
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
    nulls: dict[str, dict[str, None]] = field(default_factory=dict)
    """For those of them that take null, how the view spells it."""
    overflow: str | None = None
    """The view's field for undeclared keys."""

    def fits(self, value: dict[str, Any]) -> bool:
        shown = {key: name for name, key in self.keys.items()}
        return all(value.get(shown.get(key, key), tag) == tag for key, tag in self.tags.items())

    def read(self, value: dict[str, Any], judge: Judge) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for name, item in value.items():
            key = self.keys.get(name, name)
            key = name if key in value else key  # With both spellings given, neither is lost.
            if (
                item is None
                and key in self.fillers
                and not (judge.keeps_nulls and key in self.nulls)
            ):
                continue
            item = None if item == self.nulls.get(key) else item
            result[key] = self.fields[key].read(item, judge) if key in self.fields else item
        if self.overflow is not None:
            _spread(result, self.overflow)
        return result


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
