"""Put the rules of a root schema into words, for when they cannot be shown as JSON Schema."""

from typing import Any

from toolmint._schema.graph import included, reachable
from toolmint._schema.keywords import Node, is_rule
from toolmint._schema.queries import description_of, listed_values, rules_in
from toolmint._text import brief, cut, listing

_MAX_LENGTH = 12_000
_WORDED = {"type", "properties", "required", "$ref", "allOf", "anyOf", "oneOf", "not"}
_WORDED |= {"if", "then", "else", "additionalProperties"}


class RuleSentences:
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
