"""The schema of what is left for a caller, once some arguments are bound."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import unquote

from toolmint._schema.graph import EVERYWHERE, reachable
from toolmint._schema.keywords import IN_PLACE, Node, map_subschemas
from toolmint._schema.queries import named_keys
from toolmint._schema.validators import follow

from .normalising.normalise import reference_to

_WHOLE = "WholeCall"
_ABOUT_ALL_KEYS = {"const", "enum", "minProperties", "maxProperties", "propertyNames"}
_ABOUT_ALL_KEYS |= {"additionalProperties", "patternProperties", "unevaluatedProperties"}


def for_callers(root: dict[str, Any], bound: Collection[str]) -> dict[str, Any]:
    """It accepts the rest of every call that the root accepts, and may accept more."""
    return _Reducer(root, bound).schema()


def with_new_root(
    root: dict[str, Any], top: dict[str, Any], definitions: Mapping[str, Node]
) -> dict[str, Any]:
    """`top` with the definitions that it needs. A value that refers to the old root keeps it."""
    name = _WHOLE
    while name in definitions:
        name += "_"
    whole = {key: value for key, value in root.items() if key not in ("$defs", "$schema")}
    result = relinked({**top, "$defs": {**definitions, name: whole}}, {"#": reference_to(name)})
    used = {node["$ref"] for node in reachable(result, [result], EVERYWHERE) if "$ref" in node}
    kept = {k: v for k, v in result.pop("$defs").items() if reference_to(k) in used}
    return result | ({"$defs": kept} if kept else {})


def relinked(schema: dict[str, Any], links: Mapping[str, str]) -> dict[str, Any]:
    """A copy in which each of these references leads to its new place."""
    node = map_subschemas(schema, lambda _, it: it if isinstance(it, bool) else relinked(it, links))
    return node | ({"$ref": links[node["$ref"]]} if node.get("$ref") in links else {})


class _Reducer:
    """Only schemas that judge the call itself change. Definitions that they share are copied."""

    def __init__(self, root: dict[str, Any], bound: Collection[str]) -> None:
        self._root, self._bound = root, bound
        self._definitions: dict[str, Node] = dict(root.get("$defs", {}))
        self._copies: dict[str, str] = {}

    def schema(self) -> dict[str, Any]:
        top = {name: value for name, value in self._root.items() if name != "$defs"}
        return with_new_root(self._root, self._reduced(top), self._definitions)

    def _reduced(self, source: dict[str, Any]) -> dict[str, Any]:
        bound = self._bound
        node = map_subschemas(source, lambda steps, n: self._part(n) if steps[0] in IN_PLACE else n)
        more: list[Node] = []
        if "$ref" in node and self._depends(target := follow(self._root, node["$ref"])):
            if node["$ref"] not in self._copies:
                name = f"{unquote(node['$ref']).rpartition('/')[2]}ForCallers"
                self._copies[node["$ref"]] = self._define(name, self._part(target))
            node["$ref"] = self._copies[node["$ref"]]
        # A part that accepts more must not make the whole accept less.
        if self._depends(source.get("not")):
            del node["not"]
        if self._depends(source.get("if")):
            more.append({"anyOf": [node.pop("then", True), node.pop("else", True)]})
            del node["if"]
        if any(map(self._depends, source.get("oneOf", ()))):
            more.append({"anyOf": node.pop("oneOf")})
        # A bound argument is always there.
        needed = [*node.get("required", ())]
        for key in bound:
            needed += node.get("dependentRequired", {}).get(key, ())
            if key in node.get("dependentSchemas", ()):
                more.append(node["dependentSchemas"][key])
        node["required"] = [key for key in dict.fromkeys(needed) if key not in bound]
        for name in node.keys() & {"properties", "dependentRequired", "dependentSchemas"}:
            node[name] = {key: rule for key, rule in node[name].items() if key not in bound}
        for key, others in list(node.get("dependentRequired", {}).items()):
            node["dependentRequired"][key] = [other for other in others if other not in bound]
            if not node["dependentRequired"][key]:
                del node["dependentRequired"][key]
        for name in node.keys() & {"minProperties", "maxProperties"}:
            node[name] = max(node[name] - len(bound), 0)
        node.pop("const", None)
        node.pop("enum", None)
        if self._depends_below(source):
            node.pop("unevaluatedProperties", None)
        if "default" in node:
            node["default"] = self._rest(node["default"])
        if "examples" in node:
            node["examples"] = [self._rest(each) for each in node["examples"]]
        node["allOf"] = [*node.get("allOf", ()), *more]
        optional = ("required", "allOf", "dependentRequired", "dependentSchemas", "minProperties")
        return {name: value for name, value in node.items() if value or name not in optional}

    def _rest(self, call: Any) -> Any:
        if not isinstance(call, dict):
            return call
        return {key: value for key, value in call.items() if key not in self._bound}

    def _part(self, node: Node) -> Node:
        return self._reduced(node) if isinstance(node, dict) and self._depends(node) else node

    def _depends(self, node: Node | None) -> bool:
        """Whether taking the bound arguments out of a call might change the node's verdict."""
        parts = reachable(self._root, [node or True], IN_PLACE)
        return any(part.keys() & _ABOUT_ALL_KEYS or _mentions(part, self._bound) for part in parts)

    def _depends_below(self, node: dict[str, Any]) -> bool:
        """Dropping a condition also drops its say in which keys count as evaluated."""
        parts = reachable(self._root, [node], IN_PLACE)
        return any(self._depends(part.get("if")) for part in parts)

    def _define(self, name: str, node: Node) -> str:
        while name in self._definitions:
            name += "_"
        self._definitions[name] = node
        return reference_to(name)


def _mentions(node: dict[str, Any], keys: Collection[str]) -> bool:
    needs = node.get("dependentRequired", {})
    named = [*named_keys([node]), *needs, *node.get("dependentSchemas", ())]
    return any(key in keys for key in [*named, *(k for each in needs.values() for k in each)])
