"""Turn object schemas into classes with fields."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from toolmint._schemas.alternatives import (
    COMBINATORS,
    CONDITIONALS,
    Alternative,
    declared_keys,
    is_closed,
    json_types,
    required_keys,
)
from toolmint._schemas.graph import children, reachable
from toolmint._schemas.keywords import holds_key
from toolmint._schemas.validators import Node

from ..identifiers import field_names
from ..ir import Default, Field, TypeSchema
from . import docs
from .scalars import ANY, NULL, union, whole_number
from .sketches import AliasSketch, ClassSketch, Hint, key_of, parts_of

if TYPE_CHECKING:
    from .builder import TypeBuilder

MAX_CLASSES = 2000
_UNSHOWN = ("pattern", "multipleOf")
_SHAPE = (
    "properties",
    "required",
    "additionalProperties",
    "patternProperties",
    *sorted(CONDITIONALS),
)


def is_class(alternative: Alternative) -> bool:
    """Objects with no named keys are maps."""
    return bool(declared_keys(alternative) or required_keys(alternative)) or is_closed(alternative)


class Objects:
    def __init__(self, types: "TypeBuilder") -> None:
        self._types = types
        self._by_shape: dict[tuple[str, str], ClassSketch] = {}
        self._by_identity: dict[tuple[tuple[int, ...], ...], ClassSketch] = {}
        self._field_nodes: set[int] = set()

    def root_class(self, name: str, hint: Hint) -> ClassSketch:
        """One class with every key that any branch declares."""
        root = self._types.root
        every = self._types.alternatives.of([root])
        group = [each for each in every if "object" in json_types(each)] or [(root,)]
        sketch = self._start(hint)
        sketch.fixed_name = name
        possible = reachable(root, [root], COMBINATORS | CONDITIONALS - {"if"})
        is_plain = len(every) == 1 and not any(node.keys() & CONDITIONALS for node in possible)
        if is_plain and "properties" in root:
            self._by_identity[_identity(group)] = sketch  # For where the schema refers to itself.
        self._fill(sketch, group, possible, 0, is_root=True)
        return sketch

    def classes(self, alternatives: list[Alternative], hint: Hint, depth: int) -> list[TypeSchema]:
        """Alternatives that differ only in which keys they require share a class."""
        groups = defaultdict(list)
        for each in alternatives:
            groups[tuple(id(node) for node in each if node.get("properties"))].append(each)
        if len(groups) > 1:
            hint = hint.part()
        shared = (
            set.intersection(*({*map(id, each)} for each in alternatives))
            if len(groups) > 1
            else set()
        )
        return [self._class(group, shared, hint, depth) for group in groups.values()]

    def existing(self, group: list[Alternative]) -> ClassSketch | None:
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
        doc = docs.description(node for node in own if id(node) not in self._field_nodes)
        shape = [[{k: node[k] for k in _SHAPE if k in node} for node in each] for each in group]
        signature = (hint.path[-1], json.dumps([doc, [list(filter(None, each)) for each in shape]]))
        if signature not in self._by_shape:
            if len(self._types.sketches) >= MAX_CLASSES:
                return {"type": "object"}
            sketch = self._by_shape[signature] = self._start(hint)
            sketch.doc = doc
            self._by_identity[_identity(group)] = sketch
            self._fill(sketch, group, self._conditional(group), depth + 1, is_root=False)
        return self._by_shape[signature].reference

    def _start(self, hint: Hint) -> ClassSketch:
        sketch = ClassSketch(self._types.new_key(), hint)
        self._types.sketches[sketch.key] = sketch
        return sketch

    def _conditional(self, group: list[Alternative]) -> list[dict[str, Any]]:
        root, through = self._types.root, CONDITIONALS - {"if"}
        conditions = [node for each in group for node in each if node.keys() & through]
        starts = [child for node in conditions for child in children(root, node, through)]
        return reachable(root, starts, COMBINATORS | through)

    def _fill(
        self,
        sketch: ClassSketch,
        group: list[Alternative],
        possible: list[dict[str, Any]],
        depth: int,
        *,
        is_root: bool,
    ) -> None:
        """`possible` holds schemas that apply only to some values; their keys are fields too."""
        nodes = [node for each in group for node in each]
        needed = [required_keys(each) for each in group]
        named = [*declared_keys([*nodes, *possible]), *required_keys((*nodes, *possible))]
        sketch.keys = field_names(named)
        sketch.closed = all(map(is_closed, group))
        choices = {key: _choices(key, group, possible if is_root else None) for key in sketch.keys}
        required = {key for key in sketch.keys if all(key in keys for keys in needed)}
        for key in sketch.keys:
            if key in required and (values := self._tag_values(choices[key])):
                sketch.tags[key] = values
        for key, name in sketch.keys.items():
            sketch.fields.append(
                self._field(sketch, key, name, choices[key], key in required, depth)
            )

    def _tag_values(self, choices: list[list[Node]]) -> list[str]:
        alternatives = [each for nodes in choices for each in self._types.alternatives.of(nodes)]
        listed = [self._types.fixed_values(each) for each in alternatives]
        values: list[Any] = [
            value for each in listed for value in ([None] if each is None else each)
        ]
        return list(dict.fromkeys(values)) if all(isinstance(v, str) for v in values) else []

    def _field(
        self,
        owner: ClassSketch,
        key: str,
        name: str,
        choices: list[list[Node]],
        required: bool,
        depth: int,
    ) -> Field:
        types = self._types
        declared = [node for nodes in choices for node in nodes if isinstance(node, dict)]
        self._field_nodes.update(map(id, declared))
        schema: TypeSchema | None = {"enum": owner.tags.get(key)}
        if len(owner.tags.get(key, ())) != 1:
            schema = union(types.type_of(nodes, owner.hint_for(key), depth) for nodes in choices)
        nullable = any(map(types.allows_null, choices))
        if schema is None:
            schema = NULL if nullable or not required else ANY
        # A class or alias documents itself; anything else is documented on the field.
        certain = reachable(types.root, declared, {"allOf"})
        described = declared if "$ref" in schema else reachable(types.root, declared, COMBINATORS)
        is_choice = "anyOf" in schema or "enum" in schema
        text = docs.description(certain if is_choice else described)
        stated, default = self._stated_defaults(choices), None
        if len(stated) == 1 and not required and self._can_hold(choices, stated[0]):
            default, stated = self._default(stated[0], schema), []
        doc = docs.documented(text, described, [value for value in stated if value is not None])
        if len(choices) == 1 and schema.get("type") in ("string", "number", "integer"):
            owner.unshown_rules[key] = {k: n[k] for n in certain for k in _UNSHOWN if k in n}
        return Field(name, key, schema, required, nullable, default, doc)

    def _stated_defaults(self, choices: list[list[Node]]) -> list[Any]:
        """The distinct defaults of a key's alternatives, with `None` for one that has none."""
        found = [reachable(self._types.root, nodes, {"allOf"}) for nodes in choices]
        values = [(docs.first(nodes, "default") or [None])[0] for nodes in found]
        return list({json.dumps(value): value for value in values}.values())

    def _can_hold(self, choices: list[list[Node]], default: Any) -> bool:
        """Pydantic reads a default as if written in Python, where a field's name is not a key."""
        models = (each for each in self._types.sketches.values() if isinstance(each, ClassSketch))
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
        alias = self._types.sketches.get(key_of(schema) or "")
        if isinstance(alias, AliasSketch) and "enum" in alias.type:
            return True
        is_simple = not schema.keys() & {"$ref", "anyOf", "prefixItems"}
        return is_simple and all(map(self._is_plain, parts_of(schema)))


