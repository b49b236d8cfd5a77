"""Write the API and command reference from the code. `make docs` runs this.

griffe reads the source and griffe2md renders it. In between, each public name is cut loose from
the private module that defines it, and the aliases that users cannot import are spelt out.
"""

import ast
import importlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import griffe
import griffe2md  # type: ignore[import-untyped]
from click.testing import CliRunner
from toolmint.cli import main

DOCS = Path(__file__).resolve().parent
INTEGRATIONS = "langchain langgraph chat scripts mcp http sql otel".split()
MODULES = ["toolmint.runtime", "toolmint.codegen", "toolmint.testing"]
MODULES += [f"toolmint.integrations.{name}" for name in INTEGRATIONS]

_NOTICE = "*`make docs` writes this page from {}. Do not edit it.*"
_WIDTH = 88


def pages() -> dict[Path, str]:
    """The text of each page, by its path."""
    folder = DOCS / "reference"
    api = {folder / "api" / f"{name.split('.')[-1]}.md": _api_page(name) for name in MODULES}
    return api | {folder / "commands.md": _commands_page()}


def _commands_page() -> str:
    parts = [_NOTICE.format("each command's `--help`"), "# Commands", *_helps(main, [])]
    return "\n\n".join(parts) + "\n"


def _helps(command: click.Command, words: list[str]) -> Iterator[str]:
    shown = CliRunner().invoke(main, [*words, "--help"], prog_name="toolmint", terminal_width=80)
    if shown.exit_code:
        raise RuntimeError(f"The help of {words} failed: {shown.output}") from shown.exception
    yield f"## {' '.join(['toolmint', *words])}\n\n```text\n{shown.stdout.rstrip()}\n```"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (inner := command.get_command(context, name)) and not inner.hidden:
                yield from _helps(inner, [*words, name])


def _api_page(module: str) -> str:
    names = importlib.import_module(module).__all__
    parts = [_NOTICE.format("the docstrings"), f"# {module}", _doc(_find(module))]
    if len(names) > 1:
        parts.append(",\n".join(f"[`{name}`](#{name.lower()})" for name in names))
    for name in names:
        parts += _sections(name, _find(f"{module}.{name}"))
    return "\n\n".join(parts) + "\n"


def _sections(name: str, found: griffe.Object) -> Iterator[str]:
    """A public name, and then its members."""
    kind: griffe.Class | None = None
    fields: list[griffe.Attribute] = []
    if isinstance(found, griffe.Class):
        kind, fields = found, _fields(found)
        yield _class(found, fields)
    elif isinstance(found, griffe.Attribute) and isinstance(found.value, griffe.ExprCall):
        # The only instance of a private class.
        kind = _package()[found.value.canonical_path.removeprefix("toolmint.")]
        yield f"## `{name}`\n\n{_doc(found)}"
    else:
        yield _member(found, None)
    for member in _members(kind) if kind else ():
        if member not in fields:
            yield _member(member, name)


def _class(kind: griffe.Class, fields: list[griffe.Attribute]) -> str:
    bases, parameters = _bases(kind), _constructor(kind, fields)
    if parameters is None:
        line = f"class {kind.name}({', '.join(bases)})" if bases else f"class {kind.name}"
        return f"## `{kind.name}`\n\n```python\n{line}\n```\n\n{_doc(kind)}"
    parts = [
        "Bases: " + ", ".join(f"`{base}`" for base in bases) if bases else "",
        _doc(kind),
        "\n".join(f"- `{field.name}`: " + " ".join(_doc(field).split()) for field in fields),
    ]
    constructor = griffe.Function(kind.name, parameters=_shown(parameters))
    return _render(constructor, "\n\n".join(filter(None, parts)), None)


def _member(found: griffe.Object, owner: str | None) -> str:
    if isinstance(found, griffe.Function):
        parameters, returns = _shown(list(found.parameters)), _code(found.returns)
        function = griffe.Function(found.name, parameters=parameters, returns=returns)
        marks = {"classmethod": "@classmethod\n", "async": "async "}  # griffe2md leaves them out.
        opening = "".join(mark for label, mark in marks.items() if label in found.labels)
        return _render(function, _doc(found), owner).replace("```python\n", f"```python\n{opening}")
    assert isinstance(found, griffe.Attribute)
    annotation = _code(found.annotation)
    value = None if owner and annotation else _code(found.value)
    attribute = griffe.Attribute(found.name, annotation=annotation, value=value)
    return _render(attribute, _doc(found), owner)


def _render(shown: griffe.Object, text: str, owner: str | None) -> str:
    shown.docstring = griffe.Docstring(text, parent=shown)
    shown.parent = griffe.Class(owner) if owner else None
    config: Any = {
        "heading_level": 3 if owner else 2,
        "line_length": _WIDTH,
        "show_signature_annotations": True,
    }
    rendered: str = griffe2md.render_object_docs(shown, config)
    return rendered.replace("\n\n\n", "\n\n").strip()


