"""Work out the Python type of each subschema.

Types here leave null out: whether a place takes null is asked of the validator, where it is used.
"""

import json
from collections.abc import Sequence
from typing import Any

from toolmint._schema.alternatives import Alternative
from toolmint._schema.keywords import COMBINATORS, JSON_TYPES, Node
from toolmint._schema.queries import (
    accepts_nothing,
    description_of,
    item_rules,
    json_types,
    leading_items,
)
from toolmint._schema.validators import follow

from .._ir import TypeSchema
from .._naming import pascal_case
from .context import TypingContext
from .objects import Objects, is_class
from .scalars import ANY, NULL, lengths, literals, or_null, scalar, union
from .symbols import AliasSymbol, ClassSymbol, Hint, Symbol, key_of, parts_of

# Pydantic and mypy recurse through nested types, and expand every alias where it is used.
MAX_NESTING = 24
_MAX_STACK = 80
_MAX_INLINE_SIZE = 30
_MAX_EXPANDED_SIZE = 2000

_TYPED = COMBINATORS | {"type", "enum", "const", "properties", "items", "prefixItems"}
_TYPED |= {"additionalProperties", "patternProperties"}
_REFINING = {"required", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_REFINING |= {"minLength", "maxLength", "minItems", "maxItems"}
_POSITIONS = "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth".split()
_ALL_TYPES = set(JSON_TYPES) - {"integer", "null"}


class TypeBuilder(TypingContext):
    def __init__(self, root: dict[str, Any], symbols: dict[str, Symbol], key_prefix: str) -> None:
        super().__init__(root, symbols, key_prefix)
        self.objects = Objects(self)
        self._known: dict[tuple[int, ...], TypeSchema | None] = {}
        self._open: dict[tuple[int, ...], AliasSymbol | None] = {}
        self._expanded_sizes: dict[str, int] = {}

    def type_of(self, nodes: Sequence[Node], hint: Hint, depth: int) -> TypeSchema | None:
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

    def new_alias(self, hint: Hint) -> AliasSymbol:
        alias = AliasSymbol(self.new_key(), hint)
        self.symbols[alias.key] = alias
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
        leading = leading_items(alternative)
        at = [item_rules(index, alternative) for index in range(leading + 1)]
        has_rest = False not in at[leading] and sizes.get("maxItems", leading + 1) > leading
        is_tuple = leading and not has_rest and sizes.get("minItems", 0) >= leading
        hints = [hint.part(position) for position in _POSITIONS] + [hint.item()] * leading
        slots = [self.full_type(at[index], hints[index], depth) for index in range(leading)]
        if is_tuple:
            fixed = {"items": False, "minItems": leading, "maxItems": leading}
            return {"type": "array", "prefixItems": slots, **fixed}
        slots += [self.full_type(at[leading], hint.item(), depth)] if has_rest else []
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
        alias: AliasSymbol | None,
        rules: list[dict[str, Any]],
        hint: Hint,
    ) -> TypeSchema | None:
        """Give the type an alias if it is recursive, tagged, large or named in the source."""
        if alias is None and (not result or "$ref" in result):
            return result
        result = result or ANY
        members = [self.symbols.get(key_of(each) or "") for each in result.get("anyOf", ())]
        classes = [member for member in members if isinstance(member, ClassSymbol)]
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
        alias: AliasSymbol | None,
        hint: Hint,
        result: TypeSchema,
        discriminator: str | None,
        described_by: list[dict[str, Any]],
    ) -> TypeSchema:
        twins = (
            other
            for other in self.symbols.values()
            if isinstance(other, AliasSymbol)
            and other.hint.path[-1] == hint.path[-1]
            and json.dumps(other.type) == json.dumps(result)
        )
        alias = alias or next(twins, None) or self.new_alias(hint)
        alias.type, alias.discriminator = result, discriminator
        alias.doc = description_of(described_by)
        self._expanded_sizes[alias.key] = self._size(result, expanded=True)
        return alias.reference

    def _size(self, schema: TypeSchema, *, expanded: bool = False) -> int:
        if expanded and (key := key_of(schema)):
            return self._expanded_sizes.get(key, 1)
        return 1 + sum(self._size(part, expanded=expanded) for part in parts_of(schema))


def _describes_contents(node: dict[str, Any]) -> bool:
    return any(node.get(name) for name in ("properties", "items", "prefixItems"))


def name_variants(classes: list[ClassSymbol], *, is_whole_union: bool) -> str | None:
    """Return the field by which Pydantic can pick the member, if there is one."""
    if len(classes) < 2:
        return None
    tag = next((key for key in classes[0].tags if _tells_apart(key, classes)), None)
    for member in classes:
        member.needs_telling_apart |= tag is None
        # Without a tag that all share, a member's own constant still describes it best.
        constants = (key for key, values in member.tags.items() if len(values) == 1)
        key = tag or next(constants, None)
        if key and not member.hint.is_given:
            name = member.hint.path[-1]
            prefix = "Or".join(map(pascal_case, member.tags[key][:2]))
            name = name + prefix if prefix[:1].isdigit() else prefix.removesuffix(name) + name
            member.hint = member.hint.ending_in(name, is_given=True)
    if tag is None or not is_whole_union:
        return None
    names = {member.keys[tag] for member in classes}
    # Pydantic also looks for the tag under its Python name, which an open object might hold.
    is_safe = names == {tag} or (len(names) == 1 and all(member.closed for member in classes))
    return names.pop() if is_safe else None


def _tells_apart(key: str, classes: list[ClassSymbol]) -> bool:
    values = [value for member in classes for value in member.tags.get(key, ())]
    return all(key in member.tags for member in classes) and len(values) == len(set(values))
