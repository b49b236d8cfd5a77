"""Turn object schemas into classes with fields."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from toolmint._json import whole_number
from toolmint._schema.alternatives import Alternative
from toolmint._schema.graph import certain, conditional, possible, reachable
from toolmint._schema.keywords import COMBINATORS, CONDITIONALS, IN_PLACE, Node, holds_key
from toolmint._schema.queries import (
    always_required,
    declarations,
    declared_keys,
    description_of,
    is_closed,
    listed_types,
    named_keys,
    required_keys,
)
from toolmint._text import brief

from .._ir import ClassField, Default, TypeSchema
from .._naming import field_names
from .context import TypingContext
from .scalars import ANY, MAX_VALUES, NULL, scalar, union
from .symbols import AliasSymbol, ClassSymbol, Hint, key_of, parts_of

MAX_CLASSES = 2000
_UNSHOWN = ("pattern", "multipleOf")
_NOT_PLAIN = IN_PLACE | {"enum", "const", "default"}
_STRUCTURE = ["properties", "required", "additionalProperties", "patternProperties"]
_STRUCTURE += sorted(CONDITIONALS)


def is_class(alternative: Alternative) -> bool:
    """Objects with no named keys are maps."""
    return bool(named_keys(alternative)) or is_closed(alternative)


class Objects:
    def __init__(self, types: TypingContext) -> None:
        self._types = types
        self._by_structure: dict[tuple[str, str], ClassSymbol] = {}
        self._by_identity: dict[tuple[tuple[int, ...], ...], ClassSymbol] = {}
        self._field_nodes: set[int] = set()

    def root_class(self, name: str, hint: Hint, renamed: Mapping[str, str]) -> ClassSymbol:
        """One class with every key that any branch declares."""
        root = self._types.root
        every = self._types.alternatives.of([root])
        group = self._types.alternatives.of_arguments() or [(root,)]
        symbol = self._start(hint)
        symbol.fixed_name, symbol.renamed = name, renamed
        maybe = possible(root, [root])
        is_plain = len(every) == 1 and not any(node.keys() & CONDITIONALS for node in maybe)
        if is_plain and "properties" in root:
            self._by_identity[_identity(group)] = symbol  # For where the schema refers to itself.
        self._fill(symbol, group, maybe, 0, is_root=True)
        return symbol

    def classes(self, alternatives: list[Alternative], hint: Hint, depth: int) -> list[TypeSchema]:
        """Alternatives that differ only in which keys they require share a class."""
        groups = defaultdict(list)
        for each in alternatives:
            groups[tuple(id(node) for node in each if node.get("properties"))].append(each)
        if len(groups) > 1:
            hint = hint.part()
        ids = [{*map(id, each)} for each in alternatives]
        shared = set.intersection(*ids) if len(groups) > 1 else set()
        return [self._class(group, shared, hint, depth) for group in groups.values()]

    def existing(self, group: list[Alternative]) -> ClassSymbol | None:
        return self._by_identity.get(_identity(group))

    def _class(
        self, group: list[Alternative], shared: set[int], hint: Hint, depth: int
    ) -> TypeSchema:
        if known := self._by_identity.get(_identity(group)):
            return known.reference
        own = [node for node in group[0] if id(node) not in shared]
        for node in own:
            covered = {id(part) for part in reachable(self._types.root, [node], COMBINATORS)}
            speaks_for_all = all(id(part) in covered for part in own if part.get("properties"))
            if speaks_for_all and (renamed := self._types.renamed(hint, node)) is not hint:
                hint = renamed
                break
        doc = description_of(node for node in own if id(node) not in self._field_nodes)
        parts = [[{k: node[k] for k in _STRUCTURE if k in node} for node in each] for each in group]
        signature = (hint.path[-1], json.dumps([doc, [list(filter(None, each)) for each in parts]]))
        if signature not in self._by_structure:
            if len(self._types.symbols) >= MAX_CLASSES:
                return {"type": "object"}
            symbol = self._by_structure[signature] = self._start(hint)
            symbol.doc = doc
            self._by_identity[_identity(group)] = symbol
            maybe = conditional(self._types.root, (node for each in group for node in each))
            self._fill(symbol, group, maybe, depth + 1, is_root=False)
        return self._by_structure[signature].reference

    def _start(self, hint: Hint) -> ClassSymbol:
        symbol = ClassSymbol(self._types.new_key(), hint)
        self._types.symbols[symbol.key] = symbol
        return symbol

    def _fill(
        self,
        symbol: ClassSymbol,
        group: list[Alternative],
        maybe: list[dict[str, Any]],
        depth: int,
        *,
        is_root: bool,
    ) -> None:
        """`maybe` holds schemas that apply only to some values; their keys are fields too."""
        nodes = [node for each in group for node in each]
        symbol.keys = field_names(named_keys([*nodes, *maybe]))
        symbol.closed = all(map(is_closed, group))
        choices = {key: _choices(key, group, maybe if is_root else None) for key in symbol.keys}
        required = set(always_required(group))
        for key in symbol.keys:
            if key in required and (values := self._tag_values(choices[key])):
                symbol.tags[key] = values
        for key, name in symbol.keys.items():
            symbol.fields.append(
                self._field(symbol, key, name, choices[key], key in required, depth)
            )

    def _tag_values(self, choices: list[list[Node]]) -> list[str]:
        alternatives = [each for nodes in choices for each in self._types.alternatives.of(nodes)]
        listed = [self._types.fixed_values(each) for each in alternatives]
        values: list[Any] = [
            value for each in listed for value in ([None] if each is None else each)
        ]
        is_literal = len(values) <= MAX_VALUES and all(isinstance(v, str) for v in values)
        return list(dict.fromkeys(values)) if is_literal else []

    def _field(
        self,
        owner: ClassSymbol,
        key: str,
        name: str,
        choices: list[list[Node]],
        required: bool,
        depth: int,
    ) -> ClassField:
        types = self._types
        declared = [node for nodes in choices for node in nodes if isinstance(node, dict)]
        self._field_nodes.update(map(id, declared))
        if [declared] == choices and len(declared) == 1 and (plain := _plain_scalar(declared[0])):
            (node,) = declared
            if plain["type"] != "boolean":
                owner.unshown_rules[key] = {k: node[k] for k in _UNSHOWN if k in node}
            doc = documented(node.get("description", ""), declared, [])
            return ClassField(name, key, plain, required, "null" in node["type"], None, doc)
        schema: TypeSchema | None = {"enum": owner.tags.get(key)}
        if len(owner.tags.get(key, ())) != 1:
            schema = union(types.type_of(nodes, owner.hint_for(key), depth) for nodes in choices)
        nullable = any(map(types.allows_null, choices))
        if schema is None:
            schema = NULL if nullable or not required else ANY
        # A class or alias documents itself; anything else is documented on the field.
        sure = certain(types.root, declared)
        described = declared if "$ref" in schema else reachable(types.root, declared, COMBINATORS)
        is_choice = "anyOf" in schema or "enum" in schema
        text = description_of(sure if is_choice else described)
        stated, default = self._stated_defaults(choices), None
        # A required constant with a default need not be written, since the model sends it.
        is_tag = required and len(stated) == 1 and schema == {"enum": stated}
        required = required and not is_tag
        if len(stated) == 1 and not required and self._can_hold(choices, stated[0]):
            default, stated = self._default(stated[0], schema), []
        doc = documented(text, described, [value for value in stated if value is not None])
        if len(choices) == 1 and schema.get("type") in ("string", "number", "integer"):
            owner.unshown_rules[key] = {k: n[k] for n in sure for k in _UNSHOWN if k in n}
        return ClassField(name, key, schema, required, nullable, default, doc, is_tag)

    def _stated_defaults(self, choices: list[list[Node]]) -> list[Any]:
        """The distinct defaults of a key's alternatives, with `None` for one that has none."""
        found = [certain(self._types.root, nodes) for nodes in choices]
        values = [next((n["default"] for n in nodes if "default" in n), None) for nodes in found]
        return list({json.dumps(value): value for value in values}.values())

    def _can_hold(self, choices: list[list[Node]], default: Any) -> bool:
        """Pydantic reads a default as if written in Python, where a field's name is not a key."""
        models = (each for each in self._types.symbols.values() if isinstance(each, ClassSymbol))
        names = (name for model in models for key, name in model.keys.items() if name != key)
        if isinstance(default, dict | list) and any(holds_key(default, name) for name in names):
            return False
        return default is None or any(self._types.accepts(nodes, default) for nodes in choices)

    def _default(self, value: Any, schema: TypeSchema) -> Default | None:
        if value is None:
            return None
        if isinstance(value, dict | list):
            return Default(value, needs_parsing=not self._is_plain(schema) or _has_float(value))
        return Default(value if schema.get("type") == "number" else whole_number(value), False)

    def _is_plain(self, schema: TypeSchema) -> bool:
        """Whether JSON is already of this type, in a way that mypy can see."""
        alias = self._types.symbols.get(key_of(schema) or "")
        if isinstance(alias, AliasSymbol) and "enum" in alias.type:
            return True
        is_simple = not schema.keys() & {"$ref", "anyOf", "prefixItems"}
        return is_simple and all(map(self._is_plain, parts_of(schema)))


