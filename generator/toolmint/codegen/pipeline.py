"""From sources to the IR, and from the IR to the files of a package."""

import json
from collections.abc import Callable, Iterable, Sequence

from toolmint._schemas.alternatives import Alternatives, json_types
from toolmint._schemas.graph import reachable

from .annotations import Annotations
from .entries import take_apart
from .envelopes import Entry
from .formatting import Formatter, Style
from .ir import Tool, ToolNames
from .normalise import normalise
from .options import PackageOptions, Project
from .problems import Report
from .references import ProjectFiles
from .render import INPUT_SCHEMA, OUTPUT_SCHEMA, Renderer, types_in
from .selection import select_entries
from .shown import shown_form
from .tool_names import name_tools
from .typed import docs
from .typed.module import Declarations

Progress = Callable[[str, int, int], None]
"""Takes a stage, the steps done and the steps in all."""


def _no_progress(stage: str, done: int, total: int) -> None:
    pass


def load_tools(
    options: PackageOptions, project: Project, report: Report, progress: Progress = _no_progress
) -> list[Tool]:
    """Build the IR of every tool that has no errors, and report all problems."""
    entries = select_entries(options, report)
    reports = {entry.name: report.at(entry.label, entry.name) for entry in entries}
    names = name_tools(reports, options.prefix, options.renames)
    files = ProjectFiles(project.folder)
    tools = []
    for done, entry in enumerate(entries):
        progress("Reading tools", done, len(entries))
        if tool := _load_tool(entry, names[entry.name], options, files, reports[entry.name]):
            tools.append(tool)
    return sorted(tools, key=lambda tool: tool.names.python)


def render_files(
    tools: Sequence[Tool], style: Style, progress: Progress = _no_progress
) -> dict[str, str]:
    annotations = Annotations(schema for tool in tools for schema in types_in(tool.declarations))
    renderer = Renderer(annotations, style.line_length)
    formatter = Formatter(style)
    files = {"py.typed": "", "__init__.py": formatter.format(renderer.package(tools))}
    for done, tool in enumerate(tools):
        progress("Writing modules", done, len(tools))
        files[f"{tool.names.python}.py"] = formatter.format(renderer.tool(tool))
    return files


def _load_tool(
    entry: Entry, names: ToolNames, options: PackageOptions, files: ProjectFiles, report: Report
) -> Tool | None:
    parts = take_apart(entry, report)
    if parts is None:
        return None
    formats = options.enforce_formats
    arguments = normalise(parts.input, entry.file, files, report, enforce_formats=formats)
    output = normalise(parts.output, entry.file, files, report) if parts.output else None
    if arguments is None or (parts.output and output is None):
        return None
    root = arguments.schema
    if not any("object" in json_types(each) for each in Alternatives(root).of([root])):
        message = "the schema does not accept an object, and a tool's arguments are one"
        report.add("bad-schema", message, "Make it a property of an object.", parts.input.path)
        return None
    source_size = max(len(json.dumps(each)) for each in (parts.input.contents, root))
    shown = shown_form(root, source_size)
    text = parts.description or docs.description(reachable(root, [root], {"allOf"}))
    declarations = Declarations()
    stem = names.class_stem
    declarations.add_model(
        root, f"{stem}Args", stem, f"The arguments of {names.shown}.", INPUT_SCHEMA
    )
    if output:
        doc = output.schema.get("description") or f"The result of {names.shown}."
        declarations.add_type(output.schema, f"{stem}Result", doc, OUTPUT_SCHEMA)
    return Tool(
        names=names,
        description=_joined([text, *shown.rules, *(n for n in arguments.notes if n not in text)]),
        annotations=parts.annotations,
        input=arguments,
        shown=shown.schema,
        output=output,
        declarations=declarations.finish(),
    )


def _joined(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
