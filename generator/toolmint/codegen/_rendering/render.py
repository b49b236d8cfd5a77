"""Render the IR through the templates. Python decides names, types and escaping."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

from toolmint._contract import CONTRACT
from toolmint._paths import Choice
from toolmint._project.options import Style
from toolmint._tools.loading import Tool
from toolmint._tools.normalising.normalise import Enforced

from .._ir import Alias, Class, Declaration, TypeSchema
from .._jobs import Exports, ToolModule, supplied_type
from .._naming import BUILTIN_TYPES, MODELS
from .annotations import Annotations
from .bound_types import common
from .declarations import DeclarationWriter
from .literals import json_block, literal, long_string
from .results import request_code
from .writer import STRING, Writer, names_in

INPUT_SCHEMA, OUTPUT_SCHEMA, FRAGMENT_SCHEMA = "INPUT_SCHEMA", "OUTPUT_SCHEMA", "SCHEMA"
CALLER_SCHEMA = "CALLER_SCHEMA"

_TOOL_NAMES = "Executor Handler Policy Schema ToolDefinition TypedTool typed_tool".split()
_PACKAGE_NAMES = """
    BaseHandlers BaseToolkit CallContext Literal Policy TYPE_CHECKING ToolIndex TypeAlias
    TypedDict TypedTool abstractmethod
