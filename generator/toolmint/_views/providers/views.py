"""Pick and build a tool's view."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

from toolmint._json import NotJson, copy_json
from toolmint._schema.keywords import NOT_AT_ROOT

from . import Provider
from .adjusted import Adjusted
from .notes import Loss
from .rebuilt import Rebuilt, TooLarge
from .rules import Rules, rules_of

_MIN_PLACES = 1500


class View(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    @property
    def losses(self) -> Sequence[Loss]: ...

    def restore(self, arguments: Any) -> Any:
        """Turn JSON that was written for this view back into the source's shape."""


def build_view(
    enforced: dict[str, Any], shown: dict[str, Any] | None, provider: Provider, *, for_sdk: bool
) -> View:
    rules = rules_of(provider)
    if rules.subset is not None:
        return _rebuilt(enforced, rules, rules.subset.max_depth, for_sdk)
    if shown is None or (for_sdk and not enforced.keys() & NOT_AT_ROOT):
        shown = {"properties": {}, **enforced, "type": "object"}
    return Adjusted(enforced, shown, rules)


def restored(view: View, arguments: object) -> tuple[object, object]:
    """The call in the source's shape; and as earlier releases stored it, if that differs."""
    try:
        call = view.restore(sent := copy_json(arguments))
        if not (isinstance(view, Rebuilt) and view.spells_null):
            return call, None
        former = view.restore(sent, keeps_nulls=True)
        return call, None if former == call else former
    except (NotJson, RecursionError):
        return arguments, None  # The executor refuses it, and says why.


def _rebuilt(root: dict[str, Any], rules: Rules, depth: int, for_sdk: bool) -> Rebuilt:
    """Shared references can multiply without bound, so the view gets shallower until it fits."""
    places = None
    while True:
        try:
            return Rebuilt(root, rules, for_sdk=for_sdk, depth=depth, places=places or _MIN_PLACES)
        except TooLarge:
            if places is None:
                places = max(_MIN_PLACES, json.dumps(root).count("{") * 4)
            else:
                depth, places = max(depth * 2 // 3, 1), places * (2 if depth <= 1 else 1)