def _plain_scalar(node: dict[str, Any]) -> TypeSchema | None:
    """Most fields are such, and need none of the slow questions."""
    if "type" not in node or not _NOT_PLAIN.isdisjoint(node):
        return None
    kind, *others = [each for each in listed_types(node) if each != "null"] or ["null"]
    return None if others or kind in ("array", "object", "null") else scalar(kind, (node,))


def _identity(group: list[Alternative]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(id(n) for n in each if n.keys() & _STRUCTURE) for each in group)


def _choices(
    key: str, group: list[Alternative], maybe: list[dict[str, Any]] | None
) -> list[list[Node]]:
    """The schemas that judge a key's value, for each alternative."""
    choices = [[rule for node in each for rule in _rules_for(key, node)] for each in group]
    if maybe is not None:
        # The root model keeps aside a value that misfits, so only declarations need to count.
        pairs = zip(choices, group, strict=True)
        speaking = [rules for rules, each in pairs if key in declared_keys(each)]
        is_required = all(key in required_keys(each) for each in group)
        otherwise = [[rule] for rule in declarations(key, maybe)]
        choices = choices if is_required else speaking or otherwise or choices
    return list({tuple(map(id, rules)): rules for rules in choices}.values())


def _rules_for(key: str, node: dict[str, Any]) -> list[Node]:
    if key in node.get("properties", ()):
        return [node["properties"][key]]
    applies = "additionalProperties" in node and not node.get("patternProperties")
    return [node["additionalProperties"]] if applies else []