""".split()
_SUPPLIED_DOCS = {
    "bound": "What the application supplies: values, or functions of the context.",
    "credentials": "What is added as a call leaves: values, or functions of the context.",
}
_POLICIES_DOC = "The policies of single tools, by the name that a model sees."


@dataclass(frozen=True)
class _SuppliedKeyword:
    """`bound=` or `credentials=`, with the `TypedDict` that it takes."""

    name: str
    type: str
    keys: list[str]
    code: str


def types_in(declarations: Iterable[Declaration]) -> Iterator[TypeSchema]:
    for each in declarations:
        yield from [each.type] if isinstance(each, Alias) else (f.type for f in each.fields)


class Renderer:
    def __init__(self, annotations: Annotations, style: Style) -> None:
        self._writer = Writer(style)
        self._declarations = DeclarationWriter(self._writer, annotations)

    def tool(self, module: ToolModule) -> str:
        tool, exports = module.tool, module.exports
        for_callers = tool.for_callers if exports.supplied else None
        schemas = {INPUT_SCHEMA: tool.input, CALLER_SCHEMA: for_callers, OUTPUT_SCHEMA: tool.output}
        choices = dict.fromkeys((INPUT_SCHEMA, CALLER_SCHEMA), tool.shape.choice)
        keywords, needed = self._keywords([exports], exports.names.class_stem)
        declarations, used = self._declarations.of_schemas(module.declarations)
        imported: list[str] = []
        if results := module.results:
            blocks, also_used = self._declarations.of_results(results.declarations, results.aliases)
            declarations, used = [*declarations, *blocks], used | also_used
            imported = self._imports_of_models(results.imported, results.aliases)
        body = self._writer.render(
            "tool",
            tool=exports,
            keywords=keywords,
            definition=self._definition(tool, exports),
            shown=tool.shown and json_block(tool.shown, self._writer.width),
            http=tool.http and request_code(tool.http),
            schemas=[
                self._schema(name, each, module.declarations, choices.get(name, Choice()))
                for name, each in schemas.items()
                if each
            ],
            declarations=declarations,
        )
        used |= {*_TOOL_NAMES, *needed, exports.result_type, *["http"] * bool(tool.http)}
        return self._writer.module(f"The {exports.names.shown} tool.", body, used, imported)

    def models(self, declarations: Sequence[Declaration]) -> str:
        blocks, used = self._declarations.of_results(declarations, {})
        body = self._writer.render("fragment", schemas=[], declarations=blocks)
        return self._writer.module("The API's named schemas, as its tools return them.", body, used)

    def fragment(self, name: str, schema: Enforced, declarations: Sequence[Declaration]) -> str:
        is_used = any(isinstance(each, Class) and each.schema_constant for each in declarations)
        blocks, used = self._declarations.of_schemas(declarations)
        body = self._writer.render(
            "fragment",
            schemas=(
                [self._schema(FRAGMENT_SCHEMA, schema, declarations, Choice())] if is_used else []
            ),
            declarations=blocks,
        )
        return self._writer.module(
            f"The {name} type.", body, used | ({"Schema"} if is_used else set())
        )

    def package(self, tools: Sequence[Exports]) -> str:
        # Importing a tool's module makes its name one of the package's own.
        modules = {tool.names.python for tool in tools}
        keywords, needed = self._keywords(tools, hidden=modules & BUILTIN_TYPES)
        policies = {tool.names.shown: f"Policy[{tool.args_type}]" for tool in tools}
        args_types = {tool.args_type for tool in tools}
        body = self._writer.render(
            "package",
            policies=self._typed_dict("Policies", _POLICIES_DOC, policies, is_total=False),
            keywords=keywords,
            hides_super="super" in modules,
            aliases={
                tool.names.python: f"{tool.handler_type}_"
                for tool in tools
                if tool.supplied and tool.handler_type in args_types
            },
            tools=tools,
            renamed=[tool for tool in tools if tool.names.source != tool.names.shown],
            method_docs={tool.names.python: self._writer.doc(tool.summary, 2) for tool in tools},
        )
        used = {*_PACKAGE_NAMES, *("Awaitable" if tool.has_output else "Any" for tool in tools)}
        used |= {*needed, "Executor", "Session"} if keywords else set()
        doc = "Typed tools. Each tool's module is imported when it is first used."
        return self._writer.module(doc, body, used)

    def _keywords(
        self, tools: Sequence[Exports], class_stem: str = "", hidden: Collection[str] = ()
    ) -> tuple[list[_SuppliedKeyword], set[str]]:
        """Those that the tools need, and the names that their types need imported."""
        keywords: list[_SuppliedKeyword] = []
        needed: set[str] = set()
        for keyword, doc in _SUPPLIED_DOCS.items():
            tables = [tool.supplied[keyword] for tool in tools if keyword in tool.supplied]
            if not (keys := sorted({key for table in tables for key in table})):
                continue
            plain = {key: common(table[key] for table in tables if key in table) for key in keys}
            types = {key: _qualified(hint, hidden) for key, hint in plain.items()}
            name = supplied_type(keyword, class_stem)
            values = {key: f"BoundValue[{hint}]" for key, hint in types.items()}
            code = self._typed_dict(name, doc, values, is_total=True)
            keywords.append(_SuppliedKeyword(keyword, name, keys, code))
            needed |= {"BoundValue", "TypedDict", *names_in(" ".join(types.values()))}
            needed |= {"builtins"} if types != plain else set()
        return keywords, needed

    def _typed_dict(self, name: str, doc: str, types: dict[str, str], *, is_total: bool) -> str:
        """A class, unless a key is no name for a field, or would hide one of the types."""
        used = set(names_in(" ".join(types.values())))
        is_plain = all(_is_plain_key(key) and key not in used for key in types)
        options = {"is_plain": is_plain, "is_total": is_total}
        return self._writer.render("typed_dict", name=name, doc=doc, types=types, **options)

    def _definition(self, tool: Tool, exports: Exports) -> list[str]:
        names = exports.names
        hints = [f"{literal(key)}: {literal(value)}" for key, value in tool.annotations.items()]
        arguments = {
            "contract": CONTRACT,
            "name": literal(names.shown),
            "source_name": names.source != names.shown and literal(names.source),
            "description": long_string(tool.description, self._writer.width - 8),
            "replaces_description": tool.shape.description is not None,
            "annotations": hints and self._writer.black.mapping("annotations", hints),
            "input_schema": INPUT_SCHEMA,
            "shown_schema": tool.shown and "SHOWN_SCHEMA",
            "args_model": exports.args_type,
            **{keyword: literal([*types]) for keyword, types in exports.supplied.items()},
            "reserved": tool.reserved and literal([*tool.reserved]),
            "caller_schema": exports.supplied and CALLER_SCHEMA,
            "handler_model": exports.supplied and exports.handler_type,
            "output_schema": tool.output and OUTPUT_SCHEMA,
            "result_type": exports.has_output and exports.result_type,
            "shown_result": tool.shape.result and literal([*tool.shape.result]),
            "inferred_result": bool(tool.inferred_from),
            "http": tool.http and "HTTP_REQUEST",
        }
        return [f"{name}={value}" for name, value in arguments.items() if value]

    def _schema(
        self, name: str, enforced: Enforced, declarations: Sequence[Declaration], choice: Choice
    ) -> dict[str, Any]:
        options = ["enforce_formats=True"] * enforced.enforce_formats
        options += ["strict_integers=True"] * enforced.strict_integers
        options += [] if choice.only is None else [f"only={literal([*choice.only])}"]
        options += [f"without={literal([*choice.without])}"] * bool(choice.without)
        classes = (each for each in declarations if isinstance(each, Class))
        return {
            "name": name,
            "text": json_block(enforced.schema, self._writer.width),
            "options": options,
            "model": next((each.name for each in classes if each.schema_constant == name), None),
        }

    def _imports_of_models(self, names: Mapping[str, str], aliases: Mapping[str, str]) -> list[str]:
        """As isort has them: each renamed one on a line of its own."""
        lines: list[list[str]] = []
        for key in sorted(
            names,
            key=lambda key: (not names[key][1:] or not names[key].isupper(), names[key].lower()),
        ):
            is_plain = aliases[key] == names[key]
            plain = next((line for line in lines if " as " not in line[0]), None)
            if is_plain and plain:
                plain.append(names[key])
            else:
                lines.append([names[key] if is_plain else f"{names[key]} as {aliases[key]}"])
        return [self._writer.black.imported(f".{MODELS}", line) for line in lines]


def _is_plain_key(key: str) -> bool:
    """Whether it can be written as a field in the class of a `TypedDict`."""
    is_name = key.isascii() and key.isidentifier() and not iskeyword(key)
    return is_name and not key.startswith("_") and key not in BUILTIN_TYPES


def _qualified(hint: str, hidden: Collection[str]) -> str:
    words = rf"{STRING.pattern}|\w+"
    return re.sub(words, lambda word: f"builtins.{word[0]}" if word[0] in hidden else word[0], hint)