def _members(kind: griffe.Class) -> list[griffe.Object]:
    """Its public members and those of its private bases, less what another library defines."""
    foreign = [base for base in _live(kind).__mro__ if not base.__module__.startswith("toolmint.")]
    owners = [kind, *(base for base in kind.mro() if base.path not in _public())]
    members = {
        name: member
        for owner in reversed(owners)
        for name, member in owner.members.items()
        if isinstance(member, griffe.Object)
        and not name.startswith("_")
        and not any(hasattr(base, name) for base in foreign)
    }
    return list(members.values())


def _fields(kind: griffe.Class) -> list[griffe.Attribute]:
    """The fields of a dataclass, a Pydantic model or a `TypedDict`."""
    marks = ("__dataclass_fields__", "__pydantic_fields__", "__required_keys__")
    if not any(hasattr(_live(kind), mark) for mark in marks):
        return []
    attributes = [each for each in _members(kind) if isinstance(each, griffe.Attribute)]
    return [each for each in attributes if "property" not in each.labels]


def _constructor(
    kind: griffe.Class, fields: list[griffe.Attribute]
) -> list[griffe.Parameter] | None:
    for owner in (kind, *kind.mro()):  # griffe has made the `__init__` of each dataclass.
        if isinstance(init := owner.members.get("__init__"), griffe.Function):
            return list(init.parameters)
    keyword = griffe.ParameterKind.keyword_only
    return [
        griffe.Parameter(
            field.name,
            annotation=field.annotation,
            kind=keyword,
            # In our models, `Field(...)` never gives a default.
            default=None if isinstance(field.value, griffe.ExprCall) else field.value,
        )
        for field in fields
    ] or None


def _bases(kind: griffe.Class) -> list[str]:
    """A private base gives way to its own bases."""
    names = []
    for base in kind.bases:
        found = _ours(base)
        if isinstance(found, griffe.Class) and found.path not in _public():
            names += _bases(found)
        else:
            names.append(str(base))
    return names


def _shown(parameters: list[griffe.Parameter]) -> griffe.Parameters:
    shown = griffe.Parameters()
    for each in parameters:
        if not each.name.startswith("_") and each.name not in ("self", "cls"):
            annotation, default = _code(each.annotation), _code(each.default)
            if annotation and annotation.startswith("Unpack["):  # The docstring lists these.
                annotation = "Any"
            shown.add(
                griffe.Parameter(each.name, annotation=annotation, kind=each.kind, default=default)
            )
    return shown


def _code(expression: str | griffe.Expr | None) -> str | None:
    if expression is None:
        return None
    tree = _Plain().visit(ast.parse(_spelt_out(expression), mode="eval"))
    return ast.unparse(tree).replace("'", '"')


def _spelt_out(expression: str | griffe.Expr) -> str:
    """Put its value in the place of each alias or constant of ours that users cannot import."""
    if isinstance(expression, str):
        return expression
    if not isinstance(expression, griffe.ExprName):
        return "".join(map(_spelt_out, expression.iterate(flat=True)))
    found = _ours(expression)
    if isinstance(found, griffe.Attribute) and found.value and found.path not in _public():
        is_type_variable = isinstance(found.value, griffe.ExprCall)
        return expression.name if is_type_variable else _spelt_out(found.value)
    return expression.name


class _Plain(ast.NodeTransformer):
    """Drops the metadata of `Annotated`, and joins nested `Literal`s."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Tuple):
            return node
        if ast.unparse(node.value) == "Annotated":
            return node.slice.elts[0]
        if ast.unparse(node.value) == "Literal":
            node.slice.elts = _leaves(node.slice)
        return node


def _leaves(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Subscript):
        return _leaves(node.slice)
    if isinstance(node, ast.Tuple):
        return [leaf for each in node.elts for leaf in _leaves(each)]
    return [node]


def _ours(expression: str | griffe.Expr) -> griffe.Object | None:
    """What the expression names, if toolmint defines that."""
    path = "" if isinstance(expression, str) else expression.canonical_path
    return _find(path) if path.startswith("toolmint.") else None


def _doc(found: griffe.Object) -> str:
    if found.docstring is None:
        raise ValueError(f"{found.path} is public, and needs a docstring.")
    return found.docstring.value


def _live(kind: griffe.Class) -> type:
    live: type = getattr(importlib.import_module(kind.module.path), kind.name)
    return live


def _find(path: str) -> griffe.Object:
    found = _package()[path.removeprefix("toolmint.")]
    target: griffe.Object = found.final_target if found.is_alias else found
    return target


@cache
def _public() -> set[str]:
    """Where each public name is defined."""
    modules = {module: importlib.import_module(module).__all__ for module in MODULES}
    return {_find(f"{module}.{name}").path for module, names in modules.items() for name in names}


@cache
def _package() -> Any:
    return griffe.load("toolmint", search_paths=[DOCS.parent / "generator"])


if __name__ == "__main__":
    for path, text in pages().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
