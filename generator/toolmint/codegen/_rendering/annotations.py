"""Turn typing-only schemas into Python annotations. The one caller of datamodel-code-generator.

A package repeats the same few hundred types, so each distinct one is translated once, all in
one call. The result is read back as a syntax tree, in which nothing but types can survive.
"""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from toolmint._json import whole_number

from .._ir import TypeSchema
from .._naming import BUILTIN_TYPES
from .._typed.symbols import keys_used
from .literals import literal

_HOLDER = "Holder"
_LOWER_BOUNDS = ("ge", "gt", "min_length")
_LIBRARY_NAMES = BUILTIN_TYPES | {"Annotated", "Any", "Field", "Literal"}
# Stands for a declaration until its name is known. A string literal never holds a raw NUL.
_PLACEHOLDER = re.compile("\0([A-Z][0-9]+)\0")

_OPTIONS: dict[str, Any] = {
    "input_file_type": "jsonschema",
    "output_model_type": "pydantic_v2.BaseModel",
    "target_python_version": "3.11",
    "untrusted_input": True,
    "strict_refs": True,
    "skip_root_model": True,
    "enum_field_as_literal": "all",
    "use_annotated": True,
    "field_constraints": True,
    "use_type_alias": True,
    "use_tuple_for_closed_arrays": True,
    "strict_nullable": True,
    "formatters": [],
}


@dataclass(frozen=True)
class Annotation:
    type: str
    constraints: tuple[str, ...]
    """Arguments for `Field`, kept apart so that an alias can join them."""

    def named(self, names: Mapping[str, str]) -> str:
        return _PLACEHOLDER.sub(lambda match: names[match[1]], self.type)


KnownTypes = dict[str, list[Any]]
"""Translations as JSON, by their schema's text, so that a cache can keep them."""


class Annotations:
    def __init__(self, schemas: Iterable[TypeSchema], known: KnownTypes) -> None:
        """New translations are added to `known`."""
        new = {text: each for each in schemas if (text := repr(each)) not in known}
        for text, annotation in zip(new, _translate(list(new.values())), strict=True):
            known[text] = [annotation.type, *annotation.constraints]
        self._known = known

    def __getitem__(self, schema: TypeSchema) -> Annotation:
        kind, *constraints = self._known[repr(schema)]
        return Annotation(kind, tuple(constraints))


def _translate(schemas: list[TypeSchema]) -> list[Annotation]:
    if not schemas:
        return []
    from datamodel_code_generator import generate  # Slow to import, and `list` never needs it.

    keys = sorted({key for schema in schemas for key in keys_used(schema)})
    fields = {f"f{index}": schema for index, schema in enumerate(schemas)}
    definitions = {key: {"type": "object", "properties": {key.lower(): {}}} for key in keys}
    definitions[_HOLDER] = {"type": "object", "properties": fields, "required": list(fields)}
    module = ast.parse(str(generate(json.dumps({"$defs": definitions}), **_OPTIONS)))
    reader = _AnnotationReader(module, set(keys))
    holder = next(n for n in module.body if isinstance(n, ast.ClassDef) and n.name == _HOLDER)
    written = {
        ast.unparse(n.target): n.annotation for n in holder.body if isinstance(n, ast.AnnAssign)
    }
    return [reader.annotation(written[name]) for name in fields]


def _operands(node: ast.expr) -> list[ast.expr]:
    """Those of `a | b | c`, whose tree is as deep as the union is long."""
    found = []
    while isinstance(node, ast.BinOp):
        found.append(node.right)
        node = node.left
    return [node, *reversed(found)]


class _AnnotationReader:
    def __init__(self, module: ast.Module, keys: set[str]) -> None:
        self._keys = keys
        # The library names each constrained item type; those are written back in place.
        self._aliases = {
            ast.unparse(statement.targets[0]): statement.value.args[1]
            for statement in module.body
            if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
        }

    def annotation(self, node: ast.expr) -> Annotation:
        match node:
            case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, ast.Call() as field])):
                return Annotation(self._type(inner), self._constraints(field))
        return Annotation(self._type(node), ())

    def _type(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(None):
                return "None"
            case ast.Constant(str(quoted)):
                return self._type(ast.parse(quoted, mode="eval").body)
            case ast.Name("bytes"):
                return "Base64"
            case ast.Name(name) if name in self._keys:
                return f"\0{name}\0"
            case ast.Name(name) if name in self._aliases:
                return self._type(self._aliases[name])
            case ast.Name(name) if name in _LIBRARY_NAMES:
                return name
            case ast.BinOp(op=ast.BitOr()):
                return " | ".join(map(self._type, _operands(node)))
            case ast.Call(ast.Name("Field")):
                return f"Field({', '.join(self._constraints(node))})"
            case ast.Subscript(ast.Name(name) as generic, inner):
                items = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                if name == "Literal":
                    return f"Literal[{', '.join(literal(ast.literal_eval(i)) for i in items)}]"
                if name == "Union":
                    return " | ".join(map(self._type, items))
                if name == "Optional":
                    return " | ".join([*map(self._type, items), "None"])
                return f"{self._type(generic)}[{', '.join(map(self._type, items))}]"
        raise AssertionError(
            f"unexpected annotation from datamodel-code-generator: {ast.dump(node)}"
        )

    def _constraints(self, field: ast.Call) -> tuple[str, ...]:
        lower_first = sorted(field.keywords, key=lambda each: each.arg not in _LOWER_BOUNDS)
        return tuple(
            f"{keyword.arg}={whole_number(ast.literal_eval(keyword.value))!r}"
            for keyword in lower_first
        )
