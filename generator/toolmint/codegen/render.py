"""Render the IR through the templates. Python decides names, types and escaping."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from toolmint.runtime._definition import CONTRACT
from toolmint.runtime._json import cut

from .annotations import Annotations
from .ir import Alias, Class, Declaration, Field, Tool, TypeSchema
from .literals import docstring, json_block, literal, long_string
from .normalise import Enforced
from .output import MARKER
from .typed.sketches import keys_used

INPUT_SCHEMA, OUTPUT_SCHEMA, FRAGMENT_SCHEMA = "INPUT_SCHEMA", "OUTPUT_SCHEMA", "SCHEMA"

_STANDARD_IMPORTS = {
    "abc": ["abstractmethod"],
    "collections.abc": ["Awaitable"],
    "typing": ["TYPE_CHECKING", "Annotated", "Any", "Literal", "TypeAlias"],
}
_LIBRARY_IMPORTS = {
    "pydantic": ["AfterValidator", "ConfigDict", "Field"],
    "toolmint.integrations.langchain": ["BaseToolkit", "TypedTool", "typed_tool"],
    "toolmint.runtime": """
        BaseHandlers CallContext Executor Handler Model Nullable Policy Schema Sent
        ToolDefinition ToolIndex
    """.split(),
    "typing_extensions": ["TypeAliasType"],
}


@dataclass(frozen=True)
class _Line:
    code: str
    doc: str


def types_in(declarations: Iterable[Declaration]) -> Iterator[TypeSchema]:
    for each in declarations:
        yield from [each.type] if isinstance(each, Alias) else (f.type for f in each.fields)


class Renderer:
    def __init__(self, annotations: Annotations, line_length: int) -> None:
        self._annotations = annotations
        self._width = line_length

    def tool(self, tool: Tool) -> str:
        schemas = {INPUT_SCHEMA: tool.input, OUTPUT_SCHEMA: tool.output}
        body = _template("tool.py.jinja").render(
            tool=tool,
            contract=CONTRACT,
            description=long_string(tool.description, self._width - 8),
            shown=tool.shown and json_block(tool.shown, self._width),
            schemas=[
                self._schema(name, each, tool.declarations)
                for name, each in schemas.items()
                if each
            ],
            declarations=self._declarations(tool.declarations),
        )
        return _module(f"The {tool.names.shown} tool.", body, tool.declarations)

    def fragment(self, name: str, schema: Enforced, declarations: Sequence[Declaration]) -> str:
        is_used = any(isinstance(each, Class) and each.schema_constant for each in declarations)
        body = _template("fragment.py.jinja").render(
            schemas=[self._schema(FRAGMENT_SCHEMA, schema, declarations)] if is_used else [],
            declarations=self._declarations(declarations),
        )
        return _module(f"The {name} type.", body, declarations)

    def package(self, tools: Sequence[Tool]) -> str:
        summaries = {tool.names.python: _summary(tool.description) for tool in tools}
        body = _template("package.py.jinja").render(
            tools=tools,
            renamed=[tool for tool in tools if tool.names.source != tool.names.shown],
            method_docs={name: docstring(text, 8, self._width) for name, text in summaries.items()},
        )
        return _module("Typed tools. Each tool's module is imported when it is first used.", body)

    def _schema(
        self, name: str, enforced: Enforced, declarations: Sequence[Declaration]
    ) -> dict[str, Any]:
        options = ["enforce_formats=True"] * enforced.enforce_formats
        options += ["strict_integers=True"] * enforced.strict_integers
        classes = (each for each in declarations if isinstance(each, Class))
        return {
            "name": name,
            "arguments": [json_block(enforced.schema, self._width), *options],
            "model": next((each.name for each in classes if each.schema_constant == name), None),
        }

    def _declarations(self, declarations: Sequence[Declaration]) -> list[str]:
        names = {each.key: each.name for each in declarations}
        written: set[str] = set()
        blocks = []
        for each in declarations:
            if isinstance(each, Alias):
                blocks.append(self._alias(each, names, written))
            else:
                blocks.append(self._class(each, names))
            written.add(each.key)
        return blocks

    def _alias(self, alias: Alias, names: dict[str, str], written: set[str]) -> str:
        annotation = self._annotations[alias.type]
        tag = [f"discriminator={literal(alias.discriminator)}"] if alias.discriminator else []
        value = _annotated(annotation.named(names), [*tag, *annotation.constraints])
        return _template("alias.py.jinja").render(
            name=alias.name,
            value=value,
            looks_ahead=not written.issuperset(keys_used(alias.type)),
            doc=docstring(alias.doc, 0, self._width),
        )

    def _class(self, model: Class, names: dict[str, str]) -> str:
        return _template("class.py.jinja").render(
            model=model,
            doc=docstring(model.doc, 4, self._width),
            fields=[
                _Line(self._field(field, names), docstring(field.doc, 4, self._width))
                for field in model.fields
            ],
        )

    def _field(self, field: Field, names: dict[str, str]) -> str:
        annotation = self._annotations[field.type]
        hint = annotation.named(names)
        if field.nullable and not field.required:
            hint = f"Nullable[{hint}]"
        elif (field.nullable or not (field.required or field.default)) and hint not in (
            "Any",
            "None",
        ):
            hint = f"{hint} | None"
        alias = [f"alias={literal(field.wire_name)}"] if field.wire_name != field.name else []
        hint = f"Sent[{hint}]" if field.is_tag else hint
        rules = [f"AfterValidator(Schema({literal(field.rules)}).check)"] if field.rules else []
        code = f"{field.name}: {_annotated(hint, [*alias, *annotation.constraints], rules)}"
        if field.default is None:
            return code if field.required else f"{code} = None"
        value = literal(field.default.value)
        if field.default.needs_parsing:
            value = f"Field(default={value}, validate_default=True)"
        elif isinstance(field.default.value, dict | list):
            value = f"Field(default={value})"
        return f"{code} = {value}"


def _annotated(hint: str, arguments: list[str], rules: Sequence[str] = ()) -> str:
    notes = [*([f"Field({', '.join(arguments)})"] if arguments else []), *rules]
    return f"Annotated[{hint}, {', '.join(notes)}]" if notes else hint


def _summary(description: str) -> str:
    """The first paragraph, or as many of its sentences as stay short."""
    paragraph = " ".join(re.split(r"\n\s*\n", description.strip())[0].split())
    if len(paragraph) > 240 and ". " in paragraph[:240]:
        return paragraph[: paragraph.rindex(". ", 0, 240) + 1]
    return cut(paragraph, 240) or "Run the tool."


def _module(doc: str, body: str, declarations: Iterable[Declaration] = ()) -> str:
    used = _names_in(ast.parse(body)) - {each.name for each in declarations}
    groups = [
        [
            f"from {module} import {', '.join(names)}"
            for module, offered in imports.items()
            if (names := [name for name in offered if name in used])
        ]
        for imports in (_STANDARD_IMPORTS, _LIBRARY_IMPORTS)
    ]
    return _template("module.py.jinja").render(marker=MARKER, doc=doc, imports=groups, body=body)


def _names_in(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name):
                names.add(name)
            case ast.Call(ast.Name("TypeAliasType"), [_, ast.Constant(str(quoted))]):
                names |= _names_in(ast.parse(quoted))
    return names


@cache
def _template(name: str) -> jinja2.Template:
    here = Path(__file__).parent
    environment = jinja2.Environment(
        # A wheel has the templates beside this file, and a checkout at its top.
        loader=jinja2.FileSystemLoader([here / "templates", here.parents[2] / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = literal
    return environment.get_template(name)
