"""Rewrite a root that is a union or a reference as one object, which providers insist on."""

from collections.abc import Sequence
from typing import Any

from toolmint._schema.alternatives import Alternatives
from toolmint._schema.graph import certain, included, possible, reachable
from toolmint._schema.keywords import NOT_AT_ROOT, Node, is_rule
from toolmint._schema.queries import (
    always_required,
    declarations,
    declared_keys,
    description_of,
    is_closed,
    listed_values,
    required_keys,
    rules_in,
)
from toolmint._text import brief, cut, listing

_MERGED = {"type", "properties", "required", "additionalProperties", "if", "then", "else"}

_MAX_LENGTH = 12_000
_WORDED = {"type", "properties", "required", "$ref", "allOf", "anyOf", "oneOf", "not"}
_WORDED |= {"if", "then", "else", "additionalProperties"}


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


class RuleSentences:
    """Puts the rules of a root schema into words, for when they cannot be shown as JSON Schema."""

    def __init__(self, root: dict[str, Any], shown: dict[str, Node]) -> None:
        """`shown` holds the properties that the model sees, which need no repeating."""
        self._root = root
        self._shown = shown
        self._known: dict[int, str] = {}

    def sentences(self, node: dict[str, Any]) -> list[str]:
        """Describe the node's unions, negation and condition."""
        sentences = []
        for keyword, how_many in (("oneOf", "Exactly one"), ("anyOf", "At least one")):
            if keyword in node:
                options = "".join(f"\n- {self._branch(branch)}" for branch in node[keyword])
                sentences.append(cut(f"{how_many} of these must hold:{options}", _MAX_LENGTH))
        if "not" in node:
            sentences.append(f"This must not hold: {self._clause(node['not'])}.")
        if "if" in node:
            condition = self._condition(node)
            sentences.append(f"{condition[0].upper()}{condition[1:]}.")
        if "enum" in node or "const" in node:
            sentences.append(f"The arguments as a whole must be {_values(node)}.")
        return sentences

    def _branch(self, node: Node) -> str:
        text = description_of(reachable(self._root, [node], ())[:2])
        return self._clause(node) + (f" ({cut(' '.join(text.split()), 300)})" if text else "")

    def _clause(self, node: Node) -> str:
        if isinstance(node, bool):
            return "anything" if node else "nothing"
        if id(node) not in self._known:
            parts = dict.fromkeys(part for part in self._parts(node) if part != "anything")
            self._known[id(node)] = cut("; ".join(parts), 2000) or "anything"
        return self._known[id(node)]

    def _parts(self, node: dict[str, Any]) -> list[str]:
        properties, required = node.get("properties", {}), node.get("required", [])
        parts, optional, valued = [], [], []
        for key, rule in properties.items():
            if rule is False:
                parts.append(f"{brief(key)} is left out")
            elif isinstance(rule, dict) and self._narrows(key, rule):
                valued.append(key)
                parts.append(
                    f"{brief(key)}{'' if key in required else ', if given,'} {_rule(rule)}"
                )
            elif key not in required:
                optional.append(key)
        if given := [key for key in required if key not in valued]:
            parts.append(f"{listing(given)} {'is' if len(given) == 1 else 'are'} given")
        if optional:
            parts.append(f"{listing(optional)} may be given")
        if node.get("additionalProperties") is False:
            parts.append("no other key is given")
        parts += map(self._clause, included(self._root, node))
        for keyword, how_many in (("oneOf", "exactly one"), ("anyOf", "at least one")):
            if keyword in node:
                parts.append(f"{how_many} of ({') or ('.join(map(self._clause, node[keyword]))})")
        if "not" in node:
            parts.append(f"not ({self._clause(node['not'])})")
        if "if" in node:
            parts.append(self._condition(node))
        if rest := {name: node[name] for name in node if is_rule(name) and name not in _WORDED}:
            parts.append(f"the arguments match {brief(rest, 400)}")
        return parts

    def _narrows(self, key: str, rule: dict[str, Any]) -> bool:
        is_fixed = "const" in rule or len(rule.get("enum", ())) == 1
        return is_fixed or (rule != self._shown.get(key) and any(map(is_rule, rule)))

    def _condition(self, node: dict[str, Any]) -> str:
        text = f"when {self._clause(node['if'])}: {self._clause(node.get('then', True))}"
        return f"{text}; otherwise: {self._clause(node['else'])}" if "else" in node else text


def _rule(rule: dict[str, Any]) -> str:
    if "const" in rule or "enum" in rule:
        return f"is {_values(rule)}"
    return f"matches {brief(rules_in(rule), 300)}"


def _values(node: dict[str, Any]) -> str:
    (values,) = listed_values([node])
    return brief(values[0], 300) if len(values) == 1 else f"one of {listing(values)}"
