"""Parse YAML with libyaml, which is fast but knows only version 1.1 of the syntax."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

# The two parsers count columns differently after these.
_ODD_BREAKS = re.compile("[\x85\u2028\u2029\ufeff]")
# libyaml ends an anchor's name at these characters, and YAML 1.2 does not.
_CUT_NAMES = re.compile(r"[&*]([\w-]+)[?:%@`]", re.ASCII)


class Unsure(Exception):
    """libyaml refuses the text, or YAML 1.2 may read it otherwise."""


def fast_events(text: str) -> Iterator[Any]:
    if not yaml.__with_libyaml__ or _ODD_BREAKS.search(text):
        raise Unsure
    cut_names = set(_CUT_NAMES.findall(text))
    in_brackets: list[bool] = []  # For each list or mapping that is open.
    try:
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            if isinstance(event, yaml.ScalarEvent):
                is_missing = not event.value and not event.style
                if not in_brackets and not is_missing:
                    raise Unsure  # They differ on where a document of bare text ends.
                if is_missing and any(in_brackets[-1:]):
                    raise Unsure  # And on whether the colon in [? :] is text.
            elif isinstance(event, yaml.CollectionStartEvent):
                in_brackets.append(event.flow_style)
            elif isinstance(event, yaml.CollectionEndEvent):
                in_brackets.pop()
            if getattr(event, "tag", None) or getattr(event, "anchor", None) in cut_names:
                raise Unsure  # And on where a tag or a name ends.
            yield event
    except (yaml.YAMLError, UnicodeError):
        raise Unsure from None