def _identity(group: list[Alternative]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(id(n) for n in each if n.keys() & _SHAPE) for each in group)


def _choices(
    key: str, group: list[Alternative], possible: list[dict[str, Any]] | None
) -> list[list[Node]]:
    """The schemas that judge a key's value, for each alternative."""
    choices = [[rule for node in each for rule in _rules_for(key, node)] for each in group]
    if possible is not None:
        # The root model keeps aside a value that misfits, so only declarations need to count.
        pairs = zip(choices, group, strict=True)
        speaking = [rules for rules, each in pairs if key in declared_keys(each)]
        is_required = all(key in required_keys(each) for each in group)
        conditional = [
            [node["properties"][key]] for node in possible if key in node.get("properties", ())
        ]
        choices = choices if is_required else speaking or conditional or choices
    return list({tuple(map(id, rules)): rules for rules in choices}.values())


def _rules_for(key: str, node: dict[str, Any]) -> list[Node]:
    if key in node.get("properties", ()):
        return [node["properties"][key]]
    applies = "additionalProperties" in node and not node.get("patternProperties")
    return [node["additionalProperties"]] if applies else []


def _has_float(value: Any) -> bool:
    """A 2.0 inside a container may stand where the type says `int`."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (isinstance(value, float) and value.is_integer()) or any(map(_has_float, items))
