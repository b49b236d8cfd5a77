"""Rewrite one well-formed schema object of an older draft, or of OpenAPI, as draft 2020-12."""

from typing import Any

from toolmint._schema.keywords import KEYWORDS, Draft, Treatment
from toolmint._schema.queries import listed_types

_CAN_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "not", "if", "const")


def upgraded(node: dict[str, Any], draft: Draft | None) -> dict[str, Any]:
    node = dict(node)
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if leading := node.pop("items"):
            node["prefixItems"] = leading
        if rest is not None:
            node["items"] = rest
    for key, dependency in node.pop("dependencies", {}).items():
        name = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
        if key in node.get(name, ()):
            node["allOf"] = [*node.get("allOf", ()), {name: {key: dependency}}]
        else:
            node[name] = {**node.get(name, {}), key: dependency}
    if draft is Draft.V2019 and "contains" in node:
        # Before 2020-12, the items that `contains` matches do not count as evaluated.
        names = [name for name in ("contains", "minContains", "maxContains") if name in node]
        hidden = {"not": {"not": {name: node.pop(name) for name in names}}}
        node["allOf"] = [*node.get("allOf", ()), hidden]
    return node


def with_null_allowed(node: dict[str, Any]) -> dict[str, Any]:
    """Apply OpenAPI's `nullable: true`."""
    if any(name in node for name in _CAN_REFUSE_NULL):
        notes = {
            name: value
            for name, value in node.items()
            if name in KEYWORDS and KEYWORDS[name].treatment is Treatment.ADVISORY
        }
        rules = {name: value for name, value in node.items() if name not in notes}
        return {**notes, "anyOf": [rules, {"type": "null"}]}
    node = dict(node)
    if "type" in node:
        node["type"] = list(dict.fromkeys([*listed_types(node), "null"]))
    if None not in node.get("enum", [None]):
        node["enum"] = [*node["enum"], None]
    return node
