"""Collect the declarations of one module, named and in the order they are written."""

from dataclasses import replace
from typing import Any

from toolmint._schemas.alternatives import json_types

from ..ir import Alias, Class, Declaration, Field
from .builder import TypeBuilder
from .class_names import choose_names
from .objects import is_class
from .scalars import or_null
from .sketches import AliasSketch, ClassSketch, Hint, Sketch, key_of, keys_used


class Declarations:
    def __init__(self) -> None:
        self._sketches: dict[str, Sketch] = {}
        self._roots: list[Sketch] = []

    def add_model(
        self, schema: dict[str, Any], name: str, stem: str, doc: str, schema_constant: str
    ) -> None:
        """Declare a class that checks itself against the schema. `stem` qualifies nested names."""
        model = TypeBuilder(schema, self._sketches).objects.root_class(name, Hint((stem,)))
        model.doc, model.schema_constant = doc, schema_constant
        model.closed = False  # The schema refuses undeclared keys, with a better message.
        self._roots.append(model)

    def add_type(self, schema: dict[str, Any], name: str, doc: str, schema_constant: str) -> None:
        """Declare a model if the schema is one kind of object, and otherwise an alias."""
        types = TypeBuilder(schema, self._sketches)
        options = types.alternatives.of([schema])
        shapes = {tuple(id(node) for node in each if node.get("properties")) for each in options}
        if len(shapes) == 1 and all(json_types(o) == ["object"] and is_class(o) for o in options):
            self.add_model(schema, name, name, doc, schema_constant)
            return
        result = or_null(types.type_of([schema], Hint((name,)), 0), types.allows_null([schema]))
        alias = self._sketches.get(key_of(result) or "")
        if not isinstance(alias, AliasSketch):
            alias = types.new_alias(Hint((name,)))
            alias.type = result
        alias.fixed_name, alias.doc = name, doc
        self._roots.append(alias)

    def finish(self) -> tuple[Declaration, ...]:
        ordered = self._in_order_of_use()
        names = choose_names(ordered)
        return tuple(_frozen(sketch, names[sketch.key]) for sketch in ordered)

    def _in_order_of_use(self) -> list[Sketch]:
        """Each declaration comes after those it uses, as far as cycles allow."""
        ordered, seen = [], set()
        pending = [(root, False) for root in reversed(self._roots)]
        while pending:
            sketch, is_ready = pending.pop()
            if is_ready:
                ordered.append(sketch)
            elif sketch not in seen:
                seen.add(sketch)
                pending.append((sketch, True))
                pending += [(self._sketches[key], False) for key in reversed(_uses(sketch))]
        return ordered


def _uses(sketch: Sketch) -> list[str]:
    if isinstance(sketch, AliasSketch):
        return keys_used(sketch.type)
    assert isinstance(sketch, ClassSketch)
    return [key for field in sketch.fields for key in keys_used(field.type)]


def _telling(field: Field, owner: ClassSketch) -> Field:
    """Let a field show which member of a union its class is, on the way out and on the way in."""
    is_tag = field.default is not None and field.type == {"enum": [field.default.value]}
    return replace(field, is_tag=is_tag, rules=owner.unshown_rules.get(field.wire_name) or None)


def _frozen(sketch: Sketch, name: str) -> Declaration:
    if isinstance(sketch, AliasSketch):
        return Alias(sketch.key, name, sketch.doc, sketch.type, sketch.discriminator)
    assert isinstance(sketch, ClassSketch)
    fields = tuple(sketch.fields)
    if sketch.needs_telling_apart:
        fields = tuple(_telling(field, sketch) for field in fields)
    return Class(sketch.key, name, sketch.doc, fields, sketch.closed, sketch.schema_constant)
