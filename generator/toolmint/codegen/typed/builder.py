"""Work out the Python type of each subschema.

Types here leave null out: whether a place takes null is asked of the validator, where it is used.
"""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from toolmint._schemas.alternatives import (
    COMBINATORS,
    Alternative,
    Alternatives,
    accepts_nothing,
    json_types,
)
from toolmint._schemas.keywords import JSON_TYPES
from toolmint._schemas.validators import Node, Validators, follow

from ..ir import TypeSchema
from ..normalise import UNNAMED
from . import docs
from .objects import Objects, is_class
from .scalars import ANY, NULL, lengths, literals, or_null, scalar, union
from .sketches import AliasSketch, ClassSketch, Hint, Sketch, key_of, parts_of
from .unions import name_variants

# Pydantic and mypy recurse through nested types, and expand every alias where it is used.
MAX_NESTING = 24
_MAX_STACK = 80
_MAX_INLINE_SIZE = 30
_MAX_EXPANDED_SIZE = 2000

_TYPED = COMBINATORS | {"type", "enum", "const", "properties", "items", "prefixItems"}
_TYPED |= {"additionalProperties", "patternProperties"}
_REFINING = {"required", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_REFINING |= {"minLength", "maxLength", "minItems", "maxItems"}
_MEANINGLESS_NAME = re.compile(rf"{re.escape(UNNAMED)}.*|_*(def|schema)?\d*_*", re.DOTALL)
_POSITIONS = "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth".split()
_ALL_TYPES = set(JSON_TYPES) - {"integer", "null"}


class TypeBuilder:
    def __init__(self, root: dict[str, Any], sketches: dict[str, Sketch]) -> None:
        """`sketches` is shared by the schemas of one module."""
        self.root = root
        self.sketches = sketches
        self.validators = Validators(root)
        self.alternatives = Alternatives(root)
        self.objects = Objects(self)
        self._definition_names = {id(node): name for name, node in root.get("$defs", {}).items()}
        self._known: dict[tuple[int, ...], TypeSchema | None] = {}
        self._open: dict[tuple[int, ...], AliasSketch | None] = {}
        self._expanded_sizes: dict[str, int] = {}

    def type_of(self, nodes: Sequence[Node], hint: Hint, depth: int) -> TypeSchema | None:
        """The type of the values, other than null, that all of `nodes` accept."""
        if any(map(accepts_nothing, nodes)):
            return None
        rules = [n for n in nodes if isinstance(n, dict) and n.keys() & (_TYPED | _REFINING)]
        key = tuple(map(id, rules))
        if key in self._known:
            return self._known[key]
        if not rules or len(self._open) >= _MAX_STACK:
            return ANY
        if len(rules) == 1:
            hint = self.renamed(hint, rules[0])
        if key in self._open:
            return self._recurring(key, rules, hint, depth)
        self._open[key] = None
        result = self._declared(self._work_out(rules, hint, depth), self._open[key], rules, hint)
        del self._open[key]
        self._known[key] = result
        return result

    def full_type(self, nodes: Sequence[Node], hint: Hint, depth: int) -> TypeSchema:
        return or_null(self.type_of(nodes, hint, depth), self.allows_null(nodes))

    def allows_null(self, nodes: Sequence[Node]) -> bool:
        if any(isinstance(n, dict) and "null" not in n.get("type", "null") for n in nodes):
            return False
        return self.accepts(nodes, None)

    def accepts(self, nodes: Sequence[Node], value: Any) -> bool:
        return all(self.validators.accepts(node, value) for node in nodes)

    def fixed_values(self, alternative: Alternative) -> list[Any] | None:
        """The values that `const` and `enum` leave, or `None` if there is neither."""
        listed = [[n["const"]] if "const" in n else n.get("enum") for n in alternative]
        values = next((each for each in listed if each is not None), None)
        return values and [value for value in values if self.accepts(alternative, value)]

    def renamed(self, hint: Hint, node: dict[str, Any]) -> Hint:
        """Prefer a short title, or the name of a definition, to the path."""
        title, name = node.get("title", ""), self._definition_names.get(id(node))
        names_a_type = name is not None or node.keys() & {"properties", "allOf"}
        if names_a_type and 0 < len(title.split()) <= 4 and len(title) <= 50:
            return hint.called(title)
        if name is not None and not _MEANINGLESS_NAME.fullmatch(name):
            return hint.called(unquote(name).rpartition(".")[2])
        return hint

    def new_key(self) -> str:
        return f"T{len(self.sketches)}"

    def new_alias(self, hint: Hint) -> AliasSketch:
        alias = AliasSketch(self.new_key(), hint)
        self.sketches[alias.key] = alias
        return alias

    def _work_out(self, rules: list[dict[str, Any]], hint: Hint, depth: int) -> TypeSchema | None:
        # A lone reference or union is taken apart directly, so that its members keep their names.
        only = rules[0].keys() & (_TYPED | _REFINING) if len(rules) == 1 else set()
        if only == {"$ref"}:
            return self.type_of([follow(self.root, rules[0]["$ref"])], hint, depth)
        if only == {"allOf"} and len(rules[0]["allOf"]) == 1:
            return self.type_of(rules[0]["allOf"], hint, depth)
        if only in ({"anyOf"}, {"oneOf"}):
            branches = [branch for branch in rules[0][only.pop()] if branch != NULL]
            each = hint if len(branches) == 1 else hint.part()
            return union(self.type_of([branch], each, depth) for branch in branches)
        return self._of_alternatives(self.alternatives.of(rules), hint, depth)

    def _of_alternatives(
        self, alternatives: list[Alternative], hint: Hint, depth: int
    ) -> TypeSchema | None:
        members: list[TypeSchema | None] = []
        objects = []
        for alternative in alternatives:
            if (values := self.fixed_values(alternative)) is not None:
                members.append(literals(values))
                continue
            kinds = json_types(alternative)
            if set(kinds) >= _ALL_TYPES and not any(_describes_contents(n) for n in alternative):
                return ANY
            for kind in kinds:
                if kind == "object" and is_class(alternative) and depth < MAX_NESTING:
                    objects.append(alternative)
                elif kind != "null":
                    members.append(self._of_kind(kind, alternative, hint, depth))
        return union([*self.objects.classes(objects, hint, depth), *members])

    def _of_kind(self, kind: str, alternative: Alternative, hint: Hint, depth: int) -> TypeSchema:
        if kind not in ("array", "object"):
            return scalar(kind, alternative)
        if depth >= MAX_NESTING:
            return {"type": kind}
        if kind == "array":
            return self._array(alternative, hint, depth + 1)
        return self._map(alternative, hint.part("Value"), depth + 1)

    def _array(self, alternative: Alternative, hint: Hint, depth: int) -> TypeSchema:
        sizes = lengths(alternative, "minItems", "maxItems")
        leading = max((len(node.get("prefixItems", ())) for node in alternative), default=0)

        def at(index: int) -> list[Node]:
            return [_item_rule(node, index) for node in alternative]

        has_rest = False not in at(leading) and sizes.get("maxItems", leading + 1) > leading
        is_tuple = leading and not has_rest and sizes.get("minItems", 0) >= leading
        hints = [hint.part(position) for position in _POSITIONS] + [hint.item()] * leading
        slots = [self.full_type(at(index), hints[index], depth) for index in range(leading)]
        if is_tuple:
            fixed = {"items": False, "minItems": leading, "maxItems": leading}
            return {"type": "array", "prefixItems": slots, **fixed}
        slots += [self.full_type(at(leading), hint.item(), depth)] if has_rest else []
        items = union(slots)
        return {"type": "array", **({"items": items} if items else {}), **sizes}

    def _map(self, alternative: Alternative, hint: Hint, depth: int) -> TypeSchema:
        # One schema that speaks of every key is enough to bound the values.
        node = next((each for each in alternative if "additionalProperties" in each), None)
        if node is None:
            return {"type": "object"}
        rules = [*node.get("patternProperties", {}).values(), node["additionalProperties"]]
        values = union(self.full_type([rule], hint, depth) for rule in rules if rule is not False)
        return {"type": "object", **({"additionalProperties": values} if values else {})}

    def _recurring(
        self, key: tuple[int, ...], rules: list[dict[str, Any]], hint: Hint, depth: int
    ) -> TypeSchema | None:
        """A type that contains itself needs a name: its class's, or else an alias."""
        alternatives = self.alternatives.of(rules)
        solid = [each for each in alternatives if json_types(each) != ["null"]]
        is_object = len(solid) == 1 and set(json_types(solid[0])) <= {"object", "null"}
        if is_object and (known := self.objects.existing(solid)):
            return known.reference
        if len(rules) == 1 and rules[0].keys() & (_TYPED | _REFINING) == {"$ref"}:
            return self._work_out(rules, hint, depth)
        alias = self._open[key] = self._open[key] or self.new_alias(hint)
        return alias.reference

    def _declared(
        self,
        result: TypeSchema | None,
        alias: AliasSketch | None,
        rules: list[dict[str, Any]],
        hint: Hint,
    ) -> TypeSchema | None:
        """Give the type an alias if it is recursive, tagged, large or named in the source."""
        if alias is None and (not result or "$ref" in result):
            return result
        result = result or ANY
        members = [self.sketches.get(key_of(each) or "") for each in result.get("anyOf", ())]
        classes = [member for member in members if isinstance(member, ClassSketch)]
        discriminator = name_variants(classes, is_whole_union=len(classes) == len(members))
        if self._size(result, expanded=True) > _MAX_EXPANDED_SIZE:
            result, discriminator = ANY, None
        is_definition = len(rules) == 1 and id(rules[0]) in self._definition_names
        is_named = is_definition and hint.is_given and result.keys() & {"anyOf", "enum"}
        if not (alias or discriminator or is_named or self._size(result) > _MAX_INLINE_SIZE):
            return result
        return self._alias(alias, hint, result, discriminator, rules if is_definition else [])

    def _alias(
        self,
        alias: AliasSketch | None,
        hint: Hint,
        result: TypeSchema,
        discriminator: str | None,
        described_by: list[dict[str, Any]],
    ) -> TypeSchema:
        twins = (
            other
            for other in self.sketches.values()
            if isinstance(other, AliasSketch)
            and other.hint.path[-1] == hint.path[-1]
            and json.dumps(other.type) == json.dumps(result)
        )
        alias = alias or next(twins, None) or self.new_alias(hint)
        alias.type, alias.discriminator = result, discriminator
        alias.doc = docs.description(described_by)
        self._expanded_sizes[alias.key] = self._size(result, expanded=True)
        return alias.reference

    def _size(self, schema: TypeSchema, *, expanded: bool = False) -> int:
        if expanded and (key := key_of(schema)):
            return self._expanded_sizes.get(key, 1)
        return 1 + sum(self._size(part, expanded=expanded) for part in parts_of(schema))


def _item_rule(node: dict[str, Any], index: int) -> Node:
    leading: list[Node] = node.get("prefixItems", [])
    return leading[index] if index < len(leading) else node.get("items", True)


def _describes_contents(node: dict[str, Any]) -> bool:
    return any(node.get(name) for name in ("properties", "items", "prefixItems"))