def _has_float(value: Any) -> bool:
    """A 2.0 inside a container may stand where the type says `int`."""
    if isinstance(value, dict):
        return any(map(_has_float, value.values()))
    if isinstance(value, list):
        return any(map(_has_float, value))
    return isinstance(value, float) and value.is_integer()


def documented(text: str, nodes: list[dict[str, Any]], unused_default: list[Any]) -> str:
    items = [node["items"] for node in nodes if isinstance(node.get("items"), dict)]
    options = [node for node in nodes if "const" in node and node.get("description", text) != text]
    notes = [f"- {brief(option['const'])}: {option['description']}" for option in options]
    notes += [*_rules(nodes), *(f"Each item: {rule}" for rule in _rules(items))]
    notes += [f"The schema suggests the default {brief(each, 200)}." for each in unused_default]
    return "\n\n".join(filter(None, [text.strip(), "\n".join(notes)]))


def _rules(nodes: list[dict[str, Any]]) -> list[str]:
    rules = []
    for node in nodes:
        rules += [f"Format: {node['format']}."] if "format" in node else []
        rules += [f"Pattern: {node['pattern']}"] if "pattern" in node else []
        rules += [f"A multiple of {node['multipleOf']}."] if "multipleOf" in node else []
        rules += ["No two items are equal."] if node.get("uniqueItems") else []
        rules += ["Deprecated."] if node.get("deprecated") else []
    return list(dict.fromkeys(rules))
