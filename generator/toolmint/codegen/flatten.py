"""Rewrite a root that is a union or a reference as one object, which providers insist on."""

from typing import Any

from toolmint._schemas.alternatives import (
    COMBINATORS,
    CONDITIONALS,
    Alternatives,
    is_closed,
    json_types,
    required_keys,
)
from toolmint._schemas.graph import reachable
from toolmint._schemas.keywords import is_rule
from toolmint._schemas.validators import Node
from toolmint._schemas.values import brief

from .wording import Wording

_NOT_AT_ROOT = COMBINATORS | {"not", "enum", "const"}
_MERGED = {"type", "properties", "required", "additionalProperties", "if", "then", "else"}


def flattened(root: dict[str, Any]) -> tuple[dict[str, Any], list[str]] | None:
    """Return the new root and the rules it lost, in words; `None` if the root is fine as it is."""
    if not root.keys() & _NOT_AT_ROOT and root.get("type", "object") == "object":
        return None
    always = reachable(root, [root], {"allOf"})
    everywhere = reachable(root, [root], COMBINATORS | CONDITIONALS - {"if"})
    alternatives = [each for each in Alternatives(root).of([root]) if "object" in json_types(each)]
    flat: dict[str, Any] = {"type": "object"}
    flat["properties"] = _properties(always, everywhere)
    needed = [required_keys(each) for each in alternatives]
    if required := [key for keys in needed[:1] for key in keys if all(key in o for o in needed)]:
        flat["required"] = required
    if alternatives and all(map(is_closed, alternatives)):
        flat["additionalProperties"] = False
    wording = Wording(root, flat["properties"])
    rules = [sentence for node in always for sentence in wording.sentences(node)]
    for node in always:
        for name, value in node.items():
            if name in _NOT_AT_ROOT or (name in _MERGED and name != "additionalProperties"):
                continue
            if flat.setdefault(name, value) != value and is_rule(name):
                rules.append(f"The arguments must also match {brief({name: value}, 400)}.")
    return flat, list(dict.fromkeys(rules))


def _properties(always: list[dict[str, Any]], everywhere: list[dict[str, Any]]) -> dict[str, Node]:
    certain, possible = _declarations(always), _declarations(everywhere)
    properties = {}
    for key, rules in possible.items():
        if key in certain and any(_says_something(rule) for rule in certain[key]):
            properties[key] = _all_of(certain[key])
        else:
            own = certain.get(key, [])
            options: list[Node] = [rule for rule in rules if rule is not False and rule not in own]
            properties[key] = _all_of([*own, _any_of(options)] if options else own or [False])
    for node in everywhere:
        properties |= {key: {} for key in node.get("required", ()) if key not in properties}
    return properties


def _declarations(nodes: list[dict[str, Any]]) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    for node in nodes:
        for key, rule in node.get("properties", {}).items():
            if rule not in found.setdefault(key, []):
                found[key].append(rule)
    return found


def _says_something(rule: Node) -> bool:
    return rule is False or (isinstance(rule, dict) and any(map(is_rule, rule)))


def _all_of(rules: list[Node]) -> Node:
    if len(rules) == 1:
        return rules[0]
    if False in rules:
        return False
    nodes = [rule for rule in rules if isinstance(rule, dict)]
    merged = {name: value for node in nodes for name, value in node.items()}
    if any(is_rule(name) and merged[name] != node[name] for node in nodes for name in node):
        merged = {"allOf": nodes}
    return merged | _joined_description(nodes)


def _any_of(rules: list[Node]) -> Node:
    nodes = [rule for rule in rules if isinstance(rule, dict)]
    if len(nodes) <= 1:
        return nodes[0] if nodes else {}
    bare = [{name: node[name] for name in node if is_rule(name)} for node in nodes]
    if all(rule == bare[0] for rule in bare):
        return nodes[0] | _joined_description(nodes)
    if not all("const" in node or "enum" in node for node in nodes):
        return {"anyOf": nodes}
    values = [value for node in nodes for value in node.get("enum", [node.get("const")])]
    kind = {"type": "string"} if all(isinstance(value, str) for value in values) else {}
    distinct = {repr(value): value for value in values}
    return {**kind, "enum": list(distinct.values()), **_joined_description(nodes)}


def _joined_description(nodes: list[dict[str, Any]]) -> dict[str, str]:
    texts = dict.fromkeys(node["description"] for node in nodes if node.get("description"))
    return {"description": "\n".join(texts)} if texts else {}
