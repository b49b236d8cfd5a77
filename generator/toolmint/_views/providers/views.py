"""Pick and build a tool's view."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from toolmint._json import NotJson, copy_json
from toolmint._schema.graph import EVERYWHERE, reachable
from toolmint._schema.keywords import COMBINATORS, CONDITIONALS, NOT_AT_ROOT, Node, map_subschemas
from toolmint._schema.queries import declarations, named_keys

from . import Provider
from .notes import Loss, annotated, name_note, rule_note, safe_names
from .rebuilt import Rebuilt, TooLarge
from .rules import Rules, rules_of

_MIN_PLACES = 1500

_IN_PLACE = COMBINATORS | CONDITIONALS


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
    """The call in the source's shape; and as release 0.1 read it, if that differs.

    The second is kept for stored data: the keys of claims made by that release depend on it.
    """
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


class Adjusted:
    """The view for a provider that takes nearly all of JSON Schema: the same schema, touched up."""

    def __init__(self, enforced: dict[str, Any], shown: dict[str, Any], rules: Rules) -> None:
        self._root, self._rules = enforced, rules
        nodes = reachable(enforced, [enforced], EVERYWHERE)
        self._names = safe_names(set(named_keys(nodes)), rules)
        self.schema = self._adjusted({k: v for k, v in shown.items() if k != "$schema"})
        self.losses = [loss for node in nodes for loss in self._losses(node)]

    def restore(self, arguments: Any) -> Any:
        return self._restored(arguments, [self._root]) if self._names else arguments

    def _adjusted(self, source: dict[str, Any]) -> dict[str, Any]:
        node = map_subschemas(source, lambda _, n: n if isinstance(n, bool) else self._adjusted(n))
        if self._rules.needs_items and "array" in node.get("type", ()):
            if node.get("items") is False:
                node.setdefault("maxItems", len(node.get("prefixItems", ())))
            node["items"] = node["items"] if isinstance(node.get("items"), dict) else {}
        if self._rules.refuses_pattern(node.get("pattern", "")):
            node = annotated(node, rule_note("pattern", node.pop("pattern")))
        if self._names:
            self._rename(node)
        return node

    def _rename(self, node: dict[str, Any]) -> None:
        def renamed(keys: list[str]) -> list[str]:
            return [self._names.get(key, key) for key in keys]

        for key in self._names.keys() & node.get("properties", {}).keys():
            if (rule := node["properties"][key]) is not False:
                rule = {} if rule is True else rule
                node["properties"][key] = annotated(rule, name_note(key))
        if "required" in node:
            node["required"] = renamed(node["required"])
        if "dependentRequired" in node:
            needs = node["dependentRequired"].items()
            node["dependentRequired"] = {key: renamed(keys) for key, keys in needs}
        for keyword in node.keys() & {"properties", "dependentRequired", "dependentSchemas"}:
            node[keyword] = dict(zip(renamed(node[keyword]), node[keyword].values(), strict=True))

    def _losses(self, node: dict[str, Any]) -> Iterator[Loss]:
        for key in filter(self._names.__contains__, node.get("properties", ())):
            yield Loss("renamed-key", node, f"{key} is shown as {self._names[key]}")
        if self._rules.refuses_pattern(node.get("pattern", "")):
            yield Loss("rule-in-words", node, "pattern is only described")

    def _restored(self, value: Any, rules: list[Node]) -> Any:
        nodes = reachable(self._root, rules, _IN_PLACE)
        if isinstance(value, list):
            slots = [rule for node in nodes for rule in node.get("prefixItems", ())]
            slots += _under(nodes, "items", "contains", "unevaluatedItems")
            return [self._restored(item, slots) for item in value]
        if not isinstance(value, dict):
            return value
        named = set(named_keys(nodes)) - value.keys()
        originals = {name: key for key, name in self._names.items() if key in named}
        renamed: dict[Any, Any] = {originals.get(name, name): item for name, item in value.items()}
        return {key: self._restored(item, _rules_for(key, nodes)) for key, item in renamed.items()}


def _rules_for(key: str, nodes: list[dict[str, Any]]) -> list[Node]:
    patterned = [rule for each in _under(nodes, "patternProperties") for rule in each.values()]
    others = _under(nodes, "additionalProperties", "unevaluatedProperties")
    return declarations(key, nodes) or others + patterned


def _under(nodes: list[dict[str, Any]], *keywords: str) -> list[Any]:
    return [node[keyword] for node in nodes for keyword in keywords if keyword in node]
