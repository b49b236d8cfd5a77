"""Rewrite a root that is a union or a reference as one object, which providers insist on."""

from collections.abc import Sequence
from typing import Any

from toolmint._schema.alternatives import Alternatives
from toolmint._schema.graph import certain, possible
from toolmint._schema.keywords import NOT_AT_ROOT, Node, is_rule
from toolmint._schema.queries import (
    always_required,
    declarations,
    declared_keys,
    is_closed,
    listed_values,
    required_keys,
    rules_in,
)
from toolmint._text import brief

from .rule_sentences import RuleSentences

_MERGED = {"type", "properties", "required", "additionalProperties", "if", "then", "else"}


def flattened(root: dict[str, Any]) -> tuple[dict[str, Any], list[str]] | None:
    """Return the new root and the rules it lost, in words; `None` if the root is fine as it is."""
    if not root.keys() & NOT_AT_ROOT and root.get("type", "object") == "object":
        return None
    always, alternatives = certain(root, [root]), Alternatives(root).of_arguments()
    flat: dict[str, Any] = {"type": "object"}
    flat["properties"] = _properties(always, possible(root, [root]))
    if required := always_required(alternatives):
        flat["required"] = required
    if alternatives and all(map(is_closed, alternatives)):
        flat["additionalProperties"] = False
    writer = RuleSentences(root, flat["properties"])
    rules = [sentence for node in always for sentence in writer.sentences(node)]
    for node in always:
        for name, value in node.items():
            if name in NOT_AT_ROOT or (name in _MERGED and name != "additionalProperties"):
                continue
            if flat.setdefault(name, value) != value and is_rule(name):
                rules.append(f"The arguments must also match {brief({name: value}, 400)}.")
    return flat, list(dict.fromkeys(rules))


def _properties(always: list[dict[str, Any]], everywhere: list[dict[str, Any]]) -> dict[str, Node]:
    properties = {}
    for key in declared_keys(everywhere):
        own, rules = (_distinct(declarations(key, nodes)) for nodes in (always, everywhere))
        options = [rule for rule in rules if rule is not False and rule not in own]
        is_open = options and not any(map(_says_something, own))
        properties[key] = _all_of([*own, _any_of(options)] if is_open else own or [False])
    return properties | {key: {} for key in required_keys(everywhere) if key not in properties}


def _distinct(rules: list[Node]) -> list[Node]:
    return [rule for index, rule in enumerate(rules) if rule not in rules[:index]]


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


def _any_of(rules: Sequence[Node]) -> Node:
    nodes = [rule for rule in rules if isinstance(rule, dict)]
    if len(nodes) <= 1:
        return nodes[0] if nodes else {}
    bare = list(map(rules_in, nodes))
    if all(rule == bare[0] for rule in bare):
        return nodes[0] | _joined_description(nodes)
    if len(listed := listed_values(nodes)) < len(nodes):
        return {"anyOf": nodes}
    values = [value for each in listed for value in each]
    kind = {"type": "string"} if all(isinstance(value, str) for value in values) else {}
    distinct = {repr(value): value for value in values}
    return {**kind, "enum": list(distinct.values()), **_joined_description(nodes)}


def _joined_description(nodes: list[dict[str, Any]]) -> dict[str, str]:
    texts = dict.fromkeys(node["description"] for node in nodes if node.get("description"))
    return {"description": "\n".join(texts)} if texts else {}
